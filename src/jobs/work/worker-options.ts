import { onlyKnown, wholeNumber } from '../../base/options.js'
import type { Runtime } from '../../base/runtime.js'
import type { ConnectionEvents } from '../../topic/link.js'
import { checkName } from '../../topic/records.js'
import { span } from '../enqueue/checks.js'
import type { LeaseLost } from '../errors.js'
import { JOB_LIMITS } from '../limits.js'
import { type Handlers, Routes } from './handlers.js'
import type { Job } from './job.js'
import { DEFAULT_LEASE_MS, defaultWorkerName } from './reserve.js'

export interface WorkerOptions {
  /** Needed unless `handlers` is a list, which it then narrows. The queues take turns. */
  readonly queues?: readonly string[] | undefined
  /** Jobs of other types are left for other workers. */
  readonly handlers: Handlers
  /** How many handler calls run at once. @default 1 */
  readonly concurrency?: number | undefined
  /** How long a job stays with a worker that has died. It is renewed at each third of this. @default 30000 */
  readonly leaseMs?: number | undefined
  /** How many more calls' jobs to lease ahead, which hides the round trip but keeps them from others. @default 0 */
  readonly prefetch?: number | undefined
  /** For jobs that have none of their own or from their queue. Unlimited by default. */
  readonly timeoutMs?: number | undefined
  /** Shown by `history` and `explain`. The host and process by default. */
  readonly name?: string | undefined
}

/** Each is emitted once the broker has recorded it. */
export interface WorkerEvents extends ConnectionEvents {
  completed: [job: Job, result: unknown]
  /** An attempt that counts has failed, the last one included. */
  failed: [job: Job, error: unknown]
  dead: [job: Job, error: unknown]
  /** The job was cancelled or went to another worker, so whatever its handler does here is not recorded. */
  leaseLost: [job: Job, error: LeaseLost]
  /** Trouble of the worker's own. It carries on, unless the log cannot be used at all. */
  error: [error: unknown]
}

export interface WorkerSettings {
  readonly routes: Routes
  readonly concurrency: number
  readonly leaseMs: number
  readonly prefetch: number
  readonly timeoutMs: number | undefined
  readonly name: string
}

export function workerSettings(options: WorkerOptions, runtime: Runtime): WorkerSettings {
  onlyKnown('worker()', options, [
    'queues',
    'handlers',
    'concurrency',
    'leaseMs',
    'prefetch',
    'timeoutMs',
    'name',
  ])
  return {
    routes: new Routes(options.handlers, options.queues),
    concurrency: wholeNumber('concurrency', options.concurrency ?? 1, 1, JOB_LIMITS.reserveJobs),
    leaseMs: span('leaseMs', options.leaseMs ?? DEFAULT_LEASE_MS, 30),
    prefetch: wholeNumber('prefetch', options.prefetch ?? 0, 0, JOB_LIMITS.reserveJobs),
    timeoutMs: options.timeoutMs === undefined ? undefined : span('timeoutMs', options.timeoutMs, 1),
    name: checkName('name', options.name ?? defaultWorkerName(runtime)),
  }
}
