import type { Command } from 'commander'
import { JOB_TOPIC_PREFIX } from '../../jobs/log/job-log.js'
import type { Session } from '../session.js'
import { table } from '../table.js'
import { size } from '../text.js'
import { openJobs } from './open.js'

export function addLogs(jobs: Command, session: Session): void {
  jobs
    .command('logs')
    .description('list job logs with their sizes')
    .action(() => list(session))
  jobs
    .command('compact')
    .description('snapshot the job log and trim the records that no job needs')
    .action(() => compact(session))
}

async function list(session: Session): Promise<void> {
  const names = await (await session.client()).jobLogs({ signal: session.signal })
  const logs = await Promise.all(
    names.map(async (name) => ({ name, sizeBytes: await sizeOf(session, name) })),
  )
  const lines = table(logs, { log: ({ name }) => name, size: ({ sizeBytes }) => size(sizeBytes) })
  await session.report(logs, logs.length > 0 ? lines : ['There are no job logs.'])
}

async function compact(session: Session): Promise<void> {
  const jobs = await openJobs(session)
  const beforeBytes = await sizeOf(session, jobs.name)
  await jobs.compact({ signal: session.signal })
  const afterBytes = await sizeOf(session, jobs.name)
  await session.report({ log: jobs.name, beforeBytes, afterBytes }, [
    `Compacted the job log "${jobs.name}". Its records took ${size(beforeBytes)} and now take ${size(afterBytes)}.`,
  ])
}

async function sizeOf(session: Session, log: string): Promise<number> {
  const topic = await session.topic(JOB_TOPIC_PREFIX + log)
  return (await topic.describe({ signal: session.signal })).sizeBytes
}
