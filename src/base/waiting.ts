import { setMaxListeners } from 'node:events'
import { Cancelled } from './errors.js'
import type { Clock, TimerOptions } from './runtime.js'

export interface Cancellable {
  readonly signal?: AbortSignal | undefined
}

export interface CloseOptions {
  /** How long work in progress may take to finish. @default 10000 */
  readonly timeoutMs?: number | undefined
}

export interface Deferred<T> {
  readonly promise: Promise<T>
  resolve(value: T): void
  reject(error: unknown): void
}

export function deferred<T = void>(): Deferred<T> {
  let resolve!: (value: T) => void
  let reject!: (error: unknown) => void
  const promise = new Promise<T>((onValue, onError) => {
    resolve = onValue
    reject = onError
  })
  return { promise, resolve, reject }
}

export function ignore(): void {}

export function throwIfCancelled(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw new Cancelled(signal)
}

/** Calls back when the signal fires, or now if it has. Returns the way to stop listening. */
export function onAbort(
  signal: AbortSignal | undefined,
  callback: (signal: AbortSignal) => void,
): () => void {
  if (!signal) return ignore
  const listener = (): void => callback(signal)
  if (signal.aborted) listener()
  else signal.addEventListener('abort', listener, { once: true })
  return () => signal.removeEventListener('abort', listener)
}

/** A controller whose signal any number of waits may share without Node warning of a leak. */
export function sharedController(): AbortController {
  const controller = new AbortController()
  setMaxListeners(0, controller.signal)
  return controller
}

/** Runs with a signal that fires with any of the given ones. `AbortSignal.any` leaks on Node 20. */
export async function withAnySignal<T>(
  signals: readonly (AbortSignal | undefined)[],
  run: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = sharedController()
  const stops = signals.map((signal) => onAbort(signal, ({ reason }) => controller.abort(reason)))
  try {
    return await run(controller.signal)
  } finally {
    for (const stop of stops) stop()
  }
}

/** Stops waiting when the signal fires. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, () => reject(new Cancelled(signal)))
    work.then(resolve, reject).finally(stop)
  })
}

export function sleep(
  clock: Clock,
  delayMs: number,
  options: Cancellable & TimerOptions = {},
): Promise<void> {
  const { promise, resolve } = deferred()
  const cancel = clock.setTimer(delayMs, resolve, options)
  return options.signal ? abortable(promise, options.signal).finally(cancel) : promise
}

/** Whether the work ended, well or badly, within the time. */
export function endsWithin(clock: Clock, timeoutMs: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = clock.setTimer(timeoutMs, () => resolve(false), { deadline: true })
    const ended = (): void => {
      cancel()
      resolve(true)
    }
    work.then(ended, ended)
  })
}

export interface PulseWait extends Cancellable, TimerOptions {
  readonly timeoutMs?: number | undefined
  /** A `version` read before looking, so that a change since then is not missed. */
  readonly since?: number
}

/** Wakes whoever waits for something to change. Waiters look again for themselves. */
export class Pulse {
  version = 0
  readonly #clock: Clock
  readonly #waiters = new Set<() => void>()

  constructor(clock: Clock) {
    this.#clock = clock
  }

  get hasWaiters(): boolean {
    return this.#waiters.size > 0
  }

  notify(): void {
    this.version++
    if (this.#waiters.size > 0) for (const wake of this.#waiters) wake()
  }

  /** Resolves at the next change or at the timeout. Rejects only for the signal. */
  wait(options: PulseWait = {}): Promise<void> {
    const { since = this.version, timeoutMs = Infinity, signal } = options
    if (signal?.aborted) return Promise.reject(new Cancelled(signal))
    if (since !== this.version) return Promise.resolve()
    return new Promise((resolve, reject) => {
      const wake = (): void => {
        this.#waiters.delete(wake)
        cancelTimer()
        stopListening()
        if (signal?.aborted) reject(new Cancelled(signal))
        else resolve()
      }
      const cancelTimer = timeoutMs === Infinity ? ignore : this.#clock.setTimer(timeoutMs, wake, options)
      const stopListening = onAbort(signal, wake)
      this.#waiters.add(wake)
    })
  }

  async until(holds: () => boolean, signal?: AbortSignal): Promise<void> {
    while (!holds()) await this.wait({ signal })
  }
}

const LONGEST_TURN_MS = 8

/** Lets timers and sockets run amid a chain of promises that never waits for anything real. */
export class Breather {
  readonly #clock: Clock
  #turnStartedAt = 0
  #nextTurn: Promise<void> | undefined

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** A promise to await once this turn of the event loop has run long, else nothing. */
  pause(): Promise<void> | undefined {
    const now = this.#clock.monotonic()
    if (this.#nextTurn) return now - this.#turnStartedAt > LONGEST_TURN_MS ? this.#nextTurn : undefined
    this.#turnStartedAt = now
    this.#nextTurn = sleep(this.#clock, 0).then(() => {
      this.#nextTurn = undefined
    })
    return undefined
  }
}
