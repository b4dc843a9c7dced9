import { MillraceError, messageOf } from '../base/errors.js'
import { truncate } from '../base/options.js'
import { exactJson } from '../topic/exact-json.js'
import type { StoredError } from './errors.js'
import { JOB_LIMITS } from './limits.js'
import type { StoredBody } from './log/bodies.js'

// How results and errors are stored. A result is empty, {"value": …}, or {"unstorable": why}.

const ERROR_BYTES = { name: 255, message: 4096, stack: 8192 }

/** Throws if JSON would not give the value back, or it is too large. */
export function encodeResult(value: unknown): string {
  if (value === undefined) return ''
  const json = exactJson(value)
  const bytes = Buffer.byteLength(json)
  if (bytes <= JOB_LIMITS.resultBytes) return `{"value":${json}}`
  throw new RangeError(`it takes ${bytes} bytes and the limit is ${JOB_LIMITS.resultBytes}`)
}

export function encodeUnstorable(error: unknown): string {
  return JSON.stringify({ unstorable: truncate(messageOf(error), ERROR_BYTES.message) })
}

export function decodeResult(body: StoredBody | undefined): { value?: unknown; unstorable?: string } {
  return JSON.parse(body?.message.text(body.index) || '{}')
}

/** The value, or an error that says why the job completed without it. */
export function resultOf(id: string, body: StoredBody | undefined): unknown {
  const { value, unstorable } = decodeResult(body)
  if (unstorable === undefined) return value
  throw new MillraceError(
    'RESULT_NOT_STORED',
    `Job ${id} completed, but its result was not stored: ${unstorable}`,
  )
}

export function toStoredError(error: unknown): StoredError {
  const { name = 'Error', stack } = error instanceof Error ? error : {}
  return {
    name: truncate(String(name), ERROR_BYTES.name),
    message: truncate(messageOf(error), ERROR_BYTES.message),
    stack: typeof stack === 'string' ? truncate(stack, ERROR_BYTES.stack) : undefined,
  }
}

export function decodeError(body: StoredBody | undefined): StoredError | undefined {
  return body && JSON.parse(body.message.text(body.index))
}
