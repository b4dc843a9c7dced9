import { setImmediate as nextTurn } from 'node:timers/promises'
import { MillraceError } from '../base/errors.js'
import { type Clock, systemClock, type TimerOptions } from '../base/runtime.js'
import { endsWithin, ignore } from '../base/waiting.js'

/** Work that never pauses, such as a job that retries at once for ever, would hang `settle` in silence. */
const MOST_TURNS = 1_000_000

interface Timer {
  readonly dueAt: number
  readonly callback: () => void
}

/** Time that moves only when told to. What only yields or paces itself needs no telling. */
export class VirtualClock implements Clock {
  readonly #origin: number
  readonly #handlerWaitMs: number
  #now: number
  /** In the order in which they were set, which settles a tie. */
  readonly #timers = new Set<Timer>()
  readonly #handlers = new Set<Promise<unknown>>()
  #immediates = 0
  #activity = 0
  /** Calls of `settle` and `advance` under way. */
  #drivers = 0

  constructor(now: number, handlerWaitMs: number) {
    this.#handlerWaitMs = handlerWaitMs
    this.#origin = now
    this.#now = now
  }

  now(): number {
    return this.#now
  }

  monotonic(): number {
    return this.#now - this.#origin
  }

  setTimer(delayMs: number, callback: () => void, options?: TimerOptions): () => void {
    if (delayMs <= 0 || options?.pacing) return this.#soon(callback)
    const timer = { dueAt: this.#now + Math.ceil(delayMs), callback }
    this.#timers.add(timer)
    const stopRealTime = options?.deadline ? this.#alsoInRealTime(timer, delayMs) : ignore
    return () => {
      this.#timers.delete(timer)
      stopRealTime()
    }
  }

  track(handler: Promise<unknown>): void {
    const forget = (): unknown => this.#handlers.delete(handler)
    this.#handlers.add(handler)
    handler.then(forget, forget)
  }

  /** Resolves when nothing more will happen until time moves. */
  settle(): Promise<void> {
    return this.advance(0)
  }

  async advance(ms: number): Promise<void> {
    const until = this.#now + ms
    this.#drivers++
    try {
      await this.#comeToRest()
      for (let timer = this.#earliest(); timer && timer.dueAt <= until; timer = this.#earliest()) {
        this.#timers.delete(timer)
        this.#now = Math.max(this.#now, timer.dueAt)
        timer.callback()
        await this.#comeToRest()
      }
      this.#now = Math.max(this.#now, until)
    } finally {
      this.#drivers--
    }
  }

  async #comeToRest(): Promise<void> {
    for (let turns = 0; turns < MOST_TURNS; turns++) {
      const before = this.#activity
      await nextTurn()
      if (this.#immediates > 0 || this.#activity !== before) continue
      if (this.#handlers.size === 0) return
      await this.#awaitHandlers()
    }
    throw new MillraceError(
      'NEVER_SETTLES',
      `The client was still busy after ${MOST_TURNS} turns with no time passing`,
    )
  }

  /** A test that awaits a close is not advancing, so only real time can end it. One that is advancing decides. */
  #alsoInRealTime(timer: Timer, delayMs: number): () => void {
    const expire = (): void => {
      if (!this.#timers.has(timer)) return
      if (this.#drivers > 0) cancel = systemClock.setTimer(delayMs, expire)
      else if (this.#timers.delete(timer)) timer.callback()
    }
    let cancel = systemClock.setTimer(delayMs, expire)
    return () => cancel()
  }

  #earliest(): Timer | undefined {
    let earliest: Timer | undefined
    for (const timer of this.#timers) if (!earliest || timer.dueAt < earliest.dueAt) earliest = timer
    return earliest
  }

  async #awaitHandlers(): Promise<void> {
    const handlers = [...this.#handlers]
    if (await endsWithin(systemClock, this.#handlerWaitMs, Promise.race(handlers))) return
    for (const handler of handlers) this.#handlers.delete(handler)
  }

  #soon(callback: () => void): () => void {
    let isPending = true
    const end = (): void => {
      if (isPending) this.#immediates--
      isPending = false
      this.#activity++
    }
    this.#immediates++
    const cancel = systemClock.setTimer(0, () => {
      end()
      callback()
    })
    return () => {
      cancel()
      end()
    }
  }
}
