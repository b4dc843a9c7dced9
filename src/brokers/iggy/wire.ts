import { NO_HEADERS, type OutgoingRecord, type StoredRecord } from '../contract.js'
import { MESSAGE_FRAMING_BYTES } from '../limits.js'
import { readHeaders, writeHeaders } from './headers.js'
import type { GroupAddress, TopicAddress } from './sdk.js'

// The bodies of the commands that we encode ourselves. All numbers are little-endian.

export const COMMANDS = { getClient: 21, poll: 100, send: 101, getTopic: 300, syncGroup: 606 } as const

/** Where each field of a batch's header lies. Its messages follow the header. */
const BATCH = { baseOffset: 8, serverTime: 16, originTime: 24, length: 32, checksum: 40, count: 48, end: 256 }

/** Where each field of a message's frame lies. It starts with a checksum; the payload and headers follow it. */
const MESSAGE = { id: 8, offsetDelta: 24, headersLength: 32, payloadLength: 36 }

/** Where the fields lie in each of the entries that end a topic's description. */
const PARTITION = { currentOffset: 16, messagesCount: 32, end: 40 }

const POLL_REPLY_PREFIX_BYTES = 16
const CHECKSUM_BYTES = 8

/** XXH3, 64 bits. */
export type Checksum = (bytes: Uint8Array) => bigint

export interface BatchOrigin {
  readonly nowMs: number
  /** Sixteen hex digits. With `batchNumber` and its place in the batch, it makes a message's id. */
  readonly writer: string
  readonly batchNumber: number
}

export type PollStart = { readonly offset: number } | { readonly timestamp: number }

export interface Polled {
  readonly records: StoredRecord[]
  /** The partition's newest offset. 0 also means that it is empty. */
  readonly lastOffset: number
}

function u32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4)
  bytes.writeUInt32LE(value)
  return bytes
}

function identifier(id: string | number): Buffer {
  const [kind, bytes] = typeof id === 'number' ? [1, u32(id)] : [2, Buffer.from(id)]
  return Buffer.concat([Buffer.of(kind, bytes.length), bytes])
}

function readU64(view: DataView, at: number): number {
  return view.getUint32(at, true) + view.getUint32(at + 4, true) * 2 ** 32
}

function viewOf(buffer: Buffer): DataView {
  return new DataView(buffer.buffer, buffer.byteOffset, buffer.length)
}

export function encodeSend(
  { streamId, topicId }: TopicAddress,
  partition: number,
  records: readonly OutgoingRecord[],
  origin: BatchOrigin,
  checksum: Checksum,
): Buffer {
  const toPartition = Buffer.of(2, 4, ...u32(partition))
  const target = Buffer.concat([identifier(streamId), identifier(topicId), toPartition, u32(records.length)])
  let batchBytes = BATCH.end
  for (const { size } of records) batchBytes += size
  const body = Buffer.alloc(4 + target.length + batchBytes)
  target.copy(body, body.writeUInt32LE(target.length))
  writeBatch(body.subarray(4 + target.length), records, origin, checksum)
  return body
}

function writeBatch(
  batch: Buffer,
  records: readonly OutgoingRecord[],
  origin: BatchOrigin,
  checksum: Checksum,
): void {
  const view = viewOf(batch)
  const { buffer: memory, byteOffset } = batch
  view.setBigUint64(BATCH.originTime, BigInt(origin.nowMs) * 1000n, true)
  view.setUint32(BATCH.length, batch.length, true)
  view.setUint32(BATCH.count, records.length, true)

  // The batch's checksum covers the fields before it, the count and each message's checksum.
  const summary = Buffer.allocUnsafe(BATCH.checksum + 4 + records.length * CHECKSUM_BYTES)
  const sumsAt = summary.writeUInt32LE(records.length, batch.copy(summary, 0, 0, BATCH.checksum))
  const sums = viewOf(summary.subarray(sumsAt))

  const writerHigh = Number.parseInt(origin.writer.slice(0, 8), 16)
  const writerLow = Number.parseInt(origin.writer.slice(8), 16)
  let at = BATCH.end
  for (let index = 0; index < records.length; index++) {
    const record = records[index] as OutgoingRecord
    const { payload } = record
    const payloadAt = at + MESSAGE_FRAMING_BYTES
    let headersAt = payloadAt + payload.length
    if (typeof payload === 'string') headersAt = payloadAt + batch.write(payload, payloadAt)
    else batch.set(payload, payloadAt)
    const end =
      record.key === undefined && !record.headers ? headersAt : writeHeaders(batch, headersAt, record)
    view.setUint32(at + MESSAGE.id, index, true)
    view.setUint32(at + MESSAGE.id + 4, origin.batchNumber, true)
    view.setUint32(at + MESSAGE.id + 8, writerLow, true)
    view.setUint32(at + MESSAGE.id + 12, writerHigh, true)
    view.setUint32(at + MESSAGE.offsetDelta, index, true)
    view.setUint32(at + MESSAGE.headersLength, end - headersAt, true)
    view.setUint32(at + MESSAGE.payloadLength, headersAt - payloadAt, true)
    const sum = checksum(new Uint8Array(memory, byteOffset + at + CHECKSUM_BYTES, end - at - CHECKSUM_BYTES))
    view.setBigUint64(at, sum, true)
    sums.setBigUint64(index * CHECKSUM_BYTES, sum, true)
    at = end
  }
  view.setBigUint64(BATCH.checksum, checksum(summary), true)
}

