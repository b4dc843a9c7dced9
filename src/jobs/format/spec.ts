import type { TraceContext } from '../../telemetry/trace-context.js'

/** Exponential with jitter, or a list of delays in milliseconds whose last repeats. */
export type Backoff = ExponentialBackoff | readonly number[]

export interface ExponentialBackoff {
  /** @default 1000 */
  readonly initialBackoffMs?: number | undefined
  /** @default 3600000 */
  readonly maxBackoffMs?: number | undefined
  /** @default 2 */
  readonly multiplier?: number | undefined
  /** Scales each delay by a factor in [0.5, 1). @default true */
  readonly jitter?: boolean | undefined
}

export type Custom = Readonly<Record<string, string | number | boolean>>

/** All that is stored about a new job, apart from its payload. What is absent comes from the queue. */
export interface JobSpec {
  readonly queue: string
  readonly type: string
  readonly priority?: number
  readonly maxAttempts?: number
  readonly delayMs?: number
  readonly scheduledAt?: number
  readonly idempotencyKey?: string
  readonly orderingKey?: string
  readonly limitKey?: string
  readonly debounceKey?: string
  readonly after?: readonly string[]
  /** Present if the payload is bytes, not JSON. */
  readonly encoding?: string
  readonly custom?: Custom
  readonly traceContext?: TraceContext
  readonly backoff?: Backoff
  readonly timeoutMs?: number
  readonly replayOf?: string
  readonly schedule?: { readonly name: string; readonly tick: number }
}

export type Timing = { readonly cron: string; readonly timeZone: string } | { readonly everyMs: number }

export interface ScheduleSpec {
  readonly timing: Timing
  readonly catchUp: number
  readonly job: JobSpec
  /** The payload, in base64. */
  readonly body: string
}

/** Why a job was refused. Where a limit was passed, `limit` and `actual` say by how much. */
export interface Rejection {
  readonly kind:
    | 'InvalidRequest'
    | 'InvalidPayload'
    | 'PayloadTooLarge'
    | 'NameTooLong'
    | 'CustomTooLarge'
    | 'TypeNotAllowed'
    | 'EncodingNotAllowed'
    | 'UnknownQueue'
    | 'ScheduledTooFar'
    | 'QueueFull'
    | 'UnknownParent'
    | 'TooManyParents'
    | 'BatchTooLarge'
  readonly message: string
  /** The field of the request that is at fault. */
  readonly field?: string
  readonly limit?: number | readonly string[]
  readonly actual?: number | string
  readonly cause?: unknown
}
