import { truncate } from '../../base/options.js'
import type { Client } from '../../client/client.js'
import { JobNotFound, type StoredError } from '../../jobs/errors.js'
import type { Jobs } from '../../jobs/jobs.js'
import type { Explanation } from '../../jobs/operate/explain.js'
import type { JobInfo } from '../../jobs/operate/inspect.js'
import type { JobStatus } from '../../jobs/operate/selection.js'
import type { ScheduleInfo } from '../../jobs/schedules/registry.js'
import type { JobEvent } from '../../jobs/state/details.js'
import { DASHBOARD_LIMITS } from '../limits.js'
import { excerptOf, type Preview, previewBytes, previewJson, previewText } from './previews.js'
import type { Query } from './query.js'

const { pageRows, excerptBytes, parents } = DASHBOARD_LIMITS

export interface JobRow
  extends Pick<JobInfo, 'id' | 'queue' | 'type' | 'state' | 'attempt' | 'maxAttempts' | 'cause'> {
  /** When it finished, else when it is due, else when it was enqueued. */
  readonly at: number
  readonly excerpt: string
  readonly error: string | undefined
}

export interface JobPage {
  readonly jobs: readonly JobRow[]
  /** The `skip` of the pages on either side, where there are any. */
  readonly previous: number | undefined
  readonly next: number | undefined
}

type Bulky = 'payload' | 'result' | 'progress' | 'custom' | 'lastError'

export interface JobView extends Omit<JobInfo, Bulky | 'data'>, Record<Bulky, Preview | undefined> {
  readonly parentsOmitted: number
  readonly history: readonly JobEvent[]
}

export interface ScheduleView extends Omit<ScheduleInfo, 'job'> {
  readonly log: string
  readonly queue: string
  readonly type: string
}

function open(client: Client, query: Query, signal: AbortSignal): Promise<Jobs> {
  return client.jobs(query.required('log'), { create: false, signal })
}

export async function readQueue(client: Client, query: Query, signal: AbortSignal): Promise<Explanation> {
  return (await open(client, query, signal)).explain(query.required('queue'), { signal })
}

export async function readJobs(client: Client, query: Query, signal: AbortSignal): Promise<JobPage> {
  const skip = query.number('skip') ?? 0
  const matching = (await open(client, query, signal)).list({
    queue: query.text('queue'),
    state: query.text('state') as JobStatus | undefined,
    type: query.text('type'),
    key: query.text('key'),
    error: query.text('error'),
    skip,
    // One more tells whether another page follows.
    limit: pageRows + 1,
    signal,
  })
  const rows: JobRow[] = []
  for await (const job of matching) rows.push(rowOf(job))
  return {
    jobs: rows.slice(0, pageRows),
    previous: skip > 0 ? Math.max(0, skip - pageRows) : undefined,
    next: rows.length > pageRows ? skip + pageRows : undefined,
  }
}

function rowOf(job: JobInfo): JobRow {
  const { id, queue, type, state, attempt, maxAttempts, cause, lastError } = job
  const at = job.finishedAt ?? job.dueAt ?? job.enqueuedAt
  const error = lastError && truncate(lastError.message, excerptBytes)
  return { id, queue, type, state, attempt, maxAttempts, cause, at, error, excerpt: excerptOf(job) }
}

export async function readJob(client: Client, query: Query, signal: AbortSignal): Promise<JobView> {
  const [jobs, id] = [await open(client, query, signal), query.required('id')]
  const job = await jobs.get(id, { signal })
  if (!job) throw new JobNotFound(id)
  const { data, payload, result, progress, custom, lastError, after, ...facts } = job
  return {
    ...facts,
    payload: data ? previewBytes(data) : previewJson(payload),
    result: previewJson(result),
    progress: previewJson(progress),
    custom: Object.keys(custom).length > 0 ? previewJson(custom) : undefined,
    lastError: lastError && previewText(textOf(lastError)),
    after: after.slice(0, parents),
    parentsOmitted: Math.max(0, after.length - parents),
    history: await jobs.history(id, { signal }),
  }
}

/** A stack holds the message as it was when the error was made, which may have changed since. */
function textOf({ message, stack = '' }: StoredError): string {
  return stack.includes(message) ? stack : `${message}\n${stack}`.trimEnd()
}

/** Which job log holds a job. */
export async function findJob(client: Client, query: Query, signal: AbortSignal): Promise<{ log: string }> {
  const id = query.required('id')
  for (const log of await client.jobLogs({ signal })) {
    const jobs = await client.jobs(log, { create: false, signal })
    if (await jobs.get(id, { signal })) return { log }
  }
  throw new JobNotFound(id)
}

export async function readSchedules(client: Client, _: Query, signal: AbortSignal): Promise<ScheduleView[]> {
  const views: ScheduleView[] = []
  for (const log of await client.jobLogs({ signal })) {
    const jobs = await client.jobs(log, { create: false, signal })
    for (const { job, ...schedule } of await jobs.schedules({ signal })) {
      views.push({ ...schedule, log, queue: job.queue, type: job.type })
    }
  }
  return views
}
