import type { Clock } from '../../base/runtime.js'
import type { Grant, GroupOffset } from '../contract.js'
import { emptyGroup, type GroupState, holds, isIdle, rebalance } from '../groups/assignment.js'
import type { GroupStore, GroupView } from '../groups/membership.js'
import { groupNotIdle, partitionLost } from '../refusals.js'
import type { Connection } from './connection.js'
import { requireTopic, type TopicRow } from './topics.js'

/** One group's members and offsets in the database. */
export class SqliteGroupStore implements GroupStore {
  readonly group: string
  readonly #topic: string
  readonly #connection: Connection
  readonly #clock: Clock

  constructor(connection: Connection, clock: Clock, topic: string, group: string) {
    this.group = group
    this.#topic = topic
    this.#connection = connection
    this.#clock = clock
  }

  load(signal?: AbortSignal): Promise<GroupView> {
    return this.#connection.read(() => this.#view(this.#stored().state), signal)
  }

  async update(
    change: (state: GroupState, now: number) => GroupState,
    signal?: AbortSignal,
  ): Promise<GroupView> {
    const view = await this.#connection.write(() => {
      const { topic, state } = this.#stored()
      return this.#view(this.#save(topic, change(state, this.#clock.now())))
    }, signal)
    this.#connection.changes.tell(this.#subject)
    return view
  }

  commit(memberId: string, grant: Grant, offset: GroupOffset, signal?: AbortSignal): Promise<void> {
    return this.#connection.write(() => {
      const { topic, state } = this.#stored()
      if (!holds(state, memberId, grant)) throw partitionLost(this.group, grant.partition)
      this.#saveOffset(topic, grant.partition, offset)
    }, signal)
  }

  offsets(signal?: AbortSignal): Promise<(GroupOffset | undefined)[]> {
    return this.#connection.read(() => {
      const topic = requireTopic(this.#connection, this.#topic)
      const offsets = Array<GroupOffset | undefined>(topic.partitions).fill(undefined)
      const rows = this.#connection
        .sql<{ partition: number; next: number; ahead: string | null }>(
          'SELECT partition, next, finished_ahead AS ahead FROM offsets WHERE topic_id = ? AND group_name = ?',
        )
        .all(topic.id, this.group)
      for (const { partition, next, ahead } of rows) {
        offsets[partition] = ahead ? { next, finishedAhead: JSON.parse(ahead) } : { next }
      }
      return offsets
    }, signal)
  }

  reset(offsets: ReadonlyMap<number, number>, signal?: AbortSignal): Promise<void> {
    return this.#connection.write(() => {
      const { topic, state } = this.#stored()
      const now = this.#clock.now()
      if (!isIdle(state, now)) throw groupNotIdle(this.group)
      // Dropping the expired members fences one that wakes up later.
      this.#save(topic, rebalance(state, now))
      for (const [partition, next] of offsets) this.#saveOffset(topic, partition, { next })
    }, signal)
  }

  get #subject(): string {
    return JSON.stringify([this.#topic, this.group])
  }

  #stored(): { topic: TopicRow; state: GroupState } {
    const topic = requireTopic(this.#connection, this.#topic)
    const row = this.#connection
      .sql<{ state: string }>('SELECT state FROM groups WHERE topic_id = ? AND name = ?')
      .get(topic.id, this.group)
    return { topic, state: row ? JSON.parse(row.state) : emptyGroup(topic.partitions) }
  }

  #view(state: GroupState): GroupView {
    const pulse = this.#connection.changes.of(this.#subject)
    const since = pulse.version
    return {
      state,
      now: this.#clock.now(),
      changed: (timeoutMs, signal) => pulse.wait({ since, timeoutMs, signal }),
    }
  }

  #save(topic: TopicRow, state: GroupState): GroupState {
    this.#connection
      .sql('INSERT OR REPLACE INTO groups VALUES (?, ?, ?)')
      .run(topic.id, this.group, JSON.stringify(state))
    return state
  }

  #saveOffset(topic: TopicRow, partition: number, { next, finishedAhead }: GroupOffset): void {
    this.#connection
      .sql('INSERT OR REPLACE INTO offsets VALUES (?, ?, ?, ?, ?)')
      .run(
        topic.id,
        this.group,
        partition,
        next,
        finishedAhead?.length ? JSON.stringify(finishedAhead) : null,
      )
  }
}
