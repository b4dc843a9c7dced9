import { randomBytes } from 'node:crypto'

export interface TimerOptions {
  /** The timer does not keep the process alive. */
  readonly background?: boolean
  /** The wait only spreads load, as a backoff does, so a test clock may skip it. */
  readonly pacing?: boolean
  /** It bounds a wait for work that may never end, as in a close, so a test clock also lets it run out in real time. */
  readonly deadline?: boolean
}

export interface Clock {
  /** Milliseconds since the epoch, for what is stored. */
  now(): number
  /** Milliseconds from some origin, for durations. */
  monotonic(): number
  /** Calls back once, no sooner than `delayMs`; 0 means the next turn of the event loop. Returns a canceller. */
  setTimer(delayMs: number, callback: () => void, options?: TimerOptions): () => void
  /** A test clock is told of users' handlers, so that it can let them finish before time moves. */
  track?(handler: Promise<unknown>): void
}

/** `console` fits as it is. */
export interface Logger {
  info(message: string, fields?: Record<string, unknown>): void
  warn(message: string, fields?: Record<string, unknown>): void
  error(message: string, fields?: Record<string, unknown>): void
}

/** All that differs from run to run. No other file reads a global clock or random source. */
export interface Runtime {
  readonly clock: Clock
  readonly logger: Logger
  /** In [0, 1). */
  random(): number
  /** Sixteen hex digits that no other process will draw. */
  uniqueId(): string
}

// Node fires a longer timeout at once.
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  setTimer(delayMs, callback, options) {
    if (delayMs <= 0) {
      const immediate = setImmediate(callback)
      return () => clearImmediate(immediate)
    }
    const dueAt = performance.now() + delayMs
    let timeout: NodeJS.Timeout
    const arm = (leftMs: number): void => {
      timeout = setTimeout(fire, Math.min(Math.ceil(leftMs), LONGEST_TIMEOUT_MS))
      if (options?.background) timeout.unref()
    }
    // Node counts from the start of the loop's turn, so a timeout can come early.
    const fire = (): void => {
      const leftMs = dueAt - performance.now()
      if (leftMs > 0) arm(leftMs)
      else callback()
    }
    arm(delayMs)
    return () => clearTimeout(timeout)
  },
}

const stderrLogger: Logger = {
  info: () => {},
  warn: (message) => console.warn('millrace: %s', message),
  error: (message) => console.error('millrace: %s', message),
}

export function systemRuntime(logger: Logger = stderrLogger): Runtime {
  return { clock: systemClock, logger, random: Math.random, uniqueId: () => randomBytes(8).toString('hex') }
}
