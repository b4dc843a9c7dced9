import { Closed } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { abortable, ignore, throwIfCancelled, withAnySignal } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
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
import { groupNotIdle, topicNotFound } from '../refusals.js'
import { hasCode, wasApplied } from './failures.js'
import { Group, listGroups, MARKER_PREFIX } from './group.js'
import { Member } from './member.js'
import { dropIfHaunted } from './mending.js'
import { TopicPoller } from './poller.js'
import type { Server } from './server.js'
import type { Topics } from './topics.js'

/** A stream of an Apache Iggy server or cluster. */
export class IggyBroker implements Broker {
  readonly kind = 'iggy'
  readonly address: string
  readonly traits: BrokerTraits = {
    deduplicatesAppends: false,
    gracefulHandover: false,
    stickyAssignment: false,
    sessionTimeouts: false,
    promptRetention: false,
  }
  readonly #server: Server
  readonly #topics: Topics
  readonly #pollers = new Map<string, TopicPoller>()

  constructor(address: string, server: Server, topics: Topics) {
    this.address = address
    this.#server = server
    this.#topics = topics
  }

  ensureTopic(name: string, settings: TopicSettings, signal?: AbortSignal): Promise<TopicDescription> {
    return this.#topics.ensure(name, settings, signal)
  }

  describeTopic(name: string, signal?: AbortSignal): Promise<TopicDescription> {
    return this.#topics.describe(name, signal)
  }

  listTopics(signal?: AbortSignal): Promise<string[]> {
    return this.#topics.list(signal)
  }

  async deleteTopic(name: string, signal?: AbortSignal): Promise<void> {
    await this.#topics.delete(name, signal)
    this.#pollers.get(name)?.watch.fail(topicNotFound(name))
    this.#pollers.delete(name)
  }

  async append(request: AppendRequest, signal?: AbortSignal): Promise<number | undefined> {
    const { topic, partition, records, heavy } = request
    const { lanes, generation } = this.#server
    this.#topics.warnOnceIfWeak(topic)
    const send = generation.send(this.#server.topic(topic), partition, records)
    let baseOffset: number | undefined
    try {
      baseOffset = await (heavy ? lanes.heavy : lanes.writes).call(send, signal)
    } catch (error) {
      if (hasCode(error, 'unresolved', 'topicMissing', 'partitionMissing')) {
        const problem = `There is no topic ${show(topic)}, or it has no partition ${partition}`
        throw new BrokerError('not-found', problem, { cause: error })
      }
      if (!wasApplied(error)) throw error
    }
    const end = baseOffset === undefined ? undefined : baseOffset + records.length
    this.#pollers.get(topic)?.watch.heard(partition, end)
    return baseOffset
  }

  read(request: ReadRequest, signal?: AbortSignal): Promise<StoredRecord[]> {
    return this.#poller(request.topic).read(request, signal)
  }

  offsetForTime(topic: string, partition: number, timestamp: number, signal?: AbortSignal): Promise<number> {
    return this.#poller(topic).offsetForTime(partition, timestamp, signal)
  }

  trim(topic: string, partition: number, belowOffset: number, signal?: AbortSignal): Promise<void> {
    return this.#topics.trim(topic, partition, belowOffset, signal)
  }

  async listGroups(topic: string, signal?: AbortSignal): Promise<string[]> {
    const groups = await listGroups(this.#server, topic, signal)
    return groups.map(({ name }) => name).filter((name) => !name.startsWith(MARKER_PREFIX))
  }

  async groupOffsets(
    topic: string,
    group: string,
    signal?: AbortSignal,
  ): Promise<(GroupOffset | undefined)[]> {
    const { partitions } = await this.#topics.get(topic, signal)
    const offsets = await new Group(this.#server, topic, group).offsets(partitions.length, signal)
    return offsets.map((next) => (next === undefined ? undefined : { next }))
  }

  /** Only a partition's owner may store the group's offset, so we join as its one member for a moment. */
  async resetGroup(
    topic: string,
    name: string,
    next: ReadonlyMap<number, number>,
    signal?: AbortSignal,
  ): Promise<void> {
    const group = new Group(this.#server, topic, name)
    if (this.#server.generation.keepsDeadMembers) await dropIfHaunted(group, this.#topics, signal)
    if ((await group.view(signal)).group?.membersCount) throw groupNotIdle(name)
    const member = await Member.join(group, this.#topics, 0, signal)
    try {
      const grants = (await member.sync(signal)).filter(({ partition }) => next.has(partition))
      if (grants.length < next.size) throw groupNotIdle(name)
      for (const grant of grants)
        await member.commit(grant, { next: next.get(grant.partition) as number }, signal)
    } finally {
      await member.leave(signal).catch(ignore)
    }
  }

  join(topic: string, group: string, settings: MemberSettings, signal?: AbortSignal): Promise<Membership> {
    return Member.join(
      new Group(this.#server, topic, group),
      this.#topics,
      settings.sessionTimeoutMs / 4,
      signal,
    )
  }

  async ping(signal?: AbortSignal): Promise<undefined> {
    await this.#server.admin((iggy) => iggy.system.ping(), signal)
  }

  raw(code: number, body: Uint8Array, heavy: boolean, signal?: AbortSignal): Promise<Uint8Array> {
    const { lanes } = this.#server
    const bytes = Buffer.from(body.buffer, body.byteOffset, body.length)
    return (heavy ? lanes.heavy : lanes.raw).call(({ iggy }) => iggy.sendBinaryRequest(code, bytes), signal)
  }

  /** Each loan has its own connection, so a logout or a join on it touches nothing of ours. */
  async withSdk<T>(use: (sdk: unknown) => T | Promise<T>, signal?: AbortSignal): Promise<T> {
    const { dialer } = this.#server
    throwIfCancelled(signal)
    const dialling = dialer.dial()
    try {
      const { iggy } = await abortable(dialling, signal)
      return await withAnySignal([signal, dialer.closed], (either) =>
        abortable(Promise.resolve(use(iggy)), either),
      )
    } finally {
      dialling.then((connection) => connection.close(), ignore)
    }
  }

  async close(): Promise<void> {
    for (const { watch } of this.#pollers.values()) watch.fail(new Closed('client'))
    this.#pollers.clear()
    this.#server.close()
  }

  #poller(topic: string): TopicPoller {
    let poller = this.#pollers.get(topic)
    if (!poller) {
      poller = new TopicPoller(this.#server, this.#topics, topic)
      this.#pollers.set(topic, poller)
    }
    return poller
  }
}
