import type { Runtime } from '../../base/runtime.js'
import { ignore, Pulse } from '../../base/waiting.js'
import type { RetryPolicy } from '../../retry/policy.js'

/** One growing, jittered wait for all the requests that an outage has stopped. */
export class SharedBackoff {
  readonly #runtime: Runtime
  readonly #policy: RetryPolicy
  readonly #roundEnded: Pulse
  #failedRounds = 0
  #waiting = 0
  #cancelRound = ignore

  constructor(runtime: Runtime, policy: RetryPolicy) {
    this.#runtime = runtime
    this.#policy = policy
    this.#roundEnded = new Pulse(runtime.clock)
  }

  async wait(signal: AbortSignal): Promise<void> {
    if (this.#waiting++ === 0) {
      const delayMs = this.#policy.backoffMs(++this.#failedRounds, this.#runtime.random())
      const end = (): void => this.#roundEnded.notify()
      this.#cancelRound = this.#runtime.clock.setTimer(delayMs, end, { pacing: true })
    }
    try {
      await this.#roundEnded.wait({ signal })
    } finally {
      if (--this.#waiting === 0) this.#cancelRound()
    }
  }

  reset(): void {
    this.#failedRounds = 0
  }
}
