import type { TraceContext } from '../telemetry/trace-context.js'
import type { Custom } from './format/spec.js'
import type { StoredBody } from './log/bodies.js'

/** What a job was enqueued with. */
export interface JobContent<Payload = unknown> {
  readonly id: string
  readonly queue: string
  readonly type: string
  /** Undefined for a job with `data`, or with neither. */
  readonly payload: Payload
  readonly data: Uint8Array | undefined
  readonly encoding: string | undefined
  readonly priority: number
  readonly maxAttempts: number
  readonly custom: Custom
  readonly traceContext: TraceContext | undefined
  readonly idempotencyKey: string | undefined
  readonly orderingKey: string | undefined
  readonly limitKey: string | undefined
  /** The ids of its parents. */
  readonly after: readonly string[]
  /** On the broker's clock, in milliseconds since the epoch, as all of a job's times are. */
  readonly enqueuedAt: number
  /** The schedule that made it, and the time of that tick. */
  readonly schedule: { readonly name: string; readonly tick: number } | undefined
  /** The dead letter that it was made from. */
  readonly replayOf: string | undefined
}

const NO_CUSTOM: Custom = Object.freeze({})
const NO_PARENTS: readonly string[] = Object.freeze([])

/** What the state resolved when it stored the job. */
export interface Resolved {
  readonly id: string
  readonly priority: number
  readonly maxAttempts: number
  /** Each once, until the job has finished. */
  readonly parents: readonly string[] | undefined
}

/** A parent that was deduplicated in the same atomic enqueue was stored under an id that no job got. */
function parentsOf(named: readonly string[], resolved: readonly string[] = []): string[] {
  const known = new Set(resolved)
  return [...(known.size === 0 || named.every((id) => known.has(id)) ? named : resolved)]
}

/** A fresh copy each time, so that a handler that changes its payload does not change the next attempt's. */
export class Content implements JobContent {
  readonly id: string
  readonly queue: string
  readonly type: string
  payload: unknown
  readonly data: Uint8Array | undefined
  readonly encoding: string | undefined
  readonly priority: number
  readonly maxAttempts: number
  readonly custom: Custom
  readonly traceContext: TraceContext | undefined
  readonly idempotencyKey: string | undefined
  readonly orderingKey: string | undefined
  readonly limitKey: string | undefined
  readonly after: readonly string[]
  readonly enqueuedAt: number
  readonly schedule: JobContent['schedule']
  readonly replayOf: string | undefined

  constructor(
    { id, priority, maxAttempts, parents }: Resolved,
    { message, index, spec, enqueuedAt }: StoredBody,
  ) {
    const json = spec.encoding === undefined ? message.text(index) : ''
    this.id = id
    this.queue = spec.queue
    this.type = spec.type
    this.payload = json === '' ? undefined : JSON.parse(json)
    this.data = spec.encoding === undefined ? undefined : message.bytes(index)
    this.encoding = spec.encoding
    this.priority = priority
    this.maxAttempts = maxAttempts
    this.custom = spec.custom ? { ...spec.custom } : NO_CUSTOM
    this.traceContext = spec.traceContext && { ...spec.traceContext }
    this.idempotencyKey = spec.idempotencyKey
    this.orderingKey = spec.orderingKey
    this.limitKey = spec.limitKey
    this.after = spec.after ? parentsOf(spec.after, parents) : NO_PARENTS
    this.enqueuedAt = enqueuedAt
    this.schedule = spec.schedule && { ...spec.schedule }
    this.replayOf = spec.replayOf
  }
}
