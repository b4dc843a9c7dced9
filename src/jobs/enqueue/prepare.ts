import { InvalidOption, messageOf } from '../../base/errors.js'
import { duration, instant, show } from '../../base/options.js'
import { isTraceContext } from '../../telemetry/trace-context.js'
import { exactJson } from '../../topic/exact-json.js'
import { isJobId } from '../format/ids.js'
import type { Body } from '../format/message.js'
import type { JobSpec, Rejection } from '../format/spec.js'
import { JOB_LIMITS } from '../limits.js'
import { checkAttempts, checkBackoff, checkPriority, span } from './checks.js'
import { type DefinedRequest, PAYLOAD_CODEC } from './request.js'

/** A request that is valid in itself, copied so that its caller may change it. */
export interface Prepared {
  /** `after` may still hold indexes. */
  readonly spec: JobSpec
  readonly body: Body
  readonly bytes: number
}

/** Carries a rejection out of a check. It never reaches a user. */
class Refusal {
  readonly rejection: Rejection

  constructor(rejection: Rejection) {
    this.rejection = rejection
  }
}

export function overLimit(
  kind: Rejection['kind'],
  field: string,
  actual: number,
  limit: number,
  unit: string,
): Rejection {
  return { kind, message: `${field} has ${actual} ${unit} and the limit is ${limit}`, field, limit, actual }
}

function name(value: unknown, field: string): string {
  if (typeof value !== 'string' || value === '' || !value.isWellFormed()) {
    throw new InvalidOption(field, `must be well-formed text and not empty, not ${show(value)}`)
  }
  const bytes = value.length * 3 <= JOB_LIMITS.nameBytes ? 0 : Buffer.byteLength(value)
  if (bytes <= JOB_LIMITS.nameBytes) return value
  throw new Refusal(overLimit('NameTooLong', field, bytes, JOB_LIMITS.nameBytes, 'bytes'))
}

function custom(value: unknown): unknown {
  const isScalar = (it: unknown): boolean =>
    typeof it === 'string' || typeof it === 'boolean' || Number.isFinite(it)
  const isObject = Object.prototype.toString.call(value) === '[object Object]'
  const entries = isObject ? Object.entries(value as object).filter(([, it]) => it !== undefined) : []
  const bad = entries.find(([, it]) => !isScalar(it))
  if (!isObject || bad) {
    const found = bad ? `${show(bad[1])} under ${show(bad[0])}` : show(value)
    throw new InvalidOption('custom', `must be an object of strings, numbers and booleans, not ${found}`)
  }
  const copy = Object.fromEntries(entries)
  const bytes = Buffer.byteLength(JSON.stringify(copy))
  const { customEntries, customBytes } = JOB_LIMITS
  if (bytes > customBytes)
    throw new Refusal(overLimit('CustomTooLarge', 'custom', bytes, customBytes, 'bytes'))
  if (entries.length <= customEntries) return copy
  throw new Refusal(overLimit('CustomTooLarge', 'custom', entries.length, customEntries, 'entries'))
}

function traceContext(value: unknown): unknown {
  if (isTraceContext(value)) {
    const { traceparent, tracestate } = value
    return tracestate ? { traceparent, tracestate } : { traceparent }
  }
  throw new InvalidOption('traceContext', `must be W3C's { traceparent, tracestate? }, not ${show(value)}`)
}

function after(value: unknown): unknown {
  if (!Array.isArray(value))
    throw new InvalidOption('after', `must be an array of job ids, not ${show(value)}`)
  if (value.length > JOB_LIMITS.parents) {
    throw new Refusal(overLimit('TooManyParents', 'after', value.length, JOB_LIMITS.parents, 'jobs'))
  }
  for (const parent of value) {
    if (isJobId(parent) || Number.isInteger(parent)) continue
    const message = `after names ${show(parent)}, which is not a known job`
    throw new Refusal({
      kind: 'UnknownParent',
      message,
      field: 'after',
      actual: typeof parent === 'string' ? parent : show(parent),
    })
  }
  return value.length > 0 ? [...value] : undefined
}

