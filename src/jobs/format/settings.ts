import type { Backoff } from './spec.js'

const DAY_MS = 86_400_000

/** At most `max` jobs start in any stretch of `perMs`. */
export interface RateLimit {
  readonly max: number
  readonly perMs: number
}

export interface Throttle {
  /** How many jobs may be leased at once, across all workers. */
  readonly concurrency?: number
  readonly rateLimit?: RateLimit
}

/** What a client checks before it writes. */
export interface EnqueueLimits {
  /** How many unfinished jobs the queue holds before it refuses more as `QueueFull`. */
  readonly maxDepth?: number
  /** How far ahead a job may be scheduled. @default 366 days */
  readonly horizonMs: number
  /** @default 1 MiB, which is also the most */
  readonly maxPayloadBytes: number
  readonly allowedTypes?: readonly string[]
  /** JSON payloads count as `application/json`. */
  readonly allowedEncodings?: readonly string[]
}

export interface QueueSettings extends Throttle, EnqueueLimits {
  /** @default 5 */
  readonly priority: number
  /** @default 3 */
  readonly maxAttempts: number
  /** @default 1 s, doubling up to an hour, with jitter */
  readonly backoff: Backoff
  /** How long a handler may run. Unlimited by default. */
  readonly timeoutMs?: number
  /** How long an idempotency key lasts. @default 24 hours */
  readonly dedupWindowMs: number
  /** Applies to each `limitKey`, else `orderingKey`. */
  readonly perKey?: Throttle
  /** Whether a dead job holds its ordering key until it is replayed or discarded. @default false */
  readonly deadBlocksKey: boolean
  /** How long completed and cancelled jobs are kept. @default 7 days */
  readonly keepCompletedMs: number
  /** And how many of them. @default 10000 */
  readonly keepCompletedCount: number
  /** How long dead letters are kept. @default 30 days */
  readonly keepDeadMs: number
}

type Changes<Settings> = { readonly [Name in keyof Settings]?: Settings[Name] | null | undefined }

/** What is left out stays as it is, and `null` restores the default. */
export interface QueueChanges extends Changes<Omit<QueueSettings, 'perKey'>> {
  readonly perKey?: Changes<Throttle> | null | undefined
}

/** For what an exponential backoff leaves out. */
export const DEFAULT_BACKOFF = Object.freeze({
  initialBackoffMs: 1000,
  maxBackoffMs: 3_600_000,
  multiplier: 2,
})

/** The state machine reads these, so they can change only with the rules version. */
export const DEFAULT_SETTINGS: QueueSettings = Object.freeze({
  priority: 5,
  maxAttempts: 3,
  backoff: Object.freeze({}),
  dedupWindowMs: DAY_MS,
  horizonMs: 366 * DAY_MS,
  maxPayloadBytes: 2 ** 20,
  deadBlocksKey: false,
  keepCompletedMs: 7 * DAY_MS,
  keepCompletedCount: 10_000,
  keepDeadMs: 30 * DAY_MS,
})

export function withChanges(settings: QueueSettings, { perKey, ...changes }: QueueChanges): QueueSettings {
  const throttle = perKey === null ? {} : withoutNulls({ ...settings.perKey, ...perKey })
  const merged = { ...settings, ...changes, perKey: Object.keys(throttle).length > 0 ? throttle : null }
  return { ...DEFAULT_SETTINGS, ...withoutNulls(merged) }
}

function withoutNulls(fields: object): object {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null))
}
