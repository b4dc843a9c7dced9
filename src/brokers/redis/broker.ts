import type { Runtime } from '../../base/runtime.js'
import { abortable } from '../../base/waiting.js'
import type {
  AppendRequest,
  Broker,
  BrokerTraits,
  GroupOffset,
  MemberSettings,
  Membership,
  ReadRequest,
  StoredRecord,
  TopicDescription,
  TopicSettings,
} from '../contract.js'
import { joinStoredGroup } from '../groups/membership.js'
import { Appender } from './appender.js'
import { type GroupSettings, RedisGroupStore } from './group-store.js'
import type { Keys } from './keys.js'
import { ensureLayout } from './layout.js'
import { script } from './lua.js'
import { Reader } from './reader.js'
import type { Servers } from './servers.js'
import { OFFSET_FOR_TIME, TRIM } from './stream-scripts.js'
import { Sweeper } from './sweeper.js'
import { Topics } from './topics.js'
import type { RedisUrl } from './url.js'
import { Watches } from './watches.js'

const NOW = script('reads', 'return now()')

/** The log in Redis or Valkey: a stream for each partition, changed only by scripts. */
export class RedisBroker implements Broker {
  readonly kind = 'redis'
  readonly address: string
  readonly traits: BrokerTraits = {
    deduplicatesAppends: true,
    gracefulHandover: true,
    stickyAssignment: true,
    sessionTimeouts: true,
    promptRetention: true,
  }
  readonly pipelinesReads: boolean
  readonly #servers: Servers
  readonly #keys: Keys
  readonly #topics: Topics
  readonly #reader: Reader
  readonly #appender: Appender
  readonly #sweeper: Sweeper
  readonly #groups: GroupSettings

  constructor(servers: Servers, keys: Keys, url: RedisUrl, runtime: Runtime) {
    const watches = new Watches(servers, runtime)
    const topics = new Topics(servers, keys)
    this.address = url.shown
    // Appends that wait for replicas have a connection of their own.
    this.pipelinesReads = url.replicas === 0
    this.#servers = servers
    this.#keys = keys
    this.#topics = topics
    this.#reader = new Reader({ keys, topics, watches, clock: runtime.clock })
    this.#appender = new Appender({
      servers,
      keys,
      topics,
      watches,
      reader: this.#reader,
      replicas: url.replicas,
    })
    this.#sweeper = new Sweeper(servers, keys, runtime)
    this.#groups = { servers, keys, watches, runtime }
  }

  async ensureTopic(name: string, settings: TopicSettings, signal?: AbortSignal): Promise<TopicDescription> {
    if (!(await this.#topics.find(name, signal))) {
      // The server may have come back empty since we connected.
      await ensureLayout(this.#servers, this.#keys, signal)
      await this.#topics.create(name, settings, signal)
    }
    return this.describeTopic(name, signal)
  }

  async describeTopic(name: string, signal?: AbortSignal): Promise<TopicDescription> {
    const topic = await this.#topics.require(name, signal)
    await abortable(this.#sweeper.adopt(topic), signal)
    return topic
  }

  listTopics(signal?: AbortSignal): Promise<string[]> {
    return this.#topics.list(signal)
  }

  async deleteTopic(name: string, signal?: AbortSignal): Promise<void> {
    await this.#topics.delete(name, signal)
    this.#appender.receipts.forgetTopic(name)
  }

  async append(request: AppendRequest, signal?: AbortSignal): Promise<number> {
    const baseOffset = await this.#appender.append(request, signal)
    this.#sweeper.schedule(request.topic)
    return baseOffset
  }

  read(request: ReadRequest, signal?: AbortSignal): Promise<StoredRecord[]> {
    if (request.waitMs === 0) this.#appender.sendGathered(request)
    return this.#reader.read(request, signal)
  }

  offsetForTime(topic: string, partition: number, timestamp: number, signal?: AbortSignal): Promise<number> {
    return this.#topics.onPartition(OFFSET_FOR_TIME, { topic, partition }, [timestamp], signal)
  }

  async trim(topic: string, partition: number, belowOffset: number, signal?: AbortSignal): Promise<void> {
    await this.#topics.onPartition(
      TRIM,
      { topic, partition },
      [Math.min(belowOffset, Number.MAX_SAFE_INTEGER)],
      signal,
    )
  }

  async listGroups(topic: string, signal?: AbortSignal): Promise<string[]> {
    await this.#topics.require(topic, signal)
    return (await this.#servers.send<Buffer[]>('hkeys', this.#keys.of(topic).groups, [], signal)).map(String)
  }

  groupOffsets(topic: string, group: string, signal?: AbortSignal): Promise<(GroupOffset | undefined)[]> {
    return new RedisGroupStore(this.#groups, topic, group).offsets(signal)
  }

  resetGroup(
    topic: string,
    group: string,
    next: ReadonlyMap<number, number>,
    signal?: AbortSignal,
  ): Promise<void> {
    return new RedisGroupStore(this.#groups, topic, group).reset(next, signal)
  }

  join(topic: string, group: string, settings: MemberSettings, signal?: AbortSignal): Promise<Membership> {
    const store = new RedisGroupStore(this.#groups, topic, group)
    return joinStoredGroup(store, this.#groups.runtime.uniqueId(), settings, signal)
  }

  ping(signal?: AbortSignal): Promise<number> {
    return this.#servers.run(NOW, [this.#keys.layout], [], signal)
  }

  async close(): Promise<void> {
    this.#sweeper.close()
    this.#groups.watches.close()
    this.#servers.close()
  }
}