/** For each field of a request that goes into the spec: checks it, and gives what is stored. */
const FIELDS = new Map<string, (value: unknown, field: string) => unknown>(
  Object.entries({
    queue: name,
    type: name,
    encoding: name,
    idempotencyKey: name,
    orderingKey: name,
    limitKey: name,
    debounceKey: name,
    priority: checkPriority,
    maxAttempts: checkAttempts,
    backoff: checkBackoff,
    timeoutMs: (value: unknown) => span('timeoutMs', value, 1),
    // The queue's horizon bounds these two.
    delayMs: (value: unknown) => Math.ceil(duration('delayMs', value)),
    scheduledAt: (value: unknown) => instant('scheduledAt', value),
    after,
    custom,
    traceContext,
  }),
)

function specOf(request: DefinedRequest): JobSpec {
  if (typeof request !== 'object' || request === null) {
    throw new InvalidOption(
      'request',
      `must be an object such as { queue, type, payload }, not ${show(request)}`,
    )
  }
  const spec: Record<string, unknown> = {
    queue: name(request.queue, 'queue'),
    type: name(request.type, 'type'),
  }
  for (const field in request) {
    if (field === 'queue' || field === 'type' || field === 'payload' || field === 'data') continue
    const check = FIELDS.get(field)
    if (!check)
      throw new InvalidOption(
        field,
        `is not a field of a job. It has: payload, data, ${[...FIELDS.keys()].join(', ')}`,
      )
    const value = request[field as keyof DefinedRequest]
    if (value !== undefined) spec[field] = check(value, field)
  }
  if (spec.delayMs !== undefined && spec.scheduledAt !== undefined) {
    throw new InvalidOption('delayMs', 'cannot be given together with scheduledAt')
  }
  return spec as unknown as JobSpec
}

function bytesOf({ payload, data, encoding }: DefinedRequest): Uint8Array {
  if (payload !== undefined)
    throw new InvalidOption('payload', 'cannot be given together with data or encoding')
  if (!(data instanceof Uint8Array) || data.length === 0) {
    throw new InvalidOption('data', `must be a Uint8Array and not empty, not ${show(data)}`)
  }
  if (encoding === undefined) throw new InvalidOption('encoding', "is needed with data, as in 'image/png'")
  // What is too large will be refused, so it needs no copy.
  return data.length > JOB_LIMITS.payloadBytes ? data : new Uint8Array(data)
}

function rejectionFor(error: unknown): Rejection {
  if (error instanceof Refusal) return error.rejection
  if (error instanceof InvalidOption)
    return { kind: 'InvalidRequest', message: error.message, field: error.option }
  return {
    kind: 'InvalidPayload',
    message: `its payload is invalid: ${messageOf(error)}`,
    field: 'payload',
    cause: error,
  }
}

function withBody(spec: JobSpec, body: Body): Prepared {
  return { spec, body, bytes: typeof body === 'string' ? Buffer.byteLength(body) : body.length }
}

/** Checks and encodes a request. It never throws, and is async only if the job's schema is. */
export function prepare(request: DefinedRequest): Prepared | Rejection | Promise<Prepared | Rejection> {
  try {
    const spec = specOf(request)
    if (request.data !== undefined || request.encoding !== undefined) return withBody(spec, bytesOf(request))
    const codec = request[PAYLOAD_CODEC]
    if (!codec) return withBody(spec, request.payload === undefined ? '' : exactJson(request.payload))
    const body = codec.encode(request.payload)
    return body instanceof Promise
      ? body.then((text) => withBody(spec, text), rejectionFor)
      : withBody(spec, body)
  } catch (error) {
    return rejectionFor(error)
  }
}

export function isRejection(outcome: Prepared | Rejection): outcome is Rejection {
  return 'kind' in outcome
}
