import { crc32 } from 'node:zlib'
import { UnreadableData } from '../base/errors.js'
import { type Headers, NO_HEADERS, type OutgoingRecord, type StoredRecord } from './contract.js'

// A run of messages stored as one value. Little-endian:
//   u32 CRC-32 of the rest, u8 version, u32 count, then for each message
//   u32 payload bytes, u8 key bytes, u16 header count, the key, each header as two u8-sized texts, the payload.
const VERSION = 1
const PREFIX_BYTES = 9
const MESSAGE_PREFIX_BYTES = 7

// A read loads whole batches, so they are kept small however large the request.
const BATCH_BYTES = 192 * 1024

export interface EncodedBatch {
  readonly count: number
  readonly bytes: Uint8Array
}

/** Packs the messages of one request into as few batches as their size allows. */
export function encodeBatches(records: readonly OutgoingRecord[]): EncodedBatch[] {
  const batches: EncodedBatch[] = []
  let start = 0
  let size = 0
  for (let index = 0; index < records.length; index++) {
    const record = records[index] as OutgoingRecord
    if (size > 0 && size + record.size > BATCH_BYTES) {
      batches.push(encodeBatch(records, start, index, size))
      start = index
      size = 0
    }
    size += record.size
  }
  if (size > 0) batches.push(encodeBatch(records, start, records.length, size))
  return batches
}

function encodeBatch(
  records: readonly OutgoingRecord[],
  start: number,
  end: number,
  size: number,
): EncodedBatch {
  // A record's size counts more framing than this format has, so it is room enough.
  const buffer = Buffer.allocUnsafe(PREFIX_BYTES + size)
  const view = new DataView(buffer.buffer, buffer.byteOffset, buffer.length)
  buffer[4] = VERSION
  buffer.writeUInt32LE(end - start, 5)
  let at = PREFIX_BYTES
  for (let index = start; index < end; index++) {
    at = writeRecord(buffer, view, at, records[index] as OutgoingRecord)
  }
  buffer.writeUInt32LE(crc32(buffer.subarray(4, at)), 0)
  return { count: end - start, bytes: buffer.subarray(0, at) }
}

function writeRecord(buffer: Buffer, view: DataView, start: number, record: OutgoingRecord): number {
  const { key, headers, payload } = record
  let at = start + MESSAGE_PREFIX_BYTES
  const keyBytes = key === undefined ? 0 : buffer.write(key, at)
  at += keyBytes
  let headerCount = 0
  if (headers) {
    for (const name of Object.keys(headers)) {
      at = writeText(buffer, writeText(buffer, at, name), headers[name] as string)
      headerCount++
    }
  }
  let payloadBytes = payload.length
  if (typeof payload === 'string') payloadBytes = buffer.write(payload, at)
  else buffer.set(payload, at)
  view.setUint32(start, payloadBytes, true)
  view.setUint8(start + 4, keyBytes)
  view.setUint16(start + 5, headerCount, true)
  return at + payloadBytes
}

function writeText(buffer: Buffer, at: number, text: string): number {
  const textBytes = buffer.write(text, at + 1)
  buffer[at] = textBytes
  return at + 1 + textBytes
}

/** Gathers the answer to one read from stored batches, within the read's limits. */
export class BatchReader {
  readonly records: StoredRecord[] = []
  readonly #from: number
  readonly #maxCount: number
  #bytesLeft: number

  constructor(request: { offset: number; maxCount: number; maxBytes: number }) {
    this.#from = request.offset
    this.#maxCount = request.maxCount
    this.#bytesLeft = request.maxBytes
  }

  /**
   * Takes what is wanted of a batch, and returns whether there is room for more. Payloads share its memory.
   * An unreadable batch fails only the read that starts in it, so that all before it can still be had.
   */
  add(bytes: Uint8Array, baseOffset: number, timestamp: number): boolean {
    const before = this.records.length
    try {
      return this.#take(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), baseOffset, timestamp)
    } catch (error) {
      this.records.length = before
      if (before === 0) throw error
      return false
    }
  }

  #take(buffer: Buffer, baseOffset: number, timestamp: number): boolean {
    const end = baseOffset + verifiedCount(buffer, baseOffset)
    const { buffer: memory, byteOffset, length } = buffer
    const view = new DataView(memory, byteOffset, length)
    const { records } = this
    let at = PREFIX_BYTES
    for (let offset = baseOffset; offset < end; offset++) {
      const keyAt = at + MESSAGE_PREFIX_BYTES
      if (keyAt > length) throw damaged(baseOffset, 'it ends early')
      const payloadBytes = view.getUint32(at, true)
      const keyBytes = view.getUint8(at + 4)
      const headerCount = view.getUint16(at + 5, true)
      let payloadAt = keyAt + keyBytes
      for (let text = 0; text < headerCount * 2; text++) payloadAt += 1 + (buffer[payloadAt] ?? 0)
      at = payloadAt + payloadBytes
      if (at > length) throw damaged(baseOffset, 'it ends early')
      if (offset < this.#from) continue
      this.#bytesLeft -= payloadBytes
      if (this.#bytesLeft < 0 && records.length > 0) return false
      records.push({
        offset,
        timestamp,
        key: keyBytes === 0 ? undefined : buffer.toString('utf8', keyAt, keyAt + keyBytes),
        headers: headerCount === 0 ? NO_HEADERS : readHeaders(buffer, keyAt + keyBytes, headerCount),
        payload: new Uint8Array(memory, byteOffset + payloadAt, payloadBytes),
      })
      if (records.length >= this.#maxCount) return false
    }
    if (at < length) throw damaged(baseOffset, 'it runs on after its last message')
    return this.#bytesLeft > 0
  }
}

function damaged(baseOffset: number, how: string): UnreadableData {
  return new UnreadableData('damaged', `The batch stored at offset ${baseOffset} is damaged: ${how}`)
}

function verifiedCount(buffer: Buffer, baseOffset: number): number {
  if (buffer.length < PREFIX_BYTES || buffer.readUInt32LE(0) !== crc32(buffer.subarray(4))) {
    throw damaged(baseOffset, 'bad checksum')
  }
  const version = buffer.readUInt8(4)
  if (version > VERSION) {
    throw new UnreadableData(
      'newer',
      `The batch at offset ${baseOffset} has a newer format. Upgrade Millrace`,
    )
  }
  if (version === 0) throw damaged(baseOffset, 'it has no version')
  return buffer.readUInt32LE(5)
}

function readHeaders(buffer: Buffer, start: number, count: number): Headers {
  let at = start
  const readText = (): string => {
    const textAt = at + 1
    at = textAt + (buffer[at] as number)
    return buffer.toString('utf8', textAt, at)
  }
  let headers: Record<string, string> = {}
  for (let left = count; left > 0; left--) {
    const name = readText()
    // Assigning to this one name would set the prototype instead.
    if (name === '__proto__') headers = { ...headers, [name]: readText() }
    else headers[name] = readText()
  }
  return headers
}
