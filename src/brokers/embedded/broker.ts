import type { Runtime } from '../../base/runtime.js'
import { encodeBatches } from '../batch-format.js'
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
import { appendBatches, offsetForTime, readBatches } from './batches.js'
import type { Connection } from './connection.js'
import { SqliteGroupStore } from './group-store.js'
import { Sweeper } from './sweeper.js'
import {
  createTopic,
  deleteTopic,
  describeTopic,
  findTopic,
  requirePartition,
  requireTopic,
} from './topics.js'

/** The log in one SQLite database, shared by any number of processes on one machine. */
export class EmbeddedBroker implements Broker {
  readonly kind = 'embedded'
  readonly address: string
  readonly traits: BrokerTraits = {
    deduplicatesAppends: false,
    gracefulHandover: true,
    stickyAssignment: true,
    sessionTimeouts: true,
    promptRetention: true,
  }
  readonly #connection: Connection
  readonly #runtime: Runtime
  readonly #sweeper: Sweeper

  constructor(connection: Connection, address: string, runtime: Runtime) {
    this.address = address
    this.#connection = connection
    this.#runtime = runtime
    this.#sweeper = new Sweeper(connection, runtime)
    this.#sweeper.schedule()
  }

  async ensureTopic(name: string, settings: TopicSettings, signal?: AbortSignal): Promise<TopicDescription> {
    const connection = this.#connection
    const existing = await connection.read(() => findTopic(connection, name), signal)
    if (existing?.retentionMs || existing?.retentionBytes) await this.#sweeper.catchUp()
    if (!existing) {
      await connection.write(
        () => findTopic(connection, name) ?? createTopic(connection, name, settings),
        signal,
      )
    }
    this.#sweeper.schedule()
    return this.describeTopic(name, signal)
  }

  describeTopic(name: string, signal?: AbortSignal): Promise<TopicDescription> {
    return this.#connection.read(() => describeTopic(this.#connection, name), signal)
  }

  listTopics(signal?: AbortSignal): Promise<string[]> {
    const connection = this.#connection
    return connection.read(() => connection.sql<string>('SELECT name FROM topics').pluck().all(), signal)
  }

  async deleteTopic(name: string, signal?: AbortSignal): Promise<void> {
    await this.#connection.write(() => deleteTopic(this.#connection, name), signal)
    this.#connection.changes.tellAll()
    await this.#sweeper.sweep()
  }

  async append({ topic, partition, records }: AppendRequest, signal?: AbortSignal): Promise<number> {
    const connection = this.#connection
    const batches = encodeBatches(records)
    const before = await connection.write(() => {
      const row = requirePartition(connection, topic, partition)
      appendBatches(connection, row, batches, this.#runtime.clock.now())
      return row
    }, signal)
    connection.changes.tell(`${partition}/${topic}`)
    if (before.hasRetention) this.#sweeper.schedule()
    return before.endOffset
  }

  async read(request: ReadRequest, signal?: AbortSignal): Promise<StoredRecord[]> {
    const { topic, partition, waitMs } = request
    const connection = this.#connection
    const look = (): StoredRecord[] => readBatches(connection, request)
    if (waitMs === 0) return connection.glance(look, signal)
    const { clock } = this.#runtime
    const deadline = clock.monotonic() + waitMs
    const pulse = connection.changes.of(`${partition}/${topic}`)
    for (;;) {
      const since = pulse.version
      const records = await connection.glance(look, signal)
      const timeoutMs = deadline - clock.monotonic()
      if (records.length > 0 || timeoutMs <= 0) return records
      await pulse.wait({ since, timeoutMs, signal })
    }
  }

  offsetForTime(topic: string, partition: number, timestamp: number, signal?: AbortSignal): Promise<number> {
    const connection = this.#connection
    const find = (): number =>
      offsetForTime(connection, requirePartition(connection, topic, partition), timestamp)
    return connection.read(find, signal)
  }

  async trim(topic: string, partition: number, belowOffset: number, signal?: AbortSignal): Promise<void> {
    const { id } = await this.#connection.read(
      () => requirePartition(this.#connection, topic, partition),
      signal,
    )
    await this.#sweeper.trim(id, belowOffset, signal)
  }

  listGroups(topic: string, signal?: AbortSignal): Promise<string[]> {
    const connection = this.#connection
    return connection.read(() => {
      const { id } = requireTopic(connection, topic)
      return connection.sql<string>('SELECT name FROM groups WHERE topic_id = ?').pluck().all(id)
    }, signal)
  }

  groupOffsets(topic: string, group: string, signal?: AbortSignal): Promise<(GroupOffset | undefined)[]> {
    return this.#groupStore(topic, group).offsets(signal)
  }

  resetGroup(
    topic: string,
    group: string,
    next: ReadonlyMap<number, number>,
    signal?: AbortSignal,
  ): Promise<void> {
    return this.#groupStore(topic, group).reset(next, signal)
  }

  join(topic: string, group: string, settings: MemberSettings, signal?: AbortSignal): Promise<Membership> {
    return joinStoredGroup(this.#groupStore(topic, group), this.#runtime.uniqueId(), settings, signal)
  }

  async ping(signal?: AbortSignal): Promise<number> {
    await this.#connection.read(() => findTopic(this.#connection, ''), signal)
    return this.#runtime.clock.now()
  }

  async close(): Promise<void> {
    this.#sweeper.close()
    this.#connection.close()
  }

  #groupStore(topic: string, group: string): SqliteGroupStore {
    return new SqliteGroupStore(this.#connection, this.#runtime.clock, topic, group)
  }
}
