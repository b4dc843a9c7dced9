import type { Clock } from './runtime.js'
import { type CloseOptions, endsWithin } from './waiting.js'

export interface Closable {
  close(options?: CloseOptions): Promise<void>
}

// Handlers may still send and enqueue while they finish, so those who run them go first.
const STAGES = ['handlers', 'writers'] as const
export type Stage = (typeof STAGES)[number]

// Even when handlers use up the deadline, what they wrote gets this long to leave.
const LEAST_STAGE_MS = 250

/** What a client has made and must close. */
export class Resources {
  readonly #clock: Clock
  readonly #open = new Map<Closable, Stage>()

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** Returns the way to take it off the list. */
  add(stage: Stage, resource: Closable): () => void {
    this.#open.set(resource, stage)
    return () => this.#open.delete(resource)
  }

  /** Makes closing wait for work that is under way. */
  async during<T>(work: Promise<T>): Promise<T> {
    const close = async ({ timeoutMs = 0 }: CloseOptions = {}): Promise<void> => {
      await endsWithin(this.#clock, timeoutMs, work)
    }
    const remove = this.add('writers', { close })
    try {
      return await work
    } finally {
      remove()
    }
  }

  /** Closes everything, and returns what was thrown. */
  async closeAll(timeoutMs: number): Promise<unknown[]> {
    const deadline = this.#clock.monotonic() + timeoutMs
    const errors: unknown[] = []
    for (const stage of STAGES) {
      const leftMs = Math.max(deadline - this.#clock.monotonic(), Math.min(timeoutMs, LEAST_STAGE_MS))
      const closing = [...this.#open].filter(([, its]) => its === stage)
      const results = await Promise.allSettled(closing.map(([each]) => each.close({ timeoutMs: leftMs })))
      for (const result of results) if (result.status === 'rejected') errors.push(result.reason)
    }
    return errors
  }
}
