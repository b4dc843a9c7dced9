import type { Clock } from '../../base/runtime.js'

/** Estimates the broker's time, which alone decides when something is due. Ours may be off by any amount. */
export class BrokerClock {
  readonly #clock: Clock
  #skewMs = 0

  constructor(clock: Clock) {
    this.#clock = clock
  }

  now(): number {
    return this.#clock.now() + this.#skewMs
  }

  /** Learns from a timestamp that the broker gave between `since` on our clock and now. */
  observe(timestamp: number, since = -Infinity): void {
    const least = timestamp - this.#clock.now()
    this.#skewMs = Math.min(Math.max(this.#skewMs, least), timestamp - since)
  }
}
