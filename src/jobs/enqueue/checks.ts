import { InvalidOption } from '../../base/errors.js'
import { duration, onlyKnown, show, wholeNumber } from '../../base/options.js'
import { RetryPolicy } from '../../retry/policy.js'
import { DEFAULT_BACKOFF } from '../format/settings.js'
import type { Backoff } from '../format/spec.js'
import { JOB_LIMITS } from '../limits.js'

// Checks of the values that requests, settings and workers have in common.

const MOST_DELAYS = 100

export function checkPriority(value: unknown): number {
  return wholeNumber('priority', value, 0, 9)
}

export function checkAttempts(value: unknown): number {
  return wholeNumber('maxAttempts', value, 1)
}

/** A duration that can be stored: finite, and in whole milliseconds. */
export function span(option: string, value: unknown, minMs = 0): number {
  const ms = duration(option, value, minMs)
  if (ms <= JOB_LIMITS.durationMs) return Math.ceil(ms)
  throw new InvalidOption(option, `must be at most ${JOB_LIMITS.durationMs} ms, not ${show(value)}`)
}

export function checkBackoff(value: unknown): Backoff {
  if (Array.isArray(value)) {
    wholeNumber('the length of backoff', value.length, 1, MOST_DELAYS)
    return Array.from(value, (delayMs) => span('backoff', delayMs))
  }
  onlyKnown('backoff', value, ['initialBackoffMs', 'maxBackoffMs', 'multiplier', 'jitter'])
  const backoff = definedOnly(value as Exclude<Backoff, readonly number[]>)
  const policy = new RetryPolicy({ ...DEFAULT_BACKOFF, ...backoff })
  span('initialBackoffMs', policy.initialBackoffMs)
  span('maxBackoffMs', policy.maxBackoffMs)
  if (policy.multiplier === Infinity) throw new InvalidOption('multiplier', 'must be finite')
  // Otherwise the cap would shorten the very delay that was asked for.
  if (backoff.initialBackoffMs !== undefined && backoff.initialBackoffMs > policy.maxBackoffMs) {
    throw new InvalidOption(
      'initialBackoffMs',
      `must not exceed maxBackoffMs, which is ${policy.maxBackoffMs}`,
    )
  }
  return backoff
}

export function definedOnly<Fields extends object>(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Fields
}
