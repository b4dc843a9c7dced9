import type { Runtime } from '../base/runtime.js'
import { ignore } from '../base/waiting.js'
import type { GroupOffset } from '../brokers/contract.js'
import { persist } from '../retry/with-retry.js'

const DEFAULT_INTERVAL_MS = 250

export interface CommitTarget {
  /** Undefined for the default, which only gathers load, so that a test clock may skip it. */
  readonly intervalMs: number | undefined
  /** Fires when the partition is no longer ours. */
  readonly signal: AbortSignal
  store(offset: GroupOffset): Promise<void>
  onFailure(error: unknown): void
}

/** Stores one partition's offset: one request at a time, and always the latest value. */
export class Committer {
  /** What the group should read next, once there is something to say. */
  next: number | undefined
  readonly #runtime: Runtime
  readonly #target: CommitTarget
  #stored: number | undefined
  #lastWrite: Promise<void> = Promise.resolve()
  #cancelTimer: (() => void) | undefined

  constructor(runtime: Runtime, target: CommitTarget) {
    this.#runtime = runtime
    this.#target = target
  }

  /** Stores the offset within the interval, through any outage. */
  soon(next: number): void {
    this.next = next
    this.#cancelTimer ??= this.#startTimer()
  }

  /** Stores the offset now, under the client's retry policy. */
  now(next: number): Promise<void> {
    this.next = next
    return this.#inTurn(() => this.#write())
  }

  /** Stores the last word on the partition, through any outage. */
  flush(finishedAhead: readonly number[] = []): Promise<void> {
    const { signal } = this.#target
    return this.#inTurn(() => persist(this.#runtime, () => this.#write(finishedAhead), { signal }))
  }

  stop(): void {
    this.#cancelTimer?.()
    this.#cancelTimer = ignore
  }

  #startTimer(): () => void {
    const commit = (): void => {
      this.flush().then(() => {
        if (this.#cancelTimer === ignore) return
        this.#cancelTimer = this.next === this.#stored ? undefined : this.#startTimer()
      }, this.#target.onFailure)
    }
    const { intervalMs } = this.#target
    return this.#runtime.clock.setTimer(intervalMs ?? DEFAULT_INTERVAL_MS, commit, {
      pacing: intervalMs === undefined,
    })
  }

  #inTurn(write: () => Promise<void>): Promise<void> {
    this.#lastWrite = this.#lastWrite.then(write, write)
    return this.#lastWrite
  }

  async #write(finishedAhead: readonly number[] = []): Promise<void> {
    const { next } = this
    if (next === undefined || (next === this.#stored && finishedAhead.length === 0)) return
    // Unknown until it is answered: a write that fails may have been applied.
    this.#stored = undefined
    await this.#target.store({ next, finishedAhead })
    this.#stored = next
  }
}
