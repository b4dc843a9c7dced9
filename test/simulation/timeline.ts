import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Clock } from '../../src/base/runtime.js'

/** Past this many events in one run, something is spinning. */
const MOST_EVENTS = 400_000

/** Virtual time. It runs one event, lets every promise that it woke run on, and goes to the next. */
export class Timeline {
  now = Date.UTC(2030, 0, 1)
  events = 0
  /** The latest first, and among equals the one set last. */
  #pending: { at: number; run: (() => void) | undefined }[] = []

  after(delayMs: number, run: () => void) {
    const event = { at: this.now + Math.max(0, Math.ceil(delayMs)), run }
    this.#pending.splice(this.#pending.findLastIndex(({ at }) => at > event.at) + 1, 0, event)
    return () => {
      event.run = undefined
    }
  }

  sleep(delayMs: number) {
    return new Promise<void>((resolve) => this.after(delayMs, resolve))
  }

  async runUntil(isOver: () => boolean) {
    await nextTurn()
    while (!isOver()) {
      const event = this.#pending.pop()
      if (!event) throw new Error('Everything is waiting, and no timer is set')
      if (!event.run) continue
      if (++this.events > MOST_EVENTS) throw new Error(`Still busy after ${MOST_EVENTS} events`)
      this.now = event.at
      event.run()
      await nextTurn()
    }
  }
}

/** One process's view of time. Its clock is skewed, a stall holds its events back, and a crash drops them. */
export class ProcessClock implements Clock {
  hasCrashed = false
  #stalledUntil = 0
  readonly #timeline: Timeline
  readonly #startedAt: number
  readonly #skewMs: number

  constructor(timeline: Timeline, skewMs: number) {
    this.#timeline = timeline
    this.#startedAt = timeline.now
    this.#skewMs = skewMs
  }

  now() {
    return this.#timeline.now + this.#skewMs
  }

  monotonic() {
    return this.#timeline.now - this.#startedAt
  }

  setTimer(delayMs: number, callback: () => void) {
    const fire = () => {
      const stalledMs = this.#stalledUntil - this.#timeline.now
      if (stalledMs > 0) cancel = this.#timeline.after(stalledMs, fire)
      else if (!this.hasCrashed) callback()
    }
    let cancel = this.#timeline.after(delayMs, fire)
    return () => cancel()
  }

  stall(ms: number) {
    this.#stalledUntil = Math.max(this.#stalledUntil, this.#timeline.now + ms)
  }
}
