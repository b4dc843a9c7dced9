import { type Command, Option } from 'commander'
import { onAbort } from '../base/waiting.js'
import { parseCount, parseNames } from './arguments.js'
import type { Session } from './session.js'

interface DashboardOptions {
  readonly host?: string
  readonly port?: number
  readonly token?: string
  readonly readOnly?: boolean
  readonly allowHost?: string[]
}

export function addDashboard(program: Command, session: Session): void {
  program
    .command('dashboard')
    .description('serve the dashboard until Ctrl-C')
    .option('--host <address>', 'where to listen; any but loopback needs a token (default: 127.0.0.1)')
    .option('--port <number>', '0 takes any free one (default: 4680)', parseCount)
    .addOption(new Option('--token <token>', 'what the page asks visitors for').env('MILLRACE_TOKEN'))
    .option('--read-only', 'let visitors look but change nothing')
    .option('--allow-host <names>', 'other names that it is reached by, with commas between', parseNames)
    .action((options) => serve(session, options))
}

async function serve(session: Session, options: DashboardOptions): Promise<void> {
  const { host, port, token, readOnly = false, allowHost: allowedHosts } = options
  // Loaded here, so that no other command pays for it.
  const { serveDashboard } = await import('../dashboard/index.js')
  const settings = { host, port, token, readOnly, allowedHosts, logger: session.logger }
  const dashboard = await serveDashboard(await session.client(), settings)
  const { url } = dashboard
  const line = `The dashboard is at ${url}${readOnly ? ' (read-only)' : ''}`
  // On one line, since the reader cannot wait for the output to end.
  await session.output.line(session.options.json ? JSON.stringify({ url, readOnly }) : line)
  await new Promise((resolve) => onAbort(session.signal, resolve))
  await dashboard.close()
}
