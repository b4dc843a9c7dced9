import { isDeepStrictEqual } from 'node:util'
import { show } from '../../base/options.js'
import type { Runtime } from '../../base/runtime.js'
import { sleep } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
import type { Grant, GroupOffset } from '../contract.js'
import { emptyGroup, type GroupState, isIdle, rebalance } from '../groups/assignment.js'
import type { GroupStore, GroupView } from '../groups/membership.js'
import { groupNotIdle, partitionLost, topicNotFound } from '../refusals.js'
import type { Argument } from './connection.js'
import { COMMIT, LOAD, OFFSETS, SAVE } from './group-scripts.js'
import type { Keys, TopicKeys } from './keys.js'
import type { Script } from './lua.js'
import { seal, unseal } from './sealed.js'
import type { Servers } from './servers.js'
import type { Watches } from './watches.js'

const MOST_CONFLICTS = 50
const CONFLICT_BACKOFF_MS = 4

type Change = (state: GroupState, now: number) => GroupState

export interface GroupSettings {
  readonly servers: Servers
  readonly keys: Keys
  readonly watches: Watches
  readonly runtime: Runtime
}

/** One group's members and offsets in Redis. The rules run here, and the server takes the result if nobody came first. */
export class RedisGroupStore implements GroupStore {
  readonly group: string
  readonly #topic: string
  readonly #keys: TopicKeys
  readonly #settings: GroupSettings

  constructor(settings: GroupSettings, topic: string, group: string) {
    this.group = group
    this.#topic = topic
    this.#keys = settings.keys.of(topic)
    this.#settings = settings
  }

  async load(signal?: AbortSignal): Promise<GroupView & { stored: Buffer }> {
    const { watches } = this.#settings
    const watch = watches.of(this.#keys.groupChannel(this.group))
    const since = watch.pulse.version
    const [now, partitions, stored] = await this.#run<[number, number, Buffer]>(LOAD, [], signal)
    return {
      state: stored.length === 0 ? emptyGroup(partitions) : unseal(stored, `group ${show(this.group)}`),
      now,
      stored,
      changed: (timeoutMs, signal) => watches.wait(watch, since, timeoutMs, signal),
    }
  }

  update(change: Change, signal?: AbortSignal): Promise<GroupView> {
    return this.#swap(change, [], signal)
  }

  async commit(memberId: string, grant: Grant, offset: GroupOffset, signal?: AbortSignal): Promise<void> {
    const { next, finishedAhead } = offset
    const sealed = seal(finishedAhead?.length ? { next, finishedAhead } : { next })
    const isHeld = await this.#run(COMMIT, [memberId, grant.partition, grant.epoch, sealed], signal)
    if (!isHeld) throw partitionLost(this.group, grant.partition)
  }

  async offsets(signal?: AbortSignal): Promise<(GroupOffset | undefined)[]> {
    const stored = await this.#run<(Buffer | null)[]>(OFFSETS, [], signal)
    return stored.map((each) => (each ? unseal(each, `an offset of group ${show(this.group)}`) : undefined))
  }

  async reset(offsets: ReadonlyMap<number, number>, signal?: AbortSignal): Promise<void> {
    const dropExpired: Change = (state, now) => {
      if (!isIdle(state, now)) throw groupNotIdle(this.group)
      return rebalance(state, now)
    }
    const sealed = [...offsets].flatMap(([partition, next]) => [partition, seal({ next })])
    await this.#swap(dropExpired, sealed, signal)
  }

  async #swap(change: Change, offsets: Argument[], signal: AbortSignal | undefined): Promise<GroupView> {
    const { runtime } = this.#settings
    for (let conflicts = 0; conflicts < MOST_CONFLICTS; conflicts++) {
      const view = await this.load(signal)
      const state = change(view.state, view.now)
      // A mere heartbeat wakes nobody, or each would cost a load by every member.
      const isNews = !isDeepStrictEqual(state.partitions, view.state.partitions)
      const channel = isNews ? this.#keys.groupChannel(this.group) : ''
      const args = [state.partitions.length, view.stored, seal(state), channel, ...offsets]
      if (await this.#run(SAVE, args, signal)) return { ...view, state }
      await sleep(runtime.clock, runtime.random() * conflicts * CONFLICT_BACKOFF_MS, { signal, pacing: true })
    }
    throw new BrokerError('overloaded', `Too many members are changing group ${show(this.group)} at once`)
  }

  async #run<Reply>(script: Script, args: Argument[], signal: AbortSignal | undefined): Promise<Reply> {
    const keys = [this.#keys.topic, this.#keys.groups, this.#keys.offsets]
    const reply = await this.#settings.servers.run<Reply | null>(script, keys, [this.group, ...args], signal)
    if (reply === null) throw topicNotFound(this.#topic)
    return reply
  }
}
