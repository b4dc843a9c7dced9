import { Cancelled } from '../../base/errors.js'
import type { Clock } from '../../base/runtime.js'
import { onAbort } from '../../base/waiting.js'

const SLOWEST_LOOK_MS = 80

interface Waiter {
  readonly offset: number
  end(mayHaveMore: boolean, error?: unknown): void
}

/**
 * Waits for messages on a server that cannot. One request gives the ends of all of a topic's partitions, so
 * all its readers share one loop: quick while the topic is active, and slower the longer it has been idle.
 */
export class TopicWatch {
  readonly #clock: Clock
  readonly #fetchEnds: () => Promise<readonly number[]>
  readonly #waiters = new Map<number, Set<Waiter>>()
  /** The most that we have heard of from any source. */
  readonly #ends: number[] = []
  #lastLook: readonly number[] = []
  #lookedAt = -Infinity
  #activeAt: number
  #nextLook: { at: number; cancel(): void } | undefined
  #isLooking = false

  constructor(clock: Clock, fetchEnds: () => Promise<readonly number[]>) {
    this.#clock = clock
    this.#fetchEnds = fetchEnds
    this.#activeAt = clock.monotonic()
  }

  knownEnd(partition: number): number | undefined {
    return this.#ends[partition]
  }

  /** Takes news of a partition's end from an append or a poll. Without an end, all its readers look for themselves. */
  heard(partition: number, end: number | undefined): void {
    if (end === undefined || end > (this.#ends[partition] ?? -1)) this.#activeAt = this.#clock.monotonic()
    if (end !== undefined) this.#ends[partition] = Math.max(this.#ends[partition] ?? 0, end)
    this.#wake(partition, end ?? Infinity)
    this.#schedule()
  }

  /**
   * Waits until the partition is next found to reach past the offset, or to have shrunk. Resolves with false if
   * the time ran out and a look during it found nothing.
   */
  wait(partition: number, offset: number, timeoutMs: number, signal?: AbortSignal): Promise<boolean> {
    if (signal?.aborted) return Promise.reject(new Cancelled(signal))
    return new Promise((resolve, reject) => {
      const waiters = this.#waiters.get(partition) ?? new Set()
      const waiter: Waiter = {
        offset,
        end: (mayHaveMore, error) => {
          cancelTimer()
          stopListening()
          waiters.delete(waiter)
          if (waiters.size === 0) this.#waiters.delete(partition)
          if (this.#waiters.size === 0) this.#schedule()
          if (error) reject(error)
          else resolve(mayHaveMore)
        },
      }
      const lookBefore = this.#lastLook
      const cancelTimer = this.#clock.setTimer(timeoutMs, () => waiter.end(this.#lastLook === lookBefore))
      const stopListening = onAbort(signal, (fired) => waiter.end(false, new Cancelled(fired)))
      this.#waiters.set(partition, waiters.add(waiter))
      this.#schedule()
    })
  }

  fail(error: unknown): void {
    for (const waiters of this.#waiters.values()) for (const waiter of waiters) waiter.end(false, error)
  }

  #wake(partition: number, end: number): void {
    const waiters = this.#waiters.get(partition)
    if (waiters) for (const waiter of waiters) if (waiter.offset < end) waiter.end(true)
  }

  #schedule(): void {
    if (this.#isLooking) return
    const now = this.#clock.monotonic()
    // A look costs more the more partitions it covers.
    const pauseMs = Math.max((now - this.#activeAt) / 4, this.#lastLook.length / 10, 1)
    const at = Math.max(this.#lookedAt, this.#activeAt) + Math.min(pauseMs, SLOWEST_LOOK_MS)
    const isWanted = this.#waiters.size > 0
    if (isWanted && this.#nextLook && this.#nextLook.at <= at) return
    this.#nextLook?.cancel()
    this.#nextLook = isWanted
      ? { at, cancel: this.#clock.setTimer(at - now, () => void this.#look()) }
      : undefined
  }

  async #look(): Promise<void> {
    this.#nextLook = undefined
    this.#isLooking = true
    try {
      const ends = await this.#fetchEnds()
      for (let partition = 0; partition < ends.length; partition++) {
        const end = ends[partition] as number
        // The server lost its tail, or the topic was made anew.
        const hasShrunk = end < (this.#lastLook[partition] ?? 0)
        if (hasShrunk) this.#ends[partition] = end
        if (end !== this.#lastLook[partition]) this.heard(partition, end)
        this.#wake(partition, hasShrunk ? Infinity : end)
      }
      this.#lastLook = ends
    } catch (error) {
      this.fail(error)
    }
    this.#lookedAt = this.#clock.monotonic()
    this.#isLooking = false
    this.#schedule()
  }
}
