import { InvalidOption } from '../base/errors.js'
import { duration, oneOf, onlyKnown, show } from '../base/options.js'

export interface RetryOptions {
  /** Tries in all, the first included; at least 1. @default 1 */
  readonly maxAttempts?: number | undefined
  /** @default 100 */
  readonly initialBackoffMs?: number | undefined
  /** @default 10000 */
  readonly maxBackoffMs?: number | undefined
  /** At least 1. @default 2 */
  readonly multiplier?: number | undefined
  /** Scales each delay by a factor in [0.5, 1). @default true */
  readonly jitter?: boolean | undefined
}

/** How often a failed request is tried, and how long apart. The failure's class decides whether it may be. */
export class RetryPolicy {
  readonly maxAttempts: number
  readonly initialBackoffMs: number
  readonly maxBackoffMs: number
  readonly multiplier: number
  readonly jitter: boolean

  constructor(options: RetryOptions = {}) {
    onlyKnown('retry', options, ['maxAttempts', 'initialBackoffMs', 'maxBackoffMs', 'multiplier', 'jitter'])
    this.maxAttempts = Math.floor(atLeastOne('maxAttempts', options.maxAttempts ?? 1))
    this.initialBackoffMs = duration('initialBackoffMs', options.initialBackoffMs ?? 100)
    this.maxBackoffMs = duration('maxBackoffMs', options.maxBackoffMs ?? 10_000)
    this.multiplier = atLeastOne('multiplier', options.multiplier ?? 2)
    this.jitter = oneOf('jitter', options.jitter ?? true, [true, false])
  }

  /** The wait after the given number of failed tries. `randomness` is in [0, 1). */
  backoffMs(failedAttempts: number, randomness: number): number {
    // 0 × Infinity is NaN once the power overflows.
    const grown = this.initialBackoffMs * this.multiplier ** (failedAttempts - 1) || 0
    const delayMs = Math.min(grown, this.maxBackoffMs)
    return this.jitter ? delayMs * (0.5 + randomness / 2) : delayMs
  }
}

function atLeastOne(option: string, value: unknown): number {
  if (typeof value === 'number' && !Number.isNaN(value)) return Math.max(1, value)
  throw new InvalidOption(option, `must be a number, not ${show(value)}`)
}
