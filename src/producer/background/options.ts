import { InvalidOption } from '../../base/errors.js'
import { duration, onlyKnown, show, wholeNumber } from '../../base/options.js'
import { type RetryOptions, RetryPolicy } from '../../retry/policy.js'
import { SENDING_OPTIONS, type SendingOptions } from '../sending.js'

export type WhenFull = 'wait' | 'reject' | { readonly waitMs: number }

/** Here `batchBytes` is 1 MiB by default, `onUnconfirmed` is 'resend' and `retry` has no limit on attempts. */
export interface BackgroundProducerOptions extends SendingOptions {
  /** How long a partial batch waits for more messages. 0 waits for this turn of the event loop. @default 1 */
  readonly lingerMs?: number | undefined
  /** Requests at once. A partition never has more than one. @default 8 */
  readonly maxInFlight?: number | undefined
  /** A message counts against it until the broker has it. @default 32 MiB */
  readonly maxBufferBytes?: number | undefined
  /** What a send does when the buffer has no room. @default 'wait' */
  readonly whenFull?: WhenFull | undefined
  /** How long a message is tried once it is due to leave. @default 120000 */
  readonly deliveryTimeoutMs?: number | undefined
}

export interface BackgroundSettings {
  readonly lingerMs: number
  /** The default linger only gathers load, so a test clock may skip it. */
  readonly isLingerPacing: boolean
  readonly maxInFlight: number
  readonly maxBufferBytes: number
  readonly maxWaitMs: number
  readonly deliveryTimeoutMs: number
  readonly retry: RetryPolicy
}

export function backgroundSettings(options: BackgroundProducerOptions): BackgroundSettings {
  const own = ['maxInFlight', 'maxBufferBytes', 'whenFull', 'deliveryTimeoutMs']
  onlyKnown('backgroundProducer()', options, [...SENDING_OPTIONS, ...own])
  return {
    lingerMs: duration('lingerMs', options.lingerMs ?? 1),
    isLingerPacing: options.lingerMs === undefined,
    maxInFlight: wholeNumber('maxInFlight', options.maxInFlight ?? 8, 1),
    maxBufferBytes: wholeNumber('maxBufferBytes', options.maxBufferBytes ?? 32 * 2 ** 20, 1),
    maxWaitMs: maxWaitOf(options.whenFull ?? 'wait'),
    deliveryTimeoutMs: duration('deliveryTimeoutMs', options.deliveryTimeoutMs ?? 120_000, 1),
    retry: policyOf(options.retry ?? { maxBackoffMs: 2000 }),
  }
}

function maxWaitOf(whenFull: WhenFull): number {
  if (whenFull === 'wait') return Infinity
  if (whenFull === 'reject') return 0
  if (whenFull.waitMs !== undefined) return duration('whenFull.waitMs', whenFull.waitMs)
  throw new InvalidOption('whenFull', `must be 'wait', 'reject' or { waitMs }, not ${show(whenFull)}`)
}

function policyOf(retry: RetryOptions): RetryPolicy {
  return new RetryPolicy({ ...new RetryPolicy(retry), maxAttempts: retry.maxAttempts ?? Infinity })
}
