import { ignore, sharedController, sleep } from '../../base/waiting.js'
import { persist } from '../../retry/with-retry.js'
import type { TopicLog } from '../../topic/log.js'
import type { Replica } from './replica.js'

/** Also how soon an idle replica notices that the log has lost its tail. */
const WAIT_MS = 5000
const REST_MS = 1
const MOST_RESTS = 50

/** Keeps the replica up to date, through any outage, for as long as someone is waiting on it. */
export class Follower {
  /** Appends whose writer will read the log itself. */
  ownReads = 0
  readonly #log: TopicLog
  readonly #replica: Replica
  readonly #watchers = new Set<{ onFatal(error: unknown): void }>()
  #running: AbortController | undefined

  constructor(log: TopicLog, replica: Replica) {
    this.#log = log
    this.#replica = replica
  }

  get isFollowing(): boolean {
    return this.#running !== undefined
  }

  /** Follows until the returned function is called, or an error that will not pass ends it for everyone. */
  follow(onFatal: (error: unknown) => void): () => void {
    const watcher = { onFatal }
    this.#watchers.add(watcher)
    this.#running ??= this.#start()
    return () => {
      if (this.#watchers.delete(watcher) && this.#watchers.size === 0) this.#stop()
    }
  }

  #start(): AbortController {
    const controller = sharedController()
    this.#run(controller.signal).catch((error: unknown) => {
      if (controller.signal.aborted) return
      const watchers = [...this.#watchers]
      this.#watchers.clear()
      this.#stop()
      for (const { onFatal } of watchers) onFatal(error)
    })
    return controller
  }

  #stop(): void {
    this.#running?.abort()
    this.#running = undefined
  }

  async #run(signal: AbortSignal): Promise<void> {
    for (let isInDoubt = !this.#replica.isLoaded; ; isInDoubt = false) {
      const onRetry = (): void => {
        isInDoubt = true
      }
      const step = (): Promise<void> =>
        isInDoubt ? this.#replica.catchUp().then(ignore) : this.#awaitMore(signal)
      await persist(this.#log.runtime, step, { signal, onRetry })
    }
  }

  /** The waiting read is only a doorbell. What is applied comes from the replica's own, checked read. */
  async #awaitMore(signal: AbortSignal): Promise<void> {
    const replica = this.#replica
    const range = { partition: 0, offset: replica.state.position, maxCount: 1, maxBytes: 1, waitMs: WAIT_MS }
    const [record] = await this.#log.read(range, { signal })
    if (!record) return replica.readTo(0)
    // A busy process reads the log back after each of its appends, and each of them would ring it as well.
    for (let rests = 0, isBusy = this.ownReads > 0; isBusy && rests < MOST_RESTS; rests++) {
      const { version } = replica.changed
      await sleep(this.#log.runtime.clock, REST_MS, { signal, pacing: true })
      isBusy = this.ownReads > 0 || replica.changed.version !== version
    }
    if (replica.state.position <= record.offset) await replica.readTo(record.offset + 1)
  }
}
