import { systemRuntime } from '../base/runtime.js'

export interface ExponentialOptions {
  /** @default 10 */
  readonly maxPow?: number | undefined
  /** @default 0 */
  readonly minPad?: number | undefined
  /** @default 1 */
  readonly mult?: number | undefined
}

export interface JitterOptions {
  /** @default 'both' */
  readonly mode?: 'increment' | 'decrement' | 'both' | undefined
  /** The largest change, as a share of the time. @default 0.1 */
  readonly mult?: number | undefined
}

/** minPad + mult × 2^min(attempt, maxPow) */
export function exponential(attempt: number, options: ExponentialOptions = {}): number {
  const { maxPow = 10, minPad = 0, mult = 1 } = options
  return minPad + mult * 2 ** Math.min(attempt, maxPow)
}

/** Moves a time by trunc(randomness × mult × time). Mode `both` adds from 0.5 up and subtracts below. */
export function jitterWith(time: number, randomness: number, options: JitterOptions = {}): number {
  const { mode = 'both', mult = 0.1 } = options
  const change = Math.trunc(randomness * mult * time)
  const adds = mode === 'increment' || (mode === 'both' && randomness >= 0.5)
  return adds ? time + change : time - change
}

/** `jitterWith`, drawing the randomness itself. */
export function jitter(time: number, options?: JitterOptions): number {
  return jitterWith(time, systemRuntime().random(), options)
}
