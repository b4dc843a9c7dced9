import Denque from 'denque'
import type { StoredRecord } from '../brokers/contract.js'
import { weightOf } from './read-ahead.js'

/** How far past its oldest unfinished message a partition may get. */
export const WINDOW_MESSAGES = 10_000

/** One partition's messages from the oldest unfinished on. It decides what may start, and what may be committed. */
export class Window {
  readonly #maxHeldBytes: number
  readonly #finishedAhead: Set<number>
  readonly #offsets = new Denque<number>()
  /** For each key that is running, the messages waiting behind it. */
  readonly #busyKeys = new Map<string, Denque<StoredRecord> | undefined>()
  readonly #ready = new Denque<StoredRecord>()
  #heldBytes = 0

  constructor(maxHeldBytes: number, finishedAhead: Set<number>) {
    this.#maxHeldBytes = maxHeldBytes
    this.#finishedAhead = finishedAhead
  }

  /** Whether a message may start, drawing on the source as far as the bounds allow. */
  hasReady(source: { take(): StoredRecord | undefined }): boolean {
    while (this.#ready.isEmpty()) {
      if (this.#offsets.length >= WINDOW_MESSAGES || this.#heldBytes >= this.#maxHeldBytes) return false
      const record = source.take()
      if (!record) return false
      this.#offsets.push(record.offset)
      this.#heldBytes += weightOf(record)
      this.#queueFor(record.key).push(record)
    }
    return true
  }

  /** Only after `hasReady` has said yes. */
  start(): StoredRecord {
    const record = this.#ready.shift() as StoredRecord
    this.#heldBytes -= weightOf(record)
    return record
  }

  /** Returns the offset below which everything is now finished, if that has moved. */
  finish({ key, offset }: StoredRecord): number | undefined {
    if (key !== undefined) {
      const successor = this.#busyKeys.get(key)?.shift()
      if (successor) this.#ready.push(successor)
      else this.#busyKeys.delete(key)
    }
    if (offset !== this.#offsets.peekFront()) {
      this.#finishedAhead.add(offset)
      return undefined
    }
    let last = this.#offsets.shift() as number
    while (this.#finishedAhead.delete(this.#offsets.peekFront() ?? -1)) last = this.#offsets.shift() as number
    return last + 1
  }

  #queueFor(key: string | undefined): Denque<StoredRecord> {
    if (key === undefined) return this.#ready
    if (!this.#busyKeys.has(key)) {
      this.#busyKeys.set(key, undefined)
      return this.#ready
    }
    const waiting = this.#busyKeys.get(key) ?? new Denque<StoredRecord>()
    this.#busyKeys.set(key, waiting)
    return waiting
  }
}
