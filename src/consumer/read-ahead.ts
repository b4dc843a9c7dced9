import Denque from 'denque'
import type { Runtime } from '../base/runtime.js'
import { Pulse, sharedController } from '../base/waiting.js'
import type { StoredRecord } from '../brokers/contract.js'
import { persist } from '../retry/with-retry.js'
import type { Cursor } from '../topic/cursor.js'

export const DEFAULT_READ_AHEAD_BYTES = 2 * 2 ** 20

// About what a record takes in memory besides its payload.
const RECORD_OVERHEAD_BYTES = 200
const READ_WAIT_MS = 15_000

export interface ReadAheadOptions {
  readonly maxBytes: number
  /** Reading ends here. Without it, the partition is followed through outages until `stop`. */
  readonly until?: number | undefined
  readonly onChange: () => void
  readonly onFailure: (error: unknown) => void
}

export function weightOf(record: StoredRecord): number {
  return record.payload.length + RECORD_OVERHEAD_BYTES
}

/** Keeps a bounded buffer of one partition's next messages. */
export class ReadAhead {
  /** When the buffer last stopped being empty, on the monotonic clock. */
  filledAt = 0
  isFinished = false
  readonly #records = new Denque<StoredRecord>()
  readonly #stopping = sharedController()
  readonly #room: Pulse
  readonly #maxBytes: number
  #bytes = 0
  #wantsRoom = false

  constructor(runtime: Runtime, cursor: Cursor, options: ReadAheadOptions) {
    this.#room = new Pulse(runtime.clock)
    this.#maxBytes = options.maxBytes
    this.#fill(runtime, cursor, options).catch((error: unknown) => {
      if (!this.#stopping.signal.aborted) options.onFailure(error)
    })
  }

  get length(): number {
    return this.#records.length
  }

  /** No more will be read until some is taken. */
  get isFull(): boolean {
    return this.#bytes > this.#maxBytes / 2
  }

  take(): StoredRecord | undefined {
    const record = this.#records.shift()
    if (record) this.#bytes -= weightOf(record)
    if (this.#wantsRoom && !this.isFull) {
      this.#wantsRoom = false
      this.#room.notify()
    }
    return record
  }

  stop(): void {
    this.#stopping.abort()
    this.#records.clear()
  }

  async #fill(runtime: Runtime, cursor: Cursor, { until, onChange }: ReadAheadOptions): Promise<void> {
    const { signal } = this.#stopping
    const end = until ?? Infinity
    while (cursor.position < end) {
      this.#wantsRoom = this.isFull
      if (this.#wantsRoom) await this.#room.wait({ signal })
      const maxBytes = Math.ceil((this.#maxBytes - this.#bytes) / 2)
      const limits = { maxBytes, maxCount: Math.ceil(maxBytes / RECORD_OVERHEAD_BYTES) }
      const records = await (until === undefined
        ? persist(runtime, () => cursor.read({ ...limits, waitMs: READ_WAIT_MS }, signal), { signal })
        : cursor.read({ ...limits, waitMs: 100 }, signal))
      if (signal.aborted) return
      if (this.#records.length === 0) this.filledAt = runtime.clock.monotonic()
      for (const record of records) {
        if (record.offset >= end) break
        this.#records.push(record)
        this.#bytes += weightOf(record)
      }
      if (records.length > 0) onChange()
    }
    this.isFinished = true
    onChange()
  }
}
