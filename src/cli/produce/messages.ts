import { isUtf8 } from 'node:buffer'
import { messageOf } from '../../base/errors.js'
import { type Headers, LIMITS, type OutgoingMessage } from '../../index.js'
import { parseKeepingDigits } from '../exact-numbers.js'
import { clip } from '../text.js'
import { badLine, type Line } from './lines.js'

export interface LineFormat {
  /** Plain text in place of JSON. */
  readonly lines?: boolean
  /** The field that holds the key. */
  readonly key?: string
  readonly header?: Headers
  readonly partition?: number
}

export interface LineMessage extends OutgoingMessage<string> {
  readonly line: number
}

// It drops a byte-order mark at the start of any line, which is where joined files have theirs.
const utf8 = new TextDecoder()

/** Undefined for a blank line. The value is the line's own text, so no number is rounded on its way. */
export function toMessage({ number: line, bytes }: Line, format: LineFormat): LineMessage | undefined {
  if (!isUtf8(bytes) || bytes.includes(0)) {
    throw badLine(line, 'it is not UTF-8 text', 'Save the file as UTF-8, or unpack it if it is compressed.')
  }
  const text = utf8.decode(bytes)
  const trimmed = text.trim()
  if (trimmed === '') return undefined
  const { header: headers, partition } = format
  if (format.lines) return { line, value: text, headers, partition }
  const parsed = parse(line, trimmed)
  const key = format.key === undefined ? undefined : keyOf(line, trimmed, parsed, format.key)
  return { line, value: trimmed, key, headers, partition }
}

function parse(line: number, json: string): unknown {
  try {
    return JSON.parse(json)
  } catch (error) {
    throw badLine(line, `it is not JSON (${messageOf(error)})`, adviceFor(json))
  }
}

function adviceFor(text: string): string {
  if (/^(?:```|\/\/|#)/.test(text)) return 'JSON Lines has no comments or code fences. Remove the line.'
  if (/[[{]$/.test(text))
    return "Each value must be on one line. Convert with jq -c . or, for an array, jq -c '.[]'"
  if (text.endsWith(',')) return 'JSON Lines has no commas between values.'
  return 'Each line must hold one whole JSON value. For plain text, add --lines.'
}

function keyOf(line: number, json: string, parsed: unknown, field: string): string {
  const value = fieldOf(parsed, field)
  if (value === undefined) throw badLine(line, `it has no field "${field}" to take the key from`)
  if (typeof value === 'boolean' || Number.isSafeInteger(value)) return String(value)
  const key = typeof value === 'number' ? fieldOf(parseKeepingDigits(json), field) : value
  const fits = (text: string): boolean => text.isWellFormed() && Buffer.byteLength(text) <= LIMITS.nameBytes
  if (typeof key === 'string' && key !== '' && fits(key)) return key
  const wanted = `a number or text of 1 to ${LIMITS.nameBytes} bytes`
  throw badLine(line, `its key "${field}" must be ${wanted}, not ${clip(JSON.stringify(key), 60)}`)
}

/** The field of that very name, or else the one that its dots lead to. */
function fieldOf(value: unknown, field: string): unknown {
  const own = (holder: unknown, name: string): unknown =>
    typeof holder === 'object' && holder !== null && Object.hasOwn(holder, name)
      ? (holder as Record<string, unknown>)[name]
      : undefined
  const direct = own(value, field)
  return direct === undefined ? field.split('.').reduce(own, value) : direct
}
