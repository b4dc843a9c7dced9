import { createRequire } from 'node:module'
import { Command, Option } from 'commander'
import { parseDuration } from './arguments.js'
import { addGroups } from './groups.js'
import type { Session } from './session.js'
import { addTopics } from './topics.js'

const { version } = createRequire(import.meta.url)('../../package.json') as { version: string }

export function buildProgram(session: Session): Command {
  const program = new Command('millrace')
    .description('See and steer topics, consumer groups and job queues.')
    .version(version)
    .addOption(
      new Option('--url <url>', 'the broker: file:data/app.db, redis://… or iggy://…').env('MILLRACE_URL'),
    )
    .option('--json', 'report as JSON')
    .option('--timeout <duration>', 'the longest wait for one answer (default: 30s)', parseDuration)
    .configureHelp({ showGlobalOptions: true })
    // Its complaints quote the arguments, which may hold a password.
    .configureOutput({ outputError: (text) => session.output.note(...text.trimEnd().split('\n')) })
    .exitOverride()
    .hook('preAction', (_, command) => {
      session.options = command.optsWithGlobals()
    })
  addTopics(program, session)
  addGroups(program, session)
  return program
}
