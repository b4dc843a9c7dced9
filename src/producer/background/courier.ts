import PQueue from 'p-queue'
import { TimedOut } from '../../base/errors.js'
import type { Clock, Runtime } from '../../base/runtime.js'
import { abortable, ignore } from '../../base/waiting.js'
import { type BrokerError, isUnconfirmed } from '../../retry/failures.js'
import type { Confirmation } from '../outcomes.js'
import type { Sender } from '../sending.js'
import type { PendingBatch } from './lanes.js'
import type { Loss } from './losses.js'
import type { BackgroundSettings } from './options.js'
import { SharedBackoff } from './shared-backoff.js'

/** Gets batches to the broker, a bounded number at once, trying each until its time is up. */
export class Courier {
  /** Why the broker is not taking requests, while it is not. */
  lastFailure: BrokerError | undefined
  readonly #clock: Clock
  readonly #sender: Sender
  readonly #settings: BackgroundSettings
  readonly #slots: PQueue
  readonly #backoff: SharedBackoff
  readonly #underWay = new Set<AbortController>()
  #abandonedFor: Error | undefined

  constructor(runtime: Runtime, sender: Sender, settings: BackgroundSettings) {
    this.#clock = runtime.clock
    this.#sender = sender
    this.#settings = settings
    this.#slots = new PQueue({ concurrency: settings.maxInFlight })
    this.#backoff = new SharedBackoff(runtime, settings.retry)
  }

  /** Never rejects. */
  async carry<Value>(batch: PendingBatch<Value>): Promise<Confirmation | Loss<Value>> {
    const { deliveryTimeoutMs } = this.#settings
    const trip = new AbortController()
    const expire = (): void =>
      trip.abort(new TimedOut('Delivery', deliveryTimeoutMs, { cause: this.lastFailure }))
    const leftMs = batch.timedFrom + deliveryTimeoutMs - this.#clock.monotonic()
    const cancelTimer = this.#clock.setTimer(leftMs, expire)
    if (this.#abandonedFor) trip.abort(this.#abandonedFor)
    else if (leftMs <= 0) expire()
    this.#underWay.add(trip)
    try {
      const confirmation = await this.#sendInTurn(batch, trip.signal)
      this.lastFailure = undefined
      this.#backoff.reset()
      return confirmation
    } catch (error) {
      return {
        originals: batch.parcels,
        isUnconfirmed: isUnconfirmed(error),
        cause: trip.signal.reason ?? error,
      }
    } finally {
      cancelTimer()
      this.#underWay.delete(trip)
    }
  }

  /** Fails what is under way, and every later batch. */
  abandon(reason: Error): void {
    this.#abandonedFor ??= reason
    for (const trip of this.#underWay) trip.abort(reason)
  }

  async #sendInTurn(
    { partition, parcels }: PendingBatch<unknown>,
    signal: AbortSignal,
  ): Promise<Confirmation> {
    const backOff = (error: BrokerError, either: AbortSignal): Promise<void> => {
      this.lastFailure = error
      return this.#backoff.wait(either)
    }
    let request: Promise<Confirmation> | undefined
    const send = (): Promise<unknown> => {
      const records = parcels.map(({ record }) => record)
      request = this.#sender.send(partition, records, { retry: this.#settings.retry, backOff, signal })
      return request.catch(ignore)
    }
    try {
      await abortable(this.#slots.add(send), signal)
    } catch (error) {
      // Once a request has started, only its own answer tells whether the broker may have stored it.
      if (!request) throw error
    }
    return request as Promise<Confirmation>
  }
}
