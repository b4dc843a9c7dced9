import { isDeepStrictEqual } from 'node:util'
import type { StandardSchemaV1 } from '@standard-schema/spec'
import { InvalidOption, MillraceError } from '../base/errors.js'
import { show } from '../base/options.js'
import { exactJson, findLossyPart, lossyJsonError } from './exact-json.js'

/** Turns values into payloads and back. Either way may throw to refuse a value, and either may be async. */
export interface Codec<Input, Output = Input> {
  /** A string is stored as UTF-8. */
  encode(value: Input): Uint8Array | string | Promise<Uint8Array | string>
  decode(payload: Uint8Array): Output | Promise<Output>
}

/** A value that its schema does not accept. */
export class SchemaMismatch extends MillraceError {
  readonly issues: readonly StandardSchemaV1.Issue[]

  constructor(issues: readonly StandardSchemaV1.Issue[]) {
    super('SCHEMA_MISMATCH', issues.slice(0, 5).map(describeIssue).join('; '))
    this.issues = issues
  }
}

function describeIssue({ path, message }: StandardSchemaV1.Issue): string {
  const keys = Array.from(path ?? [], (segment) =>
    String(typeof segment === 'object' ? segment.key : segment),
  )
  return keys.length > 0 ? `${keys.join('.')}: ${message}` : message
}

const utf8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })

/** Stays synchronous where it can, since an await for each message would cost more than the encoding. */
export function andThen<A, B>(value: A | Promise<A>, next: (value: A) => B | Promise<B>): B | Promise<B> {
  return value instanceof Promise ? value.then(next) : next(value)
}

export function validate<Output>(
  schema: StandardSchemaV1<unknown, Output>,
  value: unknown,
): Output | Promise<Output> {
  return andThen(schema['~standard'].validate(value), (result) => {
    if (result.issues) throw new SchemaMismatch(result.issues)
    return result.value
  })
}

/** JSON in UTF-8. With a schema, its input is checked and stored, and readers get its output. */
export function json<Value = unknown>(): Codec<Value>
export function json<Input, Output>(schema: StandardSchemaV1<Input, Output>): Codec<Input, Output>
export function json(schema?: StandardSchemaV1): Codec<unknown> {
  const parse = (payload: Uint8Array): unknown => JSON.parse(utf8.decode(payload))
  if (schema === undefined) return { encode: exactJson, decode: parse }
  if (typeof schema?.['~standard']?.validate !== 'function') {
    throw new InvalidOption(
      'schema',
      `must be a Standard Schema (zod, valibot, arktype), not ${show(schema)}`,
    )
  }
  return {
    encode(value) {
      const stored = JSON.stringify(value)
      const part = findLossyPart(value)
      return andThen(validate(schema, value), (output) => {
        if (!part) return stored
        if (stored === undefined) throw lossyJsonError(part)
        // JSON changes the value, which is fine if the schema changes it back.
        return andThen(schema['~standard'].validate(JSON.parse(stored)), (result) => {
          if (result.issues || !isDeepStrictEqual(result.value, output)) throw lossyJsonError(part)
          return stored
        })
      })
    },
    decode: (payload) => validate(schema, parse(payload)),
  }
}

/** Text in UTF-8. */
export function text(): Codec<string> {
  return {
    encode(value) {
      if (typeof value === 'string' && value.isWellFormed()) return value
      throw new TypeError(`text() takes a well-formed string, not ${show(value)}`)
    },
    decode: (payload) => utf8.decode(payload),
  }
}

/** Bytes as they are. Those read share memory with their neighbours: copy any that you keep for long. */
export function bytes(): Codec<Uint8Array> {
  return {
    encode(value) {
      if (value instanceof Uint8Array) return value
      throw new TypeError(`bytes() takes a Uint8Array, not ${show(value)}`)
    },
    decode: (payload) => payload,
  }
}
