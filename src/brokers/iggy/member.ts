import { show } from '../../base/options.js'
import { ignore, onAbort, sleep, withAnySignal } from '../../base/waiting.js'
import { BrokerError, hasFailure } from '../../retry/failures.js'
import type { Grant, GroupOffset, Membership } from '../contract.js'
import { partitionLost } from '../refusals.js'
import type { Connection } from './connection.js'
import { hasCode, tolerate } from './failures.js'
import type { Group, GroupView } from './group.js'
import { Lane } from './lane.js'
import { cannotMend, dropIfHaunted, dropSaved, dropSpentMarkers } from './mending.js'
import { type GroupAddress, groupConsumer } from './sdk.js'
import type { Topics } from './topics.js'
import { COMMANDS, decodeAssignment, encodeSyncGroup } from './wire.js'

// The server pushes nothing, so a member asks: often just after a commit or a change, seldom when it is idle.
const SYNC_PAUSE_MS = { least: 100, most: 500 }

// Members mostly die with our own connection, and are found at the next join. This catches the rest.
const ROLL_CALL_INTERVAL_MS = 60_000

/** A place in one of Iggy's groups. It belongs to a connection, and ends with it. */
export class Member implements Membership {
  readonly #group: Group
  readonly #topics: Topics
  readonly #address: GroupAddress
  readonly #reportIntervalMs: number
  readonly #lane: Lane
  readonly #stopListening: () => void
  readonly #epochs = new Map<number, number>()
  #view: GroupView
  #lastEpoch = 0
  #reportAt = 0
  #activeAt = 0
  #rollCallAt: number
  #hasDialled = false

  private constructor(group: Group, topics: Topics, id: number, view: GroupView, reportIntervalMs: number) {
    const { server } = group
    this.#group = group
    this.#topics = topics
    this.#view = view
    this.#address = { ...group.topic, groupId: id }
    this.#reportIntervalMs = reportIntervalMs
    this.#rollCallAt = server.runtime.clock.monotonic() + ROLL_CALL_INTERVAL_MS
    this.#lane = new Lane(() => this.#dialOnce(), server.settings)
    this.#stopListening = onAbort(server.dialer.closed, () => this.#lane.close())
  }

  /** `reportIntervalMs` is how long `sync` waits for a change. */
  static async join(
    group: Group,
    topics: Topics,
    reportIntervalMs: number,
    signal?: AbortSignal,
  ): Promise<Member> {
    const { generation, runtime } = group.server
    // Before joining, so that none of us commits to a group whose offsets are being saved.
    if (generation.keepsDeadMembers && !(await dropIfHaunted(group, topics, signal))) {
      runtime.logger.error(cannotMend(group))
    }
    for (;;) {
      const view = await group.view(signal)
      if (!view.group) {
        await group.create(signal)
        continue
      }
      const member = new Member(group, topics, view.group.id, view, reportIntervalMs)
      try {
        await member.#lane.call(({ iggy }) => iggy.group.join(member.#address), signal)
        return member
      } catch (error) {
        member.#disconnect()
        if (!hasCode(error, 'groupMissing')) throw error
      }
    }
  }

