import { MillraceError } from '../base/errors.js'
import { callable, duration, onlyKnown, wholeNumber } from '../base/options.js'
import { type Runtime, systemRuntime } from '../base/runtime.js'
import { type Cancellable, sleep, throwIfCancelled } from '../base/waiting.js'
import { type ExponentialOptions, exponential, jitterWith } from './backoff.js'
import { isTransient } from './failures.js'

export interface WithRetryOptions extends ExponentialOptions, Cancellable {
  /** Tries in all. @default Infinity */
  readonly retries?: number | undefined
  /** @default 100 */
  readonly mult?: number | undefined
  /** Told of each failure that will be retried. */
  readonly onRetry?: ((error: unknown, attempt: number) => void) | undefined
}

/**
 * Runs until it succeeds, sleeping jitter(exponential(attempt)) between tries. It retries transient broker
 * failures and unexpected exceptions; Millrace's other errors are verdicts and come back at once.
 */
export async function withRetry<T>(
  run: (attempt: number) => T | Promise<T>,
  options: WithRetryOptions = {},
): Promise<T> {
  onlyKnown('withRetry()', options, ['retries', 'mult', 'maxPow', 'minPad', 'onRetry', 'signal'])
  for (const name of ['mult', 'minPad'] as const) duration(name, options[name] ?? 0)
  wholeNumber('maxPow', options.maxPow ?? 0, 0)
  // Calling what is no function would be an unexpected exception, and be retried for ever.
  return retryOn(systemRuntime(), callable('run', run), options)
}

/** How our own loops outlive an outage. The wait stops growing at 3.2 s, so that they are soon back. */
export function persist<T>(
  runtime: Runtime,
  run: () => Promise<T>,
  { signal, onRetry }: Pick<WithRetryOptions, 'signal' | 'onRetry'>,
): Promise<T> {
  return retryOn(runtime, run, { signal, onRetry, maxPow: 5 })
}

async function retryOn<T>(
  runtime: Runtime,
  run: (attempt: number) => T | Promise<T>,
  options: WithRetryOptions = {},
): Promise<T> {
  const { retries = Infinity, mult = 100, signal } = options
  if (retries !== Infinity) wholeNumber('retries', retries, 0)
  for (let attempt = 1; ; attempt++) {
    throwIfCancelled(signal)
    try {
      return await run(attempt)
    } catch (error) {
      const isVerdict = error instanceof MillraceError && !isTransient(error)
      if (isVerdict || attempt >= retries) throw error
      options.onRetry?.(error, attempt)
      const delayMs = jitterWith(exponential(attempt, { ...options, mult }), runtime.random())
      await sleep(runtime.clock, delayMs, { signal, pacing: true })
    }
  }
}