/** The base offset. A reply without one is a success too. */
export function decodeSendReply(reply: Buffer): number | undefined {
  // u32 count, then for each confirmation u32 stream, u32 topic, u32 partition, u64 base offset.
  return reply.length >= 24 ? readU64(viewOf(reply), 16) : undefined
}

/** Polls as a plain consumer and commits nothing, so that reading ahead holds back no handover. */
export function encodePoll(topic: TopicAddress, partition: number, start: PollStart, count: number): Buffer {
  const [strategy, value] =
    'offset' in start ? [1, BigInt(start.offset)] : [2, BigInt(start.timestamp) * 1000n]
  const range = Buffer.alloc(19)
  range[0] = 1
  range.writeUInt32LE(partition, 1)
  range[5] = strategy
  range.writeBigUInt64LE(value, 6)
  range.writeUInt32LE(count, 14)
  return Buffer.concat([
    Buffer.of(1),
    identifier(0),
    identifier(topic.streamId),
    identifier(topic.topicId),
    range,
  ])
}

/** Payloads share the reply's memory. */
export function decodePollReply(reply: Buffer): Polled {
  const view = viewOf(reply)
  const { buffer: memory, byteOffset } = reply
  const records: StoredRecord[] = []
  for (let at = POLL_REPLY_PREFIX_BYTES; at < reply.length; ) {
    const baseOffset = readU64(view, at + BATCH.baseOffset)
    const timestamp = Math.floor(readU64(view, at + BATCH.serverTime) / 1000)
    const batchEnd = at + readU64(view, at + BATCH.length)
    for (at += BATCH.end; at < batchEnd; ) {
      // A polled batch may be a slice of a stored one, so a message's place in it says nothing.
      const offset = baseOffset + view.getUint32(at + MESSAGE.offsetDelta, true)
      const payloadAt = at + MESSAGE_FRAMING_BYTES
      const headersAt = payloadAt + view.getUint32(at + MESSAGE.payloadLength, true)
      at = headersAt + view.getUint32(at + MESSAGE.headersLength, true)
      if (at > reply.length)
        throw new RangeError(`the message at offset ${offset} runs past the end of the reply`)
      const payload = new Uint8Array(memory, byteOffset + payloadAt, headersAt - payloadAt)
      if (at === headersAt) records.push({ offset, timestamp, key: undefined, headers: NO_HEADERS, payload })
      else {
        const { key, headers, defect } = readHeaders(reply, headersAt, at)
        const record = { offset, timestamp, key, headers, payload }
        records.push(defect ? { ...record, defect } : record)
      }
    }
  }
  return { records, lastOffset: readU64(view, 4) }
}

export function encodeGetTopic({ streamId, topicId }: TopicAddress): Buffer {
  return Buffer.concat([streamId, topicId].map(identifier))
}

/** The offset that a partition's next message will get. A current offset of 0 means one message, or none. */
export function endFrom(currentOffset: number, messagesCount: number): number {
  return currentOffset === 0 && messagesCount === 0 ? 0 : currentOffset + 1
}

/** Of a topic's description, only the ends of its partitions. Undefined if there is no such topic. */
export function decodeEnds(reply: Buffer): number[] | undefined {
  if (reply.length === 0) return undefined
  const view = viewOf(reply)
  const ends: number[] = []
  // u32 id, u64 time of creation, u32 partitions, and much more.
  for (
    let at = reply.length - view.getUint32(12, true) * PARTITION.end;
    at < reply.length;
    at += PARTITION.end
  ) {
    ends.push(
      endFrom(readU64(view, at + PARTITION.currentOffset), readU64(view, at + PARTITION.messagesCount)),
    )
  }
  return ends
}

export function encodeSyncGroup({ streamId, topicId, groupId }: GroupAddress): Buffer {
  return Buffer.concat([streamId, topicId, groupId].map(identifier))
}

/** The member's partitions, or undefined if the connection is no member. */
export function decodeAssignment(reply: Buffer): number[] | undefined {
  if (reply.length === 0) return undefined
  // u64 generation, u32 count, then the partitions.
  return Array.from({ length: reply.readUInt32LE(8) }, (_, index) => reply.readUInt32LE(12 + index * 4))
}

export const encodeGetClient: (clientId: number) => Buffer = u32

/** The groups that a client is in, each as the ids of its stream, its topic and itself. */
export function decodeClientGroups(reply: Buffer): number[][] {
  if (reply.length === 0) return []
  // u32 client, u32 user, u8 transport, u32 length, the address, u32 count, then the groups.
  const countAt = 13 + reply.readUInt32LE(9)
  return Array.from({ length: reply.readUInt32LE(countAt) }, (_, index) =>
    [4, 8, 12].map((field) => reply.readUInt32LE(countAt + index * 12 + field)),
  )
}
