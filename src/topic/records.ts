import { InvalidOption, MillraceError } from '../base/errors.js'
import { show } from '../base/options.js'
import type { Headers, OutgoingRecord } from '../brokers/contract.js'
import { HEADER_FRAMING_BYTES, KEY_HEADER, LIMITS, MESSAGE_FRAMING_BYTES } from '../brokers/limits.js'

/** A message that cannot be stored. Nothing from its call was sent. */
export class InvalidMessage extends MillraceError {
  /** Its place in the call. */
  readonly index: number

  constructor(index: number, problem: string, options: { cause?: unknown; code?: string } = {}) {
    super(options.code ?? 'INVALID_MESSAGE', `Message ${index} was refused: ${problem}`, options)
    this.index = index
  }
}

export class MessageTooLarge extends InvalidMessage {
  readonly size: number
  readonly limit: number

  constructor(index: number, what: string, size: number, limit: number) {
    super(index, `${what} takes ${size} bytes and the limit is ${limit}`, { code: 'MESSAGE_TOO_LARGE' })
    this.size = size
    this.limit = limit
  }
}

function isText(text: unknown): text is string {
  return typeof text === 'string' && text !== '' && text.isWellFormed()
}

export function checkName(option: string, name: unknown): string {
  if (isText(name) && Buffer.byteLength(name) <= LIMITS.nameBytes) return name
  throw new InvalidOption(option, `must be text of 1 to ${LIMITS.nameBytes} bytes, not ${show(name)}`)
}

/** Checks a message against every limit and works out its size. */
export function toRecord(
  payload: Uint8Array | string,
  key?: string,
  headers?: Headers,
  index = 0,
): OutgoingRecord {
  const payloadBytes = typeof payload === 'string' ? Buffer.byteLength(payload) : payload.length
  if (payloadBytes > LIMITS.payloadBytes) {
    throw new MessageTooLarge(index, 'its payload', payloadBytes, LIMITS.payloadBytes)
  }
  let headersBytes =
    key === undefined ? 0 : HEADER_FRAMING_BYTES + KEY_HEADER.length + textBytes(index, 'its key', key)
  if (headers !== undefined) headersBytes += sizeOfHeaders(index, headers)
  if (headersBytes > LIMITS.headersBytes) {
    throw new MessageTooLarge(index, 'its set of headers', headersBytes, LIMITS.headersBytes)
  }
  // The headers are copied, since the caller may change them before they are written.
  return {
    key,
    headers: headers && { ...headers },
    payload,
    size: MESSAGE_FRAMING_BYTES + headersBytes + payloadBytes,
  }
}

function sizeOfHeaders(index: number, headers: Headers): number {
  if (Object.prototype.toString.call(headers) !== '[object Object]') {
    throw new InvalidMessage(index, `its headers must be an object of strings, not ${show(headers)}`)
  }
  let bytes = 0
  for (const name of Object.keys(headers)) {
    if (name === KEY_HEADER)
      throw new InvalidMessage(index, `the header ${KEY_HEADER} is reserved for the key`)
    bytes += HEADER_FRAMING_BYTES + textBytes(index, "a header's name", name)
    bytes += textBytes(index, 'its header', headers[name], name)
  }
  return bytes
}

function textBytes(index: number, what: string, text: unknown, name?: string): number {
  const bytes = isText(text) ? Buffer.byteLength(text) : 0
  if (bytes > 0 && bytes <= LIMITS.nameBytes) return bytes
  const subject = name === undefined ? what : `${what} ${JSON.stringify(name)}`
  if (bytes > 0) throw new MessageTooLarge(index, subject, bytes, LIMITS.nameBytes)
  throw new InvalidMessage(index, `${subject} must be well-formed text and not empty, not ${show(text)}`)
}
