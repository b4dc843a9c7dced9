import { Emitter } from '../base/emitter.js'
import { Closed, messageOf } from '../base/errors.js'
import { Resources } from '../base/resources.js'
import type { Runtime } from '../base/runtime.js'
import {
  type Cancellable,
  sharedController,
  sleep,
  throwIfCancelled,
  withAnySignal,
} from '../base/waiting.js'
import type { Broker } from '../brokers/contract.js'
import { BrokerError, isTransient, isUnconfirmed, mayRepeat, type Repeatable } from '../retry/failures.js'
import type { RetryPolicy } from '../retry/policy.js'

export interface ConnectionEvents {
  /** The broker stopped answering. Whatever runs in the background keeps trying. */
  disconnected: [error: BrokerError]
  reconnected: []
}

export interface CallOptions extends Cancellable {
  /** Instead of the client's policy. */
  readonly retry?: RetryPolicy | undefined
  /** Does the waiting between tries, for callers that share one backoff. */
  readonly backOff?: ((error: BrokerError, signal: AbortSignal) => Promise<void>) | undefined
}

/** The way to a broker: every call passes here, where retries are applied and outages are noticed. */
export class Link {
  readonly broker: Broker
  readonly runtime: Runtime
  readonly retry: RetryPolicy
  readonly resources: Resources
  readonly events: Emitter<ConnectionEvents>
  readonly #closing = sharedController()
  #isDown = false

  constructor(broker: Broker, runtime: Runtime, retry: RetryPolicy) {
    this.broker = broker
    this.runtime = runtime
    this.retry = retry
    this.resources = new Resources(runtime.clock)
    this.events = new Emitter(runtime.logger)
  }

  /** Fires when the client has closed. */
  get closed(): AbortSignal {
    return this.#closing.signal
  }

  assertOpen(): void {
    if (this.closed.aborted) throw new Closed('client')
  }

  /** @internal Repeats connection events on another emitter, until the returned function is called. */
  relayEvents(target: Pick<Emitter<ConnectionEvents>, 'emit'>): () => void {
    const down = (error: BrokerError): unknown => target.emit('disconnected', error)
    const up = (): unknown => target.emit('reconnected')
    this.events.on('disconnected', down).on('reconnected', up)
    return () => this.events.off('disconnected', down).off('reconnected', up)
  }

  async call<T>(
    repeatable: Repeatable,
    run: (broker: Broker) => Promise<T>,
    options: CallOptions = {},
  ): Promise<T> {
    const { retry = this.retry, signal } = options
    const { clock } = this.runtime
    const startedAt = clock.monotonic()
    let unconfirmed = false
    const mayGoAgain = (): boolean => mayRepeat(repeatable, unconfirmed, clock.monotonic() - startedAt)
    this.assertOpen()
    throwIfCancelled(signal)
    for (let attempt = 1; ; attempt++) {
      try {
        const result = await run(this.broker)
        if (this.#isDown) this.#noteUp()
        return result
      } catch (error) {
        unconfirmed ||= isUnconfirmed(error)
        if (!isTransient(error)) throw withHistory(error, unconfirmed)
        this.#noteDown(error)
        if (attempt >= retry.maxAttempts || !mayGoAgain()) throw withHistory(error, unconfirmed)
        try {
          await withAnySignal([signal, this.closed], (either) =>
            options.backOff
              ? options.backOff(error, either)
              : sleep(clock, retry.backoffMs(attempt, this.runtime.random()), {
                  signal: either,
                  pacing: true,
                }),
          )
        } catch {
          throw new BrokerError('cancelled', `Cancelled while retrying: ${error.message}`, {
            cause: error,
            unconfirmed,
          })
        }
        // The backoff may have carried us past the time for which a repeat is recognised.
        if (!mayGoAgain()) throw withHistory(error, unconfirmed)
      }
    }
  }

  async close(): Promise<void> {
    this.#closing.abort(new Closed('client'))
    await this.broker.close()
  }

  #noteDown(error: BrokerError): void {
    if (this.#isDown || this.closed.aborted) return
    this.#isDown = true
    this.runtime.logger.warn(`The broker at ${this.broker.address} is failing: ${error.message}`, { error })
    this.events.emit('disconnected', error)
  }

  #noteUp(): void {
    this.#isDown = false
    this.runtime.logger.info(`The broker at ${this.broker.address} is answering again`)
    this.events.emit('reconnected')
  }
}

/** Once any try was ambiguous the result stays so, whatever later tries say. */
function withHistory(error: unknown, unconfirmed: boolean): unknown {
  if (!unconfirmed || isUnconfirmed(error)) return error
  const failure = error instanceof BrokerError ? error.failure : 'cancelled'
  const message = `${messageOf(error)} (an earlier try may have been applied)`
  return new BrokerError(failure, message, { cause: error, unconfirmed })
}
