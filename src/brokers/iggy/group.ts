import { createHash } from 'node:crypto'
import { topicNotFound } from '../refusals.js'
import { hasCode, tolerate } from './failures.js'
import { groupConsumer, plainConsumer, type SdkConsumer, type SdkGroup, type TopicAddress } from './sdk.js'
import type { Server } from './server.js'

/** What Iggy's offsets cannot say is kept as markers: groups that nobody joins, whose names start with this. */
export const MARKER_PREFIX = 'millrace.v1.'

/** A group and its markers, as one listing showed them. */
export interface GroupView {
  /** Undefined if it was never made, or is being made anew. */
  readonly group: SdkGroup | undefined
  /** Partitions that are read from offset 0 unless one is stored. Iggy stores the last offset handled, not the next. */
  readonly atStart: Set<number>
  /** The ids that the group had before it was made anew, and whose offsets are saved. The oldest comes first. */
  readonly saved: readonly number[]
}

export async function listGroups(server: Server, topic: string, signal?: AbortSignal): Promise<SdkGroup[]> {
  try {
    return await server.admin((iggy) => iggy.group.list(server.topic(topic)), signal)
  } catch (error) {
    throw hasCode(error, 'topicMissing') ? topicNotFound(topic) : error
  }
}

/** One of Iggy's own groups, and where its offsets are kept. */
export class Group {
  readonly server: Server
  readonly topic: TopicAddress
  readonly name: string
  readonly #markerPrefix: string

  constructor(server: Server, topic: string, name: string) {
    this.server = server
    this.topic = server.topic(topic)
    this.name = name
    // The group's own name may leave no room for more.
    this.#markerPrefix = `${MARKER_PREFIX}${createHash('sha256').update(name).digest('hex').slice(0, 16)}.`
  }

  async view(signal?: AbortSignal): Promise<GroupView> {
    const groups = await listGroups(this.server, this.topic.topicId, signal)
    const group = groups.find(({ name }) => name === this.name)
    const marked = (kind: string): number[] => {
      const prefix = `${this.#markerPrefix}${kind}.`
      return groups.flatMap(({ name }) => (name.startsWith(prefix) ? Number(name.slice(prefix.length)) : []))
    }
    const saved = marked('saved').filter((id) => id !== group?.id)
    return { group, atStart: new Set(marked('start')), saved: saved.sort((a, b) => a - b) }
  }

  create(signal?: AbortSignal): Promise<void> {
    return this.#create(this.name, signal)
  }

  async delete(id: number | string, signal?: AbortSignal): Promise<void> {
    await this.server
      .admin((iggy) => iggy.group.delete({ ...this.topic, groupId: id }), signal)
      .catch(tolerate('groupMissing'))
  }

  mark(kind: 'start' | 'saved', which: number, signal?: AbortSignal): Promise<void> {
    return this.#create(`${this.#markerPrefix}${kind}.${which}`, signal)
  }

  unmark(kind: 'start' | 'saved', which: number, signal?: AbortSignal): Promise<void> {
    return this.delete(`${this.#markerPrefix}${kind}.${which}`, signal)
  }

  /** The plain consumer that holds the offsets which the group had under an id. */
  savedAs(id: number): SdkConsumer {
    return plainConsumer(`${this.#markerPrefix}saved.${id}`)
  }

  /** Where the group reads next in each partition. */
  async offsets(partitions: number, signal?: AbortSignal): Promise<(number | undefined)[]> {
    for (let view = await this.view(signal); ; ) {
      const offsets: (number | undefined)[] = []
      for (let partition = 0; partition < partitions; partition++) {
        offsets.push(await this.next(view, partition, signal))
      }
      // A group that was deleted meanwhile answers as if it had no offsets.
      const latest = await this.view(signal)
      if (latest.group?.id === view.group?.id) {
        return offsets.map((next, partition) => next ?? (latest.atStart.has(partition) ? 0 : undefined))
      }
      view = latest
    }
  }

  /** The group's own offset, else the newest one saved. */
  async next(
    { group, saved }: GroupView,
    partition: number,
    signal?: AbortSignal,
  ): Promise<number | undefined> {
    // They are read in the order that a restore moves them, so that one on its way is not missed.
    const holders = [...saved.map((id) => this.savedAs(id)), ...(group ? [groupConsumer(group.id)] : [])]
    let next: number | undefined
    for (const consumer of holders) next = (await this.storedBy(consumer, partition, signal)) ?? next
    return next
  }

  async storedBy(
    consumer: SdkConsumer,
    partitionId: number,
    signal?: AbortSignal,
  ): Promise<number | undefined> {
    const stored = await this.server.admin(
      (iggy) => iggy.offset.get({ ...this.topic, consumer, partitionId }),
      signal,
    )
    return stored ? Number(stored.storedOffset) + 1 : undefined
  }

  async #create(name: string, signal: AbortSignal | undefined): Promise<void> {
    await this.server
      .admin((iggy) => iggy.group.create({ ...this.topic, name }), signal)
      .catch(tolerate('nameTaken'))
  }
}
