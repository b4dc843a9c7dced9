import type { TraceContext } from '../../telemetry/trace-context.js'
import type { Codec } from '../../topic/codecs.js'
import type { Backoff, Custom } from '../format/spec.js'

/** What is left unset comes from the queue's settings. */
export interface JobOptions {
  /** From 0 to 9, and 9 goes first. */
  readonly priority?: number | undefined
  readonly maxAttempts?: number | undefined
  readonly backoff?: Backoff | undefined
  /** How long its handler may run. */
  readonly timeoutMs?: number | undefined
  /** The job is not delivered before this time on the broker's clock. */
  readonly scheduledAt?: Date | number | undefined
  /** The same, counted from when the broker stores it. */
  readonly delayMs?: number | undefined
  /** A repeat within the queue's window makes no second job, and gets the first one's id. */
  readonly idempotencyKey?: string | undefined
  /** Jobs with one key run one at a time, in order. */
  readonly orderingKey?: string | undefined
  /** What the queue's `perKey` limits count by. The ordering key by default. */
  readonly limitKey?: string | undefined
  /** The job replaces one with the same key that is not running. */
  readonly debounceKey?: string | undefined
  /** The jobs that must complete first, by id. In `enqueueAtomic`, a number is an earlier request's index. */
  readonly after?: readonly (string | number)[] | undefined
  readonly custom?: Custom | undefined
  /** The active OpenTelemetry span's by default. */
  readonly traceContext?: TraceContext | undefined
}

export interface JobRequest extends JobOptions {
  readonly queue: string
  readonly type: string
  /** Any value that JSON gives back as it was. */
  readonly payload?: unknown
  /** Bytes instead of `payload`, with a label such as `image/png` in `encoding`. */
  readonly data?: Uint8Array | undefined
  readonly encoding?: string | undefined
}

/** Where a job definition puts its schema's codec. A symbol survives a spread and clashes with no field. */
export const PAYLOAD_CODEC: unique symbol = Symbol('payload codec')

export type DefinedRequest = JobRequest & { readonly [PAYLOAD_CODEC]?: Codec<unknown> | undefined }
