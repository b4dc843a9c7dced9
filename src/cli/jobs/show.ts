import type { Command } from 'commander'
import { showDuration } from '../../base/durations.js'
import { type JobEvent, type JobInfo, JobNotFound, type StoredError } from '../../index.js'
import { toJson } from '../output.js'
import type { Session } from '../session.js'
import { columns, fields, section } from '../table.js'
import { clip, count, firstOf, relative, size, time } from '../text.js'
import { openJobs } from './open.js'
import { DEAD_CAUSES, standingOf } from './wording.js'

const BLOCK_LINES = 40
const LINE_LENGTH = 500
const PARENTS_SHOWN = 5

export function addShow(jobs: Command, session: Session): void {
  jobs
    .command('show <id>')
    .description('show a job with its payload, last error and history')
    .action(async (id: string) => {
      const { signal } = session
      const log = await openJobs(session)
      const job = await log.get(id, { signal })
      if (!job) throw new JobNotFound(id)
      const history = await log.history(id, { signal })
      await session.report({ ...job, history }, describe(job, history, Date.now()))
    })
}

function describe(job: JobInfo, history: readonly JobEvent[], now: number): string[] {
  const when = (at: number | undefined): string | undefined =>
    at === undefined ? undefined : `${time(at)} (${relative(at, now)})`
  const standing = job.cause ? DEAD_CAUSES[job.cause] : standingOf(job, now)
  const events = history.map((event, index) => [
    time(event.at),
    index === 0 ? '' : `+${showDuration(Math.max(0, event.at - (history[index - 1] as JobEvent).at))}`,
    event.type,
    detailOf(event),
  ])
  return [
    ...fields({
      Job: job.id,
      Queue: job.queue,
      Type: job.type,
      State: standing ? `${job.state}: ${standing}` : job.state,
      Attempts: `${job.attempt} of ${job.maxAttempts}`,
      Priority: String(job.priority),
      Enqueued: when(job.enqueuedAt),
      Finished: when(job.finishedAt),
      'Ordering key': job.orderingKey,
      'Limit key': job.limitKey,
      'Idempotency key': job.idempotencyKey,
      After: job.after.length > 0 ? firstOf(job.after, PARENTS_SHOWN) : undefined,
      Schedule: job.schedule && `${job.schedule.name}, for ${time(job.schedule.tick)}`,
      'Replay of': job.replayOf,
      Trace: job.traceContext?.traceparent,
      Custom: Object.keys(job.custom).length > 0 ? toJson(job.custom) : undefined,
      Data: job.data && `${size(job.data.length)} of ${job.encoding}`,
    }),
    ...section('Payload', jsonBlock(job.payload)),
    ...section('Progress', jsonBlock(job.progress)),
    ...section('Result', jsonBlock(job.result)),
    ...section('Last error', job.lastError ? block(errorText(job.lastError)) : []),
    ...section('History', columns(events)),
  ]
}

function detailOf(event: JobEvent): string {
  switch (event.type) {
    case 'leased':
      return `attempt ${event.attempt}, by ${event.worker}`
    case 'failed':
      return event.retryAt === undefined
        ? event.error
        : `${event.error} (next try after ${showDuration(Math.max(0, event.retryAt - event.at))})`
    case 'lease-expired':
      return `attempt ${event.attempt} got no answer from its worker`
    case 'released':
      return 'handed back, at no cost in attempts'
    case 'dead':
      return event.parent ? `${DEAD_CAUSES[event.cause]}: ${event.parent}` : DEAD_CAUSES[event.cause]
    case 'cancelled':
      return event.replacedBy ? `replaced by ${event.replacedBy}` : ''
    case 'replayed':
      return `as ${event.as}`
    case 'omitted':
      return count(event.count, 'earlier event')
    case 'enqueued':
    case 'completed':
      return ''
  }
}

function errorText({ name, message, stack }: StoredError): string {
  return stack?.includes(message) ? stack : `${name}: ${message}\n${stack ?? ''}`.trimEnd()
}

function jsonBlock(value: unknown): string[] {
  return value === undefined ? [] : block(toJson(value, 2))
}

function block(text: string): string[] {
  const lines = text.split('\n')
  const shown = lines.slice(0, BLOCK_LINES).map((line) => clip(line, LINE_LENGTH))
  return shown.join('\n') === text ? shown : [...shown, '… Add --json for all of it.']
}