  async sync(signal?: AbortSignal): Promise<readonly Grant[]> {
    const { clock } = this.#group.server.runtime
    for (;;) {
      if (this.#reportAt > 0) await this.#pause(signal)
      await this.#callRollIfDue(signal)
      const partitions = await this.#assignment(signal)
      const lost = [...this.#epochs.keys()].filter((partition) => !partitions.has(partition))
      for (const partition of lost) this.#epochs.delete(partition)
      const gained = [...partitions].filter((partition) => !this.#epochs.has(partition))
      if (gained.length > 0) await this.#takeOver(gained, signal)
      const hasChanged = lost.length + gained.length > 0
      if (hasChanged) this.#activeAt = clock.monotonic()
      if (hasChanged || clock.monotonic() >= this.#reportAt) {
        this.#reportAt = clock.monotonic() + this.#reportIntervalMs
        return Array.from(this.#epochs, ([partition, epoch]) => ({ partition, epoch, askedBack: false }))
      }
    }
  }

  async commit({ partition, epoch }: Grant, { next }: GroupOffset, signal?: AbortSignal): Promise<void> {
    const holds = (): boolean => this.#epochs.get(partition) === epoch
    if (!holds()) throw partitionLost(this.#group.name, partition)
    this.#activeAt = this.#group.server.runtime.clock.monotonic()
    const { atStart } = this.#view
    // The marker counts only while no offset is stored, so the fenced step that follows it is the one that decides.
    if (next === 0) {
      await this.#group.mark('start', partition, signal)
      atStart.add(partition)
    }
    try {
      await this.#store(partition, next, signal)
    } catch (error) {
      if (hasFailure(error, 'fenced') && holds()) this.#epochs.delete(partition)
      throw error
    }
    // A marker that stays behind is only untidy.
    if (next > 0 && atStart.delete(partition))
      await this.#group.unmark('start', partition, signal).catch(ignore)
  }

  /** Iggy moves a partition without asking, so there is never one to give back. */
  async release(): Promise<void> {}

  async leave(signal?: AbortSignal): Promise<void> {
    try {
      await this.#lane.call(({ iggy }) => iggy.group.leave(this.#address), signal)
    } catch (error) {
      if (!hasFailure(error, 'fenced') && !hasFailure(error, 'not-found')) throw error
    } finally {
      this.#disconnect()
    }
  }

  async #dialOnce(): Promise<Connection> {
    if (this.#hasDialled) throw this.#sessionEnded()
    this.#hasDialled = true
    return this.#group.server.dialer.dial()
  }

  #disconnect(): void {
    this.#epochs.clear()
    this.#stopListening()
    this.#lane.close(this.#sessionEnded())
  }

  #sessionEnded(): BrokerError {
    return new BrokerError('fenced', `This member's session in group ${show(this.#group.name)} has ended`)
  }

  #pause(signal: AbortSignal | undefined): Promise<void> {
    const { runtime, dialer } = this.#group.server
    const idleMs = runtime.clock.monotonic() - this.#activeAt
    const pauseMs = Math.min(Math.max(idleMs / 4, SYNC_PAUSE_MS.least), SYNC_PAUSE_MS.most)
    return withAnySignal([signal, dialer.closed], (either) =>
      sleep(runtime.clock, pauseMs, { signal: either }),
    )
  }

  async #assignment(signal: AbortSignal | undefined): Promise<Set<number>> {
    const body = encodeSyncGroup(this.#address)
    const partitions = await this.#lane
      .call(async (connection) => decodeAssignment(await connection.send(COMMANDS.syncGroup, body)), signal)
      .catch(tolerate('groupMissing', 'topicMissing'))
    if (!partitions) throw this.#sessionEnded()
    return new Set(partitions)
  }

  async #callRollIfDue(signal: AbortSignal | undefined): Promise<void> {
    const { generation, runtime } = this.#group.server
    if (!generation.keepsDeadMembers || runtime.clock.monotonic() < this.#rollCallAt) return
    this.#rollCallAt = runtime.clock.monotonic() + ROLL_CALL_INTERVAL_MS
    await dropIfHaunted(this.#group, this.#topics, signal)
  }

  /** Puts back the offsets that were saved when the group was made anew, which only a partition's owner can. */
  async #takeOver(gained: readonly number[], signal: AbortSignal | undefined): Promise<void> {
    const group = this.#group
    const { atStart, saved } = await group.view(signal)
    const view = {
      group: this.#view.group,
      atStart,
      saved: saved.filter((id) => id < Number(this.#address.groupId)),
    }
    this.#view = view
    if (view.saved.length > 0) {
      for (const partition of gained) {
        const next = await group.next(view, partition, signal)
        try {
          if (next !== undefined) await this.#store(partition, next, signal)
          await dropSaved(group, view, partition, signal)
        } catch (error) {
          // It has moved on already, and its next owner does this.
          if (!hasFailure(error, 'fenced')) throw error
        }
      }
      await dropSpentMarkers(group, view, signal)
    }
    for (const partition of gained) this.#epochs.set(partition, ++this.#lastEpoch)
  }

  async #store(partitionId: number, next: number, signal: AbortSignal | undefined): Promise<void> {
    const at = { ...this.#group.topic, partitionId, consumer: groupConsumer(this.#address.groupId) }
    try {
      await this.#lane.call(
        ({ iggy }) =>
          next === 0 ? iggy.offset.delete(at) : iggy.offset.store({ ...at, offset: BigInt(next - 1) }),
        signal,
      )
    } catch (error) {
      if (hasCode(error, 'unresolved', 'notOwner', 'groupMissing'))
        throw partitionLost(this.#group.name, partitionId)
      if (!hasCode(error, 'offsetMissing')) throw error
    }
  }
}
