import { messageOf } from '../../base/errors.js'
import type { Runtime } from '../../base/runtime.js'
import { ignore } from '../../base/waiting.js'
import { isTransient } from '../../retry/failures.js'
import type { TopicDescription } from '../contract.js'
import type { Keys } from './keys.js'
import type { Servers } from './servers.js'
import { SWEEP } from './stream-scripts.js'

const SWEEP_INTERVAL_MS = { least: 100, most: 60_000 }

interface Swept {
  topic: TopicDescription
  dueAt: number
  cancelTimer(): void
}

/** Applies retention to the topics that this client has opened. Redis expires keys, not entries. */
export class Sweeper {
  readonly #servers: Servers
  readonly #keys: Keys
  readonly #runtime: Runtime
  readonly #topics = new Map<string, Swept>()
  #isClosed = false

  constructor(servers: Servers, keys: Keys, runtime: Runtime) {
    this.#servers = servers
    this.#keys = keys
    this.#runtime = runtime
  }

  /** A topic that is new to us is swept at once, so that even programs too short for a timer do their part. */
  async adopt(topic: TopicDescription): Promise<void> {
    if ((topic.retentionMs ?? topic.retentionBytes) === undefined) return
    const known = this.#topics.get(topic.name)
    if (known) known.topic = topic
    else await this.#sweep({ topic, dueAt: Infinity, cancelTimer: ignore })
  }

  /** Makes sure that a sweep starts within the delay. */
  schedule(name: string, delayMs: number = SWEEP_INTERVAL_MS.least): void {
    const swept = this.#topics.get(name)
    if (!swept || this.#isClosed) return
    const { clock } = this.#runtime
    const dueAt = clock.monotonic() + delayMs
    if (dueAt >= swept.dueAt) return
    swept.cancelTimer()
    swept.dueAt = dueAt
    swept.cancelTimer = clock.setTimer(delayMs, () => this.#sweep(swept), { background: true })
  }

  close(): void {
    this.#isClosed = true
    for (const swept of this.#topics.values()) swept.cancelTimer()
  }

  async #sweep(swept: Swept): Promise<void> {
    const { name, ends, retentionMs = Infinity } = swept.topic
    const { least, most } = SWEEP_INTERVAL_MS
    const keys = this.#keys.of(name)
    let delayMs = Math.min(Math.max(retentionMs / 10, least), most)
    this.#topics.set(name, swept)
    swept.dueAt = Infinity
    try {
      for (let next: number | null = 0; next !== null && next < ends.length; ) {
        next = await this.#servers.run<number | null>(
          SWEEP,
          [keys.topic, ...keys.streams(ends.length)],
          [next],
        )
        if (next === null) this.#topics.delete(name)
      }
    } catch (error) {
      // Whoever uses the topic reports an outage.
      if (!this.#isClosed && !isTransient(error)) {
        this.#runtime.logger.warn(`Retention failed and will be tried again: ${messageOf(error)}`, { error })
        delayMs = most
      }
    }
    this.schedule(name, delayMs)
  }
}
