import { messageOf, TimedOut } from '../base/errors.js'
import { duration, onlyKnown } from '../base/options.js'
import { abortable, type Cancellable, throwIfCancelled, withAnySignal } from '../base/waiting.js'
import { RetryPolicy } from '../retry/policy.js'
import type { Link } from '../topic/link.js'

export interface HealthOptions extends Cancellable {
  /** A broker that takes longer counts as down. @default 2000 */
  readonly timeoutMs?: number | undefined
}

/** Safe to serve as it is: it holds no credentials. */
export interface Health {
  /** Whether the broker answered in time. */
  readonly ok: boolean
  readonly broker: { readonly kind: string; readonly address: string }
  readonly latencyMs: number
  /** Why not, if not. */
  readonly error?: string
}

export async function healthOf(link: Link, options: HealthOptions): Promise<Health> {
  onlyKnown('health()', options, ['timeoutMs', 'signal'])
  const timeoutMs = duration('timeoutMs', options.timeoutMs ?? 2000, 1)
  const { clock } = link.runtime
  const startedAt = clock.monotonic()
  const report = (ok: boolean): Health => {
    const { kind, address } = link.broker
    return { ok, broker: { kind, address }, latencyMs: clock.monotonic() - startedAt }
  }
  const deadline = new AbortController()
  const cancelTimer = clock.setTimer(timeoutMs, () =>
    deadline.abort(new TimedOut('The health check', timeoutMs)),
  )
  try {
    await withAnySignal([options.signal, deadline.signal], (signal) =>
      abortable(
        link.call('freely', (broker) => broker.ping(signal), { signal, retry: new RetryPolicy() }),
        signal,
      ),
    )
    return report(true)
  } catch (error) {
    throwIfCancelled(options.signal)
    return { ...report(false), error: messageOf(deadline.signal.reason ?? error) }
  } finally {
    cancelTimer()
  }
}
