import { messageOf } from '../../base/errors.js'
import type { Runtime } from '../../base/runtime.js'
import type { OutgoingRecord, StoredRecord } from '../contract.js'
import { loadDriver } from '../driver.js'
import type { Connection } from './connection.js'
import { fieldText, fromEntries, headerEntries, TEXT_KIND, unreadableHeaders } from './headers.js'
import {
  plainConsumer,
  type Sdk,
  type SdkHeader,
  type SdkMessage,
  type SdkPartition,
  type SdkTopic,
  type TopicAddress,
} from './sdk.js'
import {
  type Checksum,
  COMMANDS,
  decodeEnds,
  decodePollReply,
  decodeSendReply,
  encodeGetTopic,
  encodePoll,
  encodeSend,
  endFrom,
  type Polled,
  type PollStart,
} from './wire.js'

export interface Poll {
  readonly topic: TopicAddress
  readonly partition: number
  readonly start: PollStart
  readonly count: number
  readonly waitMs: number
}

type Request<T> = (connection: Connection) => Promise<T>

/** All that differs between the generations of Iggy. A server talks only to the SDK of its own. */
export interface Generation {
  /** How many polls the server will hold for one connection until they have data. */
  readonly waitingPolls: number
  /** Whether the server keeps connections from before a restart as members of their groups. */
  readonly keepsDeadMembers: boolean
  /** What makes a new topic durable. */
  readonly durableOptions: object
  /** Encodes at once, so that one request is made ready while the one before it is out. */
  send(
    topic: TopicAddress,
    partition: number,
    records: readonly OutgoingRecord[],
  ): Request<number | undefined>
  poll(poll: Poll): Request<Polled>
  /** Asked many times a second while readers wait. Undefined if there is no such topic. */
  ends(topic: TopicAddress): Request<number[] | undefined>
}

const PERSISTED = { durability: 'persisted', consumerOffsetDurability: 'persisted' }

/** Whether the topic has a write on disk before it acknowledges it. */
export function isDurable(topic: SdkTopic): boolean {
  const options = { ...topic.derivedOptions, ...topic.options }
  const syncsEveryWrite = options.enforce_fsync === true && options.messages_required_to_save === 1
  return syncsEveryWrite || options.durability === 'persisted'
}

export function endOf({ currentOffset, messagesCount }: SdkPartition): number {
  return endFrom(Number(currentOffset), Number(messagesCount))
}

export async function generationOf(sdk: Sdk, runtime: Runtime): Promise<Generation> {
  if (sdk.CommitPolicy) return server010(sdk)
  const { xxh3 } = await loadDriver<{ xxh3: { xxh64: Checksum } }>('@node-rs/xxhash')
  return server09(xxh3.xxh64, runtime)
}

/** With SDK 0.10, whose encoding of single messages is slow. It only carries our batches. */
function server09(checksum: Checksum, runtime: Runtime): Generation {
  const writer = runtime.uniqueId()
  let batchNumber = 0
  return {
    waitingPolls: 0,
    keepsDeadMembers: true,
    // The release replaced the options of its previews. Each SDK passes on only those that it knows.
    durableOptions: { ...PERSISTED, enforceFsync: true, messagesRequiredToSave: 1 },
    send(topic, partition, records) {
      const origin = { nowMs: runtime.clock.now(), writer, batchNumber: batchNumber++ }
      const body = encodeSend(topic, partition, records, origin, checksum)
      return async (connection) => decodeSendReply(await connection.send(COMMANDS.send, body))
    },
    poll({ topic, partition, start, count }) {
      const body = encodePoll(topic, partition, start, count)
      return async (connection) => decodePollReply(await connection.send(COMMANDS.poll, body))
    },
    ends(topic) {
      const body = encodeGetTopic(topic)
      return async (connection) => decodeEnds(await connection.send(COMMANDS.getTopic, body))
    },
  }
}

/** With SDK 0.11, whose typed calls route each request to the partition's primary. */
function server010({ Partitioning, PollingStrategy }: Sdk): Generation {
  const poll: Generation['poll'] = (request) => async (connection) => {
    const { topic, partition, start, count, waitMs } = request
    const strategy =
      'offset' in start
        ? PollingStrategy.Offset(BigInt(start.offset))
        : PollingStrategy.Timestamp(BigInt(start.timestamp) * 1000n)
    const from = { ...topic, consumer: plainConsumer(0), partitionId: partition, strategy }
    try {
      const reply = await connection.iggy.message.poll({ ...from, options: { count, maxWait: waitMs } })
      return { records: reply.messages.map(fromSdkMessage), lastOffset: Number(reply.currentOffset) }
    } catch (error) {
      if (!/invalid header/i.test(messageOf(error)) || !('offset' in start)) throw error
      // One message's bad headers fail the whole poll, so close in on it. The SDK keeps its payload from us.
      if (count > 1) return poll({ ...request, count: count >> 1 })(connection)
      const record = {
        offset: start.offset,
        timestamp: 0,
        payload: new Uint8Array(),
        ...unreadableHeaders(error),
      }
      return { records: [record], lastOffset: start.offset }
    }
  }
  return {
    waitingPolls: 64,
    keepsDeadMembers: false,
    durableOptions: PERSISTED,
    send(topic, partition, records) {
      const request = {
        ...topic,
        partition: Partitioning.PartitionId(partition),
        messages: records.map(toSdkMessage),
      }
      return async ({ iggy }) => {
        const [confirmation] = (await iggy.message.send(request)).confirmations
        return confirmation && Number(confirmation.baseOffset)
      }
    },
    poll,
    ends:
      (topic) =>
      async ({ iggy }) =>
        (await iggy.topic.get(topic))?.partitions.map(endOf),
  }
}

function toSdkMessage(record: OutgoingRecord): { payload: Buffer; headers: SdkHeader[] } {
  const headers = headerEntries(record).map(([name, value]) => ({
    key: { kind: TEXT_KIND, value: name },
    value: { kind: TEXT_KIND, value },
  }))
  return { payload: Buffer.from(record.payload), headers }
}

function fromSdkMessage({ headers: { offset, timestamp }, payload, userHeaders }: SdkMessage): StoredRecord {
  const text = ({ kind, value }: SdkHeader['key']): string =>
    String(Buffer.isBuffer(value) ? fieldText(kind, value) : value)
  return {
    offset: Number(offset),
    timestamp: timestamp.getTime(),
    ...fromEntries(userHeaders.map(({ key, value }) => [text(key), text(value)])),
    payload: new Uint8Array(payload.buffer, payload.byteOffset, payload.length),
  }
}
