import type { Jobs, QueueInfo } from '../../index.js'
import { hasFailure } from '../../retry/failures.js'
import { notFound } from '../failures.js'
import type { Session } from '../session.js'
import { shellWord } from '../text.js'

export const DEFAULT_LOG = 'default'

/** The job log that --log names. Only a command that adds something passes `create`. */
export async function openJobs(session: Session, { create = false } = {}): Promise<Jobs> {
  const { signal, options } = session
  const { log = DEFAULT_LOG } = options
  const client = await session.client({ create })
  try {
    return await client.jobs(log, { create: false, signal })
  } catch (error) {
    if (!hasFailure(error, 'not-found')) throw error
    if (!create) throw notFound('job log', log, await client.jobLogs({ signal }))
  }
  const jobs = await client.jobs(log, { signal })
  session.output.note(`Created the job log "${log}".`)
  return jobs
}

/** The library takes a queue that it has never heard of for an empty one, which would hide a typo. */
export async function findQueue({ signal }: Session, jobs: Jobs, name: string): Promise<QueueInfo> {
  const queues = await jobs.queues({ signal })
  const found = queues.find((queue) => queue.name === name)
  if (found) return found
  const known = queues.map((queue) => queue.name)
  throw notFound('queue', name, known, ` in the job log "${jobs.name}"`)
}

/** A `millrace jobs` command for the reader to paste. */
export function jobsCommand(log: string, ...words: string[]): string {
  const all = [...words, ...(log === DEFAULT_LOG ? [] : ['--log', log])]
  return `millrace jobs ${all.map(shellWord).join(' ')}`
}
