import { show } from '../../base/options.js'
import { BrokerError, isTransient } from '../../retry/failures.js'
import type { ReadRequest, StoredRecord } from '../contract.js'
import { MESSAGE_FRAMING_BYTES } from '../limits.js'
import { partitionNotFound, topicNotFound } from '../refusals.js'
import { hasCode, wasReplyTooLarge } from './failures.js'
import { endOf, type Poll } from './generations.js'
import type { Server } from './server.js'
import type { Topics } from './topics.js'
import { TopicWatch } from './watch.js'
import type { Polled, PollStart } from './wire.js'

// A reply is bounded by count alone, so these limit the harm when messages are larger than we reckoned.
const MAX_POLL_COUNT = 2048
const MAX_POLL_BYTES = 8 * 2 ** 20

// Short, since a wait that its caller gave up keeps its place on the server until it ends.
const LONGEST_SERVER_WAIT_MS = 5000

/** What earlier polls of a partition say about how many messages to ask for. */
interface Sizing {
  readonly payloadBytes: number
  /** Falls to 1 after a poll whose reply never came whole, and doubles with each that does. */
  readonly maxCount: number
}

const UNKNOWN: Sizing = { payloadBytes: 0, maxCount: MAX_POLL_COUNT }

/** The first records that fit, and at least one. */
function within(records: StoredRecord[], maxBytes: number): StoredRecord[] {
  let bytes = 0
  const firstOver = records.findIndex(({ payload }) => {
    bytes += payload.length
    return bytes > maxBytes
  })
  return firstOver < 0 ? records : records.slice(0, Math.max(firstOver, 1))
}

/** Reads the partitions of one topic. */
export class TopicPoller {
  readonly watch: TopicWatch
  readonly #server: Server
  readonly #topics: Topics
  readonly #name: string
  readonly #sizings = new Map<number, Sizing>()

  constructor(server: Server, topics: Topics, name: string) {
    this.#server = server
    this.#topics = topics
    this.#name = name
    const ends = server.generation.ends(server.topic(name))
    this.watch = new TopicWatch(server.runtime.clock, async () => {
      const found = await server.lanes.admin.call(ends)
      if (!found) throw topicNotFound(name)
      return found
    })
  }

  async read(request: ReadRequest, signal?: AbortSignal): Promise<StoredRecord[]> {
    const { partition, offset, waitMs } = request
    if (waitMs <= 0) return this.#fetch(request, 0, signal)
    if (this.#server.lanes.waitingReads.hasRoom) {
      return this.#fetch(request, Math.min(Math.ceil(waitMs), LONGEST_SERVER_WAIT_MS), signal)
    }
    const knownEnd = this.watch.knownEnd(partition)
    if (knownEnd !== offset) {
      const records = await this.#fetch(request, 0, signal)
      if (records.length > 0) return records
    }
    const latestEnd = this.watch.knownEnd(partition) ?? 0
    const grewMeanwhile = latestEnd !== knownEnd && latestEnd > offset
    const mayHaveMore = grewMeanwhile || (await this.watch.wait(partition, offset, waitMs, signal))
    return mayHaveMore ? this.#fetch(request, 0, signal) : []
  }

  async offsetForTime(partition: number, timestamp: number, signal?: AbortSignal): Promise<number> {
    // The end is taken first, so that a message that arrives meanwhile is not passed over.
    const stats = await this.#topics.partition(this.#name, partition, signal)
    const end = endOf(stats)
    if (end === 0) return 0
    const first = async (start: PollStart): Promise<StoredRecord | undefined> =>
      (await this.#poll({ partition, start, count: 1, waitMs: 0 }, signal)).records[0]
    const found = await first(timestamp === 0 ? { offset: 0 } : { timestamp })
    if (found) return found.offset
    // A read that fails inside the server comes back empty too. Believing it would skip the whole partition.
    const newest = await first({ offset: end - 1 })
    if (newest ? newest.timestamp < timestamp : stats.messagesCount === 0n) return end
    throw new BrokerError('unavailable', `Iggy could not read partition ${partition} of ${show(this.#name)}`)
  }

  async #fetch(
    request: ReadRequest,
    waitMs: number,
    signal: AbortSignal | undefined,
  ): Promise<StoredRecord[]> {
    const { partition, offset } = request
    // A poll that waits takes its place at once, and that server bounds a reply by bytes as well.
    const sizing =
      this.#sizings.get(partition) ?? (waitMs > 0 ? UNKNOWN : await this.#firstSizing(partition, signal))
    if (!sizing) return []
    const { payloadBytes, maxCount } = sizing
    const maxBytes = Math.min(request.maxBytes, MAX_POLL_BYTES)
    const fitting = Math.max(1, Math.ceil(maxBytes / Math.max(payloadBytes, 1)))
    const count = Math.min(request.maxCount, maxCount, fitting)
    let polled: Polled
    try {
      polled = await this.#poll({ partition, start: { offset }, count, waitMs }, signal)
    } catch (error) {
      // A reply that is too large may also have timed out, or have brought the server down.
      if (isTransient(error) && error.unconfirmed) this.#sizings.set(partition, { payloadBytes, maxCount: 1 })
      if (count === 1 || !wasReplyTooLarge(error)) throw error
      return this.#fetch(request, waitMs, signal)
    }
    const { records, lastOffset } = polled
    if (records.length === 0) return records
    let bytes = 0
    for (const { payload } of records) bytes += payload.length
    this.#sizings.set(partition, {
      payloadBytes: bytes / records.length,
      maxCount: Math.min(maxCount * 2, MAX_POLL_COUNT),
    })
    this.watch.heard(partition, lastOffset + 1)
    return bytes > request.maxBytes ? within(records, request.maxBytes) : records
  }

  /** Goes by the partition's average, so that the first poll is a full one. Undefined if it is empty. */
  async #firstSizing(partition: number, signal: AbortSignal | undefined): Promise<Sizing | undefined> {
    const stats = await this.#topics.partition(this.#name, partition, signal)
    if (endOf(stats) === 0) return undefined
    const storedBytes = Number(stats.sizeBytes) / Math.max(Number(stats.messagesCount), 1)
    return { payloadBytes: storedBytes - MESSAGE_FRAMING_BYTES, maxCount: MAX_POLL_COUNT }
  }

  async #poll(poll: Omit<Poll, 'topic'>, signal: AbortSignal | undefined): Promise<Polled> {
    const { lanes, generation } = this.#server
    const request = generation.poll({ topic: this.#server.topic(this.#name), ...poll })
    try {
      return await (poll.waitMs > 0 ? lanes.waitingReads : lanes.reads).call(request, signal, poll.waitMs)
    } catch (error) {
      if (hasCode(error, 'partitionMissing')) throw partitionNotFound(this.#name, poll.partition)
      throw hasCode(error, 'topicMissing') ? topicNotFound(this.#name) : error
    }
  }
}
