import { createRequire } from 'node:module'
import { Command, Option } from 'commander'
import { parseDuration } from './arguments.js'
import { addConsume } from './consume.js'
import { addDashboard } from './dashboard.js'
import { addGroups } from './groups.js'
import { addJobs } from './jobs/command.js'
import { addProduce } from './produce/command.js'
import type { Session } from './session.js'
import { addTail } from './tail.js'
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
    .option('-y, --yes', 'do not ask before a destructive change')
    .option('--timeout <duration>', 'the longest wait for one answer (default: 30s)', parseDuration)
    .configureHelp({ showGlobalOptions: true })
    // Its complaints quote the arguments, which may hold a password.
    .configureOutput({ outputError: (text) => session.output.note(...text.trimEnd().split('\n')) })
    .exitOverride()
    .hook('preAction', (_, command) => {
      session.options = command.optsWithGlobals()
    })
  const commands = [addTopics, addProduce, addConsume, addTail, addGroups, addJobs, addDashboard]
  for (const add of commands) add(program, session)
  return program
}
