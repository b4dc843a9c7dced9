import { RetryPolicy } from '../../retry/policy.js'
import { DEFAULT_BACKOFF } from '../format/settings.js'
import type { Backoff, ExponentialBackoff } from '../format/spec.js'

/** The wait after the given attempt has failed. `randomness` is in [0, 1). */
export function backoffMs(backoff: Backoff, attempt: number, randomness: number): number {
  if (Array.isArray(backoff)) return backoff[Math.min(attempt, backoff.length) - 1]
  const policy = new RetryPolicy({ ...DEFAULT_BACKOFF, ...(backoff as ExponentialBackoff) })
  return Math.ceil(policy.backoffMs(attempt, randomness))
}
