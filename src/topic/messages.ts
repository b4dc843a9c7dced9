import { MillraceError, messageOf } from '../base/errors.js'
import { show } from '../base/options.js'
import { ignore } from '../base/waiting.js'
import type { Headers, OutgoingRecord, StoredRecord } from '../brokers/contract.js'
import { activeTraceContext, type TraceContext } from '../telemetry/trace-context.js'
import type { Codec } from './codecs.js'
import type { TopicLog } from './log.js'
import { InvalidMessage, toRecord } from './records.js'

export interface OutgoingMessage<Value> {
  readonly value: Value
  /** Messages with one key go to one partition, and stay in order. */
  readonly key?: string | undefined
  readonly headers?: Headers | undefined
  /** Overrides the key's choice. */
  readonly partition?: number | undefined
}

export interface Message<Value> {
  readonly value: Value
  readonly key: string | undefined
  readonly headers: Headers
  readonly partition: number
  readonly offset: number
  /** When the broker stored it, in milliseconds since the epoch. */
  readonly timestamp: number
}

/** A stored message that the codec could not read. */
export interface UndecodableMessage extends Omit<Message<never>, 'value'> {
  readonly bytes: Uint8Array
  readonly error: unknown
}

export type Decoded<Value> = Message<Value> | UndecodableMessage

/** Reading stopped at a message that could not be decoded or handled. It is not committed. */
export class MessageFailed extends MillraceError {
  readonly topic: string
  readonly partition: number
  readonly offset: number
  readonly bytes: Uint8Array

  constructor(topic: string, { partition, offset, bytes, error }: UndecodableMessage) {
    const where = `offset ${offset} of partition ${partition} of ${show(topic)}`
    super('MESSAGE_FAILED', `Stopped at ${where}: ${messageOf(error)}`, { cause: error })
    this.topic = topic
    this.partition = partition
    this.offset = offset
    this.bytes = bytes
  }
}

export function asList<Value>(
  messages: OutgoingMessage<Value> | readonly OutgoingMessage<Value>[],
): readonly OutgoingMessage<Value>[] {
  return Array.isArray(messages) ? messages.slice() : [messages as OutgoingMessage<Value>]
}

/** Encodes and checks every message, or throws for the first that is invalid. Async only if the codec is. */
export function encodeAll<Value>(
  log: TopicLog,
  codec: Codec<Value, unknown>,
  messages: readonly OutgoingMessage<Value>[],
): OutgoingRecord[] | Promise<OutgoingRecord[]> {
  const records: (OutgoingRecord | Promise<OutgoingRecord>)[] = []
  const traceContext = activeTraceContext()
  let isAsync = false
  for (let index = 0; index < messages.length; index++) {
    const message = messages[index] as OutgoingMessage<Value>
    const record = encodeOne(log, codec, traceContext ? withTrace(message, traceContext) : message, index)
    if (record instanceof Promise) {
      isAsync = true
      // A later message may throw before anyone waits for this one.
      record.catch(ignore)
    }
    records.push(record)
  }
  return isAsync ? Promise.all(records) : (records as OutgoingRecord[])
}

/** Leaves alone a message that has its own context, and one that is about to be refused. */
function withTrace<Value>(
  message: OutgoingMessage<Value>,
  traceContext: TraceContext,
): OutgoingMessage<Value> {
  if (typeof message !== 'object' || message === null || !('value' in message)) return message
  const { value, key, partition, headers = {} } = message
  if (Object.prototype.toString.call(headers) !== '[object Object]' || 'traceparent' in headers)
    return message
  return { value, key, partition, headers: { ...headers, ...traceContext } as Headers }
}

function encodeOne<Value>(
  log: TopicLog,
  codec: Codec<Value, unknown>,
  message: OutgoingMessage<Value>,
  index: number,
): OutgoingRecord | Promise<OutgoingRecord> {
  if (typeof message !== 'object' || message === null || !('value' in message)) {
    throw new InvalidMessage(index, 'it must be an object with a value, as in { value, key }')
  }
  let payload: ReturnType<typeof codec.encode>
  try {
    if (message.partition !== undefined) log.checkPartition(message.partition)
    payload = codec.encode(message.value)
  } catch (cause) {
    refuse(index, cause)
  }
  if (!(payload instanceof Promise)) return withPayload(message, payload, index)
  return payload.then(
    (encoded) => withPayload(message, encoded, index),
    (cause) => refuse(index, cause),
  )
}

function refuse(index: number, cause: unknown): never {
  throw new InvalidMessage(index, messageOf(cause), { cause })
}

function withPayload(
  message: OutgoingMessage<unknown>,
  payload: Uint8Array | string,
  index: number,
): OutgoingRecord {
  if (typeof payload !== 'string' && !(payload instanceof Uint8Array)) {
    throw new InvalidMessage(index, `its codec must return bytes or a string, not ${show(payload)}`)
  }
  return toRecord(payload, message.key, message.headers, index)
}

export function isUndecodable(decoded: Decoded<unknown>): decoded is UndecodableMessage {
  return 'error' in decoded
}

/** Never throws or rejects: a failure comes back as an undecodable message. */
export function decodeOne<Value>(
  codec: Codec<never, Value>,
  partition: number,
  record: StoredRecord,
): Decoded<Value> | Promise<Decoded<Value>> {
  if (record.defect) return undecodable(partition, record, record.defect)
  try {
    const value = codec.decode(record.payload)
    if (!(value instanceof Promise)) return withValue(partition, record, value)
    return value.then(
      (resolved) => withValue(partition, record, resolved),
      (error) => undecodable(partition, record, error),
    )
  } catch (error) {
    return undecodable(partition, record, error)
  }
}

function withValue<Value>(partition: number, record: StoredRecord, value: Value): Message<Value> {
  const { key, headers, offset, timestamp } = record
  return { value, key, headers, partition, offset, timestamp }
}

export function undecodable(partition: number, record: StoredRecord, error: unknown): UndecodableMessage {
  const { key, headers, offset, timestamp, payload } = record
  return { bytes: payload, error, key, headers, partition, offset, timestamp }
}
