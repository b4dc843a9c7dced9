import { UnreadableData } from '../../base/errors.js'
import { type Headers, NO_HEADERS, type OutgoingRecord, type StoredRecord } from '../contract.js'
import { KEY_HEADER, LIMITS } from '../limits.js'

// Each name and each value is a field: u8 kind, u32 length, then its bytes.
const FIELD_PREFIX_BYTES = 5

export const TEXT_KIND = 2

const int128 = (bytes: Buffer): bigint => (bytes.readBigInt64LE(8) << 64n) + bytes.readBigUInt64LE()

/** The kinds with a fixed size that other programs may write. They reach us as text. */
const SCALARS = new Map<number, readonly [size: number, read: (bytes: Buffer) => unknown]>([
  [3, [1, (bytes) => bytes[0] === 1]],
  [4, [1, (bytes) => bytes.readInt8()]],
  [5, [2, (bytes) => bytes.readInt16LE()]],
  [6, [4, (bytes) => bytes.readInt32LE()]],
  [7, [8, (bytes) => bytes.readBigInt64LE()]],
  [8, [16, int128]],
  [9, [1, (bytes) => bytes.readUInt8()]],
  [10, [2, (bytes) => bytes.readUInt16LE()]],
  [11, [4, (bytes) => bytes.readUInt32LE()]],
  [12, [8, (bytes) => bytes.readBigUInt64LE()]],
  [13, [16, (bytes) => BigInt.asUintN(128, int128(bytes))]],
  [14, [4, (bytes) => bytes.readFloatLE()]],
  [15, [8, (bytes) => bytes.readDoubleLE()]],
])

export type KeyAndHeaders = Pick<StoredRecord, 'key' | 'headers' | 'defect'>

/** What goes into Iggy's headers. The server stores no key, so it is the first of them. */
export function headerEntries({ key, headers }: OutgoingRecord): [string, string][] {
  const entries = headers ? Object.entries(headers) : []
  return key === undefined ? entries : [[KEY_HEADER, key], ...entries]
}

export function fromEntries(entries: readonly (readonly [string, string])[]): KeyAndHeaders {
  const key = entries.find(([name]) => name === KEY_HEADER)?.[1]
  if (entries.length === (key === undefined ? 0 : 1)) return { key, headers: NO_HEADERS }
  const headers: Headers = Object.fromEntries(entries.filter(([name]) => name !== KEY_HEADER))
  return { key, headers }
}

export function unreadableHeaders(cause?: unknown): KeyAndHeaders {
  const problem = `Another program wrote headers that are malformed, empty or over ${LIMITS.nameBytes} bytes`
  return { key: undefined, headers: NO_HEADERS, defect: new UnreadableData('foreign', problem, { cause }) }
}

/** Returns where the headers end. */
export function writeHeaders(buffer: Buffer, start: number, record: OutgoingRecord): number {
  let at = start
  for (const entry of headerEntries(record)) {
    for (const text of entry) {
      const length = buffer.write(text, at + FIELD_PREFIX_BYTES)
      buffer[at] = TEXT_KIND
      buffer.writeUInt32LE(length, at + 1)
      at += FIELD_PREFIX_BYTES + length
    }
  }
  return at
}

/** The server stores headers unchecked, so they can be anything. */
export function readHeaders(buffer: Buffer, start: number, end: number): KeyAndHeaders {
  const entries: [string, string][] = []
  let name: string | undefined
  for (let at = start; at < end; ) {
    const textAt = at + FIELD_PREFIX_BYTES
    const length = textAt > end ? 0 : buffer.readUInt32LE(at + 1)
    if (length === 0 || length > LIMITS.nameBytes || textAt + length > end) return unreadableHeaders()
    const text = fieldText(buffer[at] as number, buffer, textAt, textAt + length)
    if (text === undefined) return unreadableHeaders()
    if (name !== undefined) entries.push([name, text])
    name = name === undefined ? text : undefined
    at = textAt + length
  }
  return name === undefined ? fromEntries(entries) : unreadableHeaders()
}

export function fieldText(kind: number, buffer: Buffer, start = 0, end = buffer.length): string | undefined {
  const scalar = SCALARS.get(kind)
  if (!scalar) return buffer.toString('utf8', start, end)
  const [size, read] = scalar
  return end - start === size ? String(read(buffer.subarray(start, end))) : undefined
}
