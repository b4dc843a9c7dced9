import { RetryPolicy } from '../../retry/policy.js'
import type { Backoff, ExponentialBackoff } from '../format/spec.js'

/** The wait after the given attempt has failed. `randomness` is in [0, 1). */
export function backoffMs(backoff: Backoff, attempt: number, randomness: number): number {
  if (Array.isArray(backoff)) return backoff[Math.min(attempt, backoff.length) - 1]
  const policy = new RetryPolicy({
    initialBackoffMs: 1000,
    maxBackoffMs: 3_600_000,
    ...(backoff as ExponentialBackoff),
  })
  return Math.ceil(policy.backoffMs(attempt, randomness))
}
