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
  readonly #unblocked = new Denque<StoredRecord>()
  #heldBytes = 0

  constructor(maxHeldBytes: number, finishedAhead: Set<number>) {
    this.#maxHeldBytes = maxHeldBytes
    this.#finishedAhead = finishedAhead
  }

  /** The next message that may start, drawing on the source as far as the bounds allow. */
  next(source: { take(): StoredRecord | undefined }): StoredRecord | undefined {
    const unblocked = this.#unblocked.shift()
    if (unblocked) {
      this.#heldBytes -= weightOf(unblocked)
      return unblocked
    }
    while (this.#offsets.length < WINDOW_MESSAGES && this.#heldBytes < this.#maxHeldBytes) {
      const record = source.take()
      if (!record) break
      this.#offsets.push(record.offset)
      const { key } = record
      if (key === undefined) return record
      if (!this.#busyKeys.has(key)) {
        this.#busyKeys.set(key, undefined)
        return record
      }
      const waiting = this.#busyKeys.get(key) ?? new Denque<StoredRecord>()
      this.#busyKeys.set(key, waiting)
      waiting.push(record)
      this.#heldBytes += weightOf(record)
    }
    return undefined
  }

  /** Returns the offset below which everything is now finished, if that has moved. */
  finish({ key, offset }: StoredRecord): number | undefined {
    if (key !== undefined) {
      const successor = this.#busyKeys.get(key)?.shift()
      if (successor) this.#unblocked.push(successor)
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
}
