import { show } from '../../base/options.js'
import { abortable, throwIfCancelled } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
import type { TopicDescription, TopicSettings } from '../contract.js'
import { partitionNotFound, topicNotFound } from '../refusals.js'
import { hasCode, tolerate } from './failures.js'
import { endOf, isDurable } from './generations.js'
import { plainConsumer, type SdkPartition, type SdkTopic } from './sdk.js'
import type { Server } from './server.js'

const MIB = 2 ** 20
const UNLIMITED = 2n ** 64n - 1n
const NO_COMPRESSION = 1
// The most that the SDK takes. The next trim gets any that are left.
const SEGMENTS_PER_TRIM = 1000

/** The plain consumer whose offset says how far a partition may be trimmed. */
const TRIM_MARK = plainConsumer('millrace.v1.trim')

/** Iggy frees whole segments only, of 1 MiB to 1 GiB. Undefined leaves the size to the server. */
function segmentMib({ trimmed, retentionBytes, retentionMs, partitions }: TopicSettings): number | undefined {
  if (trimmed) return 1
  const largest = retentionMs === undefined ? 1024 : 16
  if (retentionBytes === undefined) return retentionMs === undefined ? undefined : largest
  return Math.max(1, Math.min(Math.floor(retentionBytes / partitions / 8 / MIB), largest))
}

function retentionOptions(settings: TopicSettings): object {
  const { retentionMs, retentionBytes } = settings
  const mib = segmentMib(settings)
  return {
    segmentSize: mib && BigInt(mib * MIB),
    messageExpiry: retentionMs && BigInt(retentionMs) * 1000n,
    // The server refuses a limit below one segment.
    maxTopicSize: retentionBytes && BigInt(Math.max(retentionBytes, MIB)),
  }
}

function describe(topic: SdkTopic): TopicDescription {
  const limit = (value: bigint, unit: bigint): number | undefined =>
    value === 0n || value === UNLIMITED ? undefined : Number(value / unit)
  return {
    name: topic.name,
    ends: topic.partitions.map(endOf),
    retentionMs: limit(topic.messageExpiry, 1000n),
    retentionBytes: limit(topic.maxTopicSize, 1n),
    sizeBytes: Number(topic.sizeBytes),
  }
}

/** Makes, describes, trims and deletes the topics of the stream. */
export class Topics {
  readonly #server: Server
  /** Topics that are less durable than this client was asked to be, and whether it has said so. */
  readonly #weak = new Map<string, boolean>()
  /** The readers of a topic's partitions all ask at once. They share a request until it leaves, so none gets old news. */
  readonly #unsentLookups = new Map<string, Promise<SdkTopic | null>>()

  constructor(server: Server) {
    this.#server = server
  }

  async ensureStream(signal?: AbortSignal): Promise<void> {
    const { stream, settings } = this.#server
    // A user with rights to some topics only may not look at the stream. Those topics will tell if it is missing.
    const found = await this.#server
      .admin((iggy) => iggy.stream.get({ streamId: stream }), signal)
      .catch(tolerate('forbidden'))
    if (found !== null) return
    if (!settings.create) throw new BrokerError('not-found', `There is no stream ${show(stream)}`)
    await this.#server
      .admin((iggy) => iggy.stream.create({ name: stream }), signal)
      .catch(tolerate('nameTaken'))
  }

  async ensure(name: string, settings: TopicSettings, signal?: AbortSignal): Promise<TopicDescription> {
    const server = this.#server
    const existing = await this.#find(name, signal)
    if (existing) return this.#opened(existing)
    const request = {
      streamId: server.stream,
      name,
      partitionCount: settings.partitions,
      compressionAlgorithm: NO_COMPRESSION,
      ...retentionOptions(settings),
      ...(server.settings.durability === 'durable' ? server.generation.durableOptions : {}),
    }
    await server.admin((iggy) => iggy.topic.create(request), signal).catch(tolerate('nameTaken'))
    return this.describe(name, signal)
  }

  async describe(name: string, signal?: AbortSignal): Promise<TopicDescription> {
    return this.#opened(await this.get(name, signal))
  }

  async get(name: string, signal?: AbortSignal): Promise<SdkTopic> {
    const topic = await this.#find(name, signal)
    if (!topic) throw topicNotFound(name)
    return topic
  }

  async partition(name: string, partition: number, signal?: AbortSignal): Promise<SdkPartition> {
    const found = (await this.get(name, signal)).partitions[partition]
    if (!found) throw partitionNotFound(name, partition)
    return found
  }

  async list(signal?: AbortSignal): Promise<string[]> {
    const topics = await this.#server.admin(
      (iggy) => iggy.topic.list({ streamId: this.#server.stream }),
      signal,
    )
    return topics.map((topic) => topic.name)
  }

  async delete(name: string, signal?: AbortSignal): Promise<void> {
    const request = { ...this.#server.topic(name), partitionsCount: 0 }
    try {
      await this.#server.admin((iggy) => iggy.topic.delete(request), signal)
    } catch (error) {
      throw hasCode(error, 'topicMissing') ? topicNotFound(name) : error
    }
    this.#weak.delete(name)
  }

  /**
   * Iggy deletes no segment above a stored offset, so ours marks the limit. It has to stay: the order to delete
   * stands, and would take every sealed segment if the mark went.
   */
  async trim(name: string, partition: number, belowOffset: number, signal?: AbortSignal): Promise<void> {
    const server = this.#server
    const last = Math.min(belowOffset, endOf(await this.partition(name, partition, signal))) - 1
    // A partition whose only message has gone would look as if it never had one.
    if (last < 1) return
    const at = { ...server.topic(name), partitionId: partition }
    await server.admin(
      (iggy) => iggy.offset.store({ ...at, consumer: TRIM_MARK, offset: BigInt(last) }),
      signal,
    )
    await server.admin((iggy) => iggy.segment.delete({ ...at, segmentsCount: SEGMENTS_PER_TRIM }), signal)
  }

  warnOnceIfWeak(name: string): void {
    if (this.#weak.get(name) !== false) return
    this.#weak.set(name, true)
    this.#server.runtime.logger.warn(
      `Topic ${show(name)} was not made durable. Iggy acknowledges its messages before they are on disk, so a ` +
        'crash of the server can lose them and give their offsets to others. Let Millrace make the topic, or ' +
        "connect with durability: 'relaxed' to accept this",
    )
  }

  #find(name: string, signal: AbortSignal | undefined): Promise<SdkTopic | null> {
    throwIfCancelled(signal)
    let lookup = this.#unsentLookups.get(name)
    if (!lookup) {
      const forget = (): void => {
        if (this.#unsentLookups.get(name) === lookup) this.#unsentLookups.delete(name)
      }
      // A tick later, so that it is on the list before it can leave.
      lookup = Promise.resolve().then(() =>
        this.#server.admin((iggy) => {
          forget()
          return iggy.topic.get(this.#server.topic(name))
        }),
      )
      this.#unsentLookups.set(name, lookup)
      lookup.catch(forget)
    }
    return abortable(lookup, signal)
  }

  #opened(topic: SdkTopic): TopicDescription {
    if (this.#server.settings.durability === 'relaxed' || isDurable(topic)) this.#weak.delete(topic.name)
    else if (!this.#weak.has(topic.name)) this.#weak.set(topic.name, false)
    return describe(topic)
  }
}
