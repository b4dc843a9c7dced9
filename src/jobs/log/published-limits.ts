import PQueue from 'p-queue'
import { ignore } from '../../base/waiting.js'
import type { TopicLog } from '../../topic/log.js'
import { toRecord } from '../../topic/records.js'
import { sealJson, unsealJson } from '../format/envelope.js'
import { type Landmark, landmarkOf } from '../format/message.js'
import type { EnqueueLimits } from '../format/settings.js'
import type { JobState } from '../state/state.js'
import { readAfter, readHeld } from './reading.js'
import type { Replica } from './replica.js'

/** How soon another client's `configure` binds this one. */
export const FRESH_MS = 250
const MEND_EVERY_MS = 10_000
/** More rounds than these mean that others are publishing too, and the last of them will check. */
const MOST_ROUNDS = 4

interface Entry {
  readonly queue: string
  /** The highest counts, since entries may arrive in another order than they were made. */
  readonly revision: number
  /** Absent for a queue whose settings the job log has lost. */
  readonly limits: EnqueueLimits | undefined
}

/**
 * Each configured queue's enqueue limits, copied to a small topic of their own, so that a client that only
 * enqueues never has to read the job log.
 */
export class PublishedLimits {
  readonly #log: TopicLog
  readonly #replica: Replica
  readonly #publishing = new PQueue({ concurrency: 1 })
  #entries = new Map<string, Entry>()
  #last: Landmark | undefined
  #readAt = -Infinity
  #mendedAt: number
  #reading: Promise<void> | undefined

  constructor(log: TopicLog, replica: Replica) {
    this.#log = log
    this.#replica = replica
    this.#mendedAt = log.runtime.clock.monotonic()
  }

  get isFresh(): boolean {
    return !this.#reading && this.#log.runtime.clock.monotonic() - this.#readAt < FRESH_MS
  }

  get isMendingDue(): boolean {
    return this.#log.runtime.clock.monotonic() - this.#mendedAt >= MEND_EVERY_MS
  }

  /** Undefined for a queue that was never configured. */
  of(queue: string): EnqueueLimits | undefined {
    return this.#entries.get(queue)?.limits
  }

  refresh(): Promise<void> {
    this.#reading ??= this.#read().finally(() => {
      this.#reading = undefined
    })
    return this.#reading
  }

  /** Writes only if something that a client checks has changed. */
  publish({ name }: { readonly name: string }): Promise<void> {
    return this.#publishing.add(() => this.#copy(() => [name]))
  }

  /** A copy is stale if its `configure` died halfway, or if either topic lost its tail. */
  mend(): Promise<void> {
    this.#mendedAt = this.#log.runtime.clock.monotonic()
    const everyQueue = ({ queues }: JobState): string[] => [
      ...new Set([...queues.keys(), ...this.#entries.keys()]),
    ]
    return this.#publishing.add(() => this.#copy(everyQueue))
  }

  // It looks again after writing: the settings may have changed meanwhile, by someone who saw nothing to publish.
  async #copy(queuesIn: (state: JobState) => string[]): Promise<void> {
    for (let round = 0; round < MOST_ROUNDS; round++) {
      await this.#reading?.catch(ignore)
      await this.refresh()
      const state = await this.#replica.catchUp()
      const records = queuesIn(state).flatMap((queue) => {
        const [limits, old] = [limitsOf(state, queue), this.#entries.get(queue)]
        if (JSON.stringify(limits) === JSON.stringify(old?.limits)) return []
        const entry: Entry = { queue, revision: Math.max(state.now, (old?.revision ?? 0) + 1), limits }
        return toRecord(sealJson('limits', entry))
      })
      if (records.length === 0) return
      for (const record of records) await this.#log.append(0, [record], { repeatable: 'freely' })
    }
  }

  async #read(): Promise<void> {
    this.#readAt = this.#log.runtime.clock.monotonic()
    const end = await this.#log.end(0)
    let [entries, last] = [this.#entries, this.#last]
    for (let position = last ? last.offset + 1 : 0; last || end > 0; ) {
      const records = await (last ? readAfter(this.#log, last, position < end) : readHeld(this.#log, 0))
      if (!records) {
        // The topic has lost its tail. What was read before is served until all is read again.
        entries = new Map()
        last = undefined
        continue
      }
      for (const record of records) {
        const entry = unsealJson<Entry>('limits', record.payload)
        if (entry && entry.revision >= (entries.get(entry.queue)?.revision ?? 0))
          entries.set(entry.queue, entry)
        last = landmarkOf(record)
        position = record.offset + 1
      }
      if (records.length === 0 || position >= end) break
    }
    this.#entries = entries
    this.#last = last
  }
}

function limitsOf({ queues }: JobState, name: string): EnqueueLimits | undefined {
  const queue = queues.get(name)
  if (!queue?.isConfigured) return undefined
  const { maxDepth, horizonMs, maxPayloadBytes, allowedTypes, allowedEncodings } = queue.settings
  return { maxDepth, horizonMs, maxPayloadBytes, allowedTypes, allowedEncodings }
}
