import { InvalidOption } from '../../base/errors.js'
import { onlyKnown, show, wholeNumber } from '../../base/options.js'
import type { Cancellable } from '../../base/waiting.js'
import { checkName } from '../../topic/records.js'
import { span } from '../enqueue/checks.js'
import type { Enqueuer } from '../enqueue/enqueuer.js'
import { isRejection, overLimit, type Prepared } from '../enqueue/prepare.js'
import type { JobRequest } from '../enqueue/request.js'
import { JobRejected } from '../errors.js'
import type { JobSpec, Rejection, Timing } from '../format/spec.js'
import { JOB_LIMITS } from '../limits.js'
import type { JobLog } from '../log/job-log.js'
import type { ScheduleEntry } from '../state/schedules.js'
import { ticksOf } from './ticks.js'

const MOST_CATCH_UP = 100

export interface ScheduleOptions extends Cancellable {
  /** Five fields, or six with seconds first. Give this or `everyMs`. */
  readonly cron?: string | undefined
  /** For `cron`. @default 'UTC' */
  readonly timeZone?: string | undefined
  /** A fixed interval. The first tick comes one interval after the schedule is first registered. */
  readonly everyMs?: number | undefined
  /** What each tick enqueues. */
  readonly job: JobRequest
  /** How many of the ticks missed while no worker ran get a job: the latest ones, up to 100. @default 1 */
  readonly catchUp?: number | undefined
}

export interface ScheduleInfo {
  readonly name: string
  readonly cron?: string
  readonly timeZone?: string
  readonly everyMs?: number
  readonly catchUp: number
  readonly job: JobRequest
  /** Undefined if it will never tick again. */
  readonly nextAt: number | undefined
  readonly lastTickAt: number | undefined
}

export async function registerSchedule(
  log: JobLog,
  enqueuer: Enqueuer,
  name: string,
  options: ScheduleOptions,
): Promise<ScheduleInfo> {
  checkName("the schedule's name", name)
  onlyKnown('schedule()', options, ['cron', 'timeZone', 'everyMs', 'job', 'catchUp', 'signal'])
  const { signal } = options
  const timing = timingOf(options)
  const catchUp = wholeNumber('catchUp', options.catchUp ?? 1, 1, MOST_CATCH_UP)
  const now = Math.floor(log.now())
  const nextAt = ticksOf(timing, now)(now)
  if (nextAt === undefined) throw new InvalidOption('cron', `${show(options.cron)} never comes`)
  const job = checkJob((await enqueuer.check([options.job], signal))[0] as Prepared | Rejection)
  const spec = { timing, catchUp, job: job.spec, body: Buffer.from(job.body).toString('base64') }
  if (!(await log.writer.say<'schedule'>({ op: 'schedule', name, spec, nextAt }, { signal }))) {
    throw new InvalidOption(
      'schedule()',
      `was refused: a job log holds at most ${JOB_LIMITS.schedules} schedules`,
    )
  }
  return describeSchedule(
    name,
    log.replica.state.schedules.entries.get(name) ?? { spec, nextAt, lastTick: null },
  )
}

export function describeSchedule(
  name: string,
  { spec, nextAt, lastTick }: Omit<ScheduleEntry, 'revision'>,
): ScheduleInfo {
  const body = Buffer.from(spec.body, 'base64')
  const content = spec.job.encoding
    ? { data: new Uint8Array(body) }
    : body.length > 0 && { payload: JSON.parse(body.toString()) }
  return {
    name,
    ...spec.timing,
    catchUp: spec.catchUp,
    job: { ...structuredClone(spec.job), ...content },
    nextAt: nextAt ?? undefined,
    lastTickAt: lastTick ?? undefined,
  }
}

function timingOf({ cron, timeZone, everyMs }: ScheduleOptions): Timing {
  if (everyMs === undefined && cron !== undefined) {
    return { cron: checkName('cron', cron), timeZone: checkName('timeZone', timeZone ?? 'UTC') }
  }
  if (everyMs !== undefined && cron === undefined && timeZone === undefined)
    return { everyMs: span('everyMs', everyMs, 1) }
  throw new InvalidOption('schedule()', 'takes either cron, with a timeZone if you wish, or everyMs')
}

function checkJob(job: Prepared | Rejection): Prepared {
  const refuse = (rejection: Rejection): never => {
    throw new JobRejected([{ index: 0, rejection }])
  }
  if (isRejection(job)) return refuse(job)
  const once: (keyof JobSpec)[] = ['idempotencyKey', 'after', 'scheduledAt']
  const field = once.find((name) => job.spec[name] !== undefined)
  if (field)
    refuse({ kind: 'InvalidRequest', message: `${field} makes no sense for a job that repeats`, field })
  const limit = JOB_LIMITS.schedulePayloadBytes
  return job.bytes > limit ? refuse(overLimit('PayloadTooLarge', 'payload', job.bytes, limit, 'bytes')) : job
}
