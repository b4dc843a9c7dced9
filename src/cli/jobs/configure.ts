import { type Command, Option } from 'commander'
import type { QueueChanges, QueueInfo, QueueSettings } from '../../index.js'
import { withChanges } from '../../jobs/format/settings.js'
import { written } from '../failures.js'
import type { Session } from '../session.js'
import { columns } from '../table.js'
import { findQueue, openJobs } from './open.js'
import { SETTINGS, type Setting, shownValue, toChanges } from './settings.js'

const RETENTIONS = ['keepCompletedMs', 'keepCompletedCount', 'keepDeadMs'] as const

export function addConfigure(jobs: Command, session: Session): void {
  const command = jobs
    .command('configure <queue>')
    .description("show a queue's settings, or change them for all workers")
    .option('--create', 'allow a queue, or a job log, that does not exist yet')
    .addHelpText('after', '\nThe value "default" restores a setting, as in --concurrency default.')
  const values = new Map<Setting, unknown>()
  for (const setting of SETTINGS) {
    const { name, kind, description } = setting
    command.addOption(
      new Option(`--${name} <${kind.placeholder}>`, description).argParser((text) =>
        values.set(setting, text === 'default' ? null : kind.parse(text)),
      ),
    )
  }
  command.action((queue, { create }) =>
    values.size === 0 ? show(session, queue) : change(session, queue, toChanges(values), create),
  )
}

async function show(session: Session, name: string): Promise<void> {
  const { settings } = await findQueue(session, await openJobs(session), name)
  await session.report(settings, describe(settings, settings))
}

async function change(session: Session, name: string, changes: QueueChanges, create = false): Promise<void> {
  const { signal } = session
  const jobs = await openJobs(session, { create })
  const queue = create ? await jobs.explain(name, { signal }) : await findQueue(session, jobs, name)
  if (keepsLess(queue, changes)) {
    await session.confirm(`Keep less in "${name}", and remove the finished or dead jobs past the new limit`)
  }
  const settings = await written(jobs.configure(name, changes, { signal }))
  await session.report(settings, describe(settings, queue.settings))
}

function keepsLess({ settings, totals }: QueueInfo, changes: QueueChanges): boolean {
  const next = withChanges(settings, changes)
  return totals.enqueued > 0 && RETENTIONS.some((field) => next[field] < settings[field])
}

function describe(settings: QueueSettings, before: QueueSettings): string[] {
  return columns(
    SETTINGS.map((setting) => {
      const [now, was] = [shownValue(setting, settings), shownValue(setting, before)]
      return [setting.name, now === was ? now : `${now} (was ${was})`]
    }),
  )
}
