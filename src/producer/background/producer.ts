import { Emitter } from '../../base/emitter.js'
import { Closed, TimedOut } from '../../base/errors.js'
import { closeTimeout, show, signalOf } from '../../base/options.js'
import {
  abortable,
  type Cancellable,
  type CloseOptions,
  ignore,
  throwIfCancelled,
} from '../../base/waiting.js'
import type { OutgoingRecord } from '../../brokers/contract.js'
import { andThen, type Codec } from '../../topic/codecs.js'
import type { ConnectionEvents } from '../../topic/link.js'
import type { TopicLog } from '../../topic/log.js'
import { asList, encodeAll, type OutgoingMessage } from '../../topic/messages.js'
import type { Confirmation, ProducerSendFailed } from '../outcomes.js'
import { Sender } from '../sending.js'
import { SendBuffer } from './buffer.js'
import { Courier } from './courier.js'
import { Lanes, type PendingBatch } from './lanes.js'
import { type Loss, Losses, sendFailed } from './losses.js'
import { type BackgroundProducerOptions, backgroundSettings } from './options.js'
import { type Parcel, totalWeight, weigh } from './parcels.js'
import { forEachReceipt, Receipt } from './receipt.js'

const MIB = 2 ** 20
const BUFFERED = Promise.resolve()

export interface BackgroundProducerEvents<Value> extends ConnectionEvents {
  /** The broker has stored a request. */
  delivered: [confirmation: Confirmation]
  /** These messages will not be tried again. With no listener, it is logged. */
  failed: [failure: ProducerSendFailed<Value>]
}

type OneOrMany<Value> = OutgoingMessage<Value> | readonly OutgoingMessage<Value>[]

/** Gathers single messages into batches and sends them in the background, in order per key. */
export class BackgroundProducer<Value> extends Emitter<BackgroundProducerEvents<Value>> {
  readonly #log: TopicLog
  readonly #codec: Codec<Value, unknown>
  readonly #maxBufferBytes: number
  readonly #sender: Sender
  readonly #buffer: SendBuffer<Value>
  readonly #lanes: Lanes<Value>
  readonly #courier: Courier
  readonly #sinceLastFlush: Losses<Value>
  /** One for each flush in progress, so that every one of them hears of a failure. */
  readonly #flushes = new Set<Losses<Value>>()
  readonly #cleanUp: (() => void)[]
  #sequence = 0
  #closing: Promise<void> | undefined

  /** @internal */
  constructor(log: TopicLog, codec: Codec<Value, unknown>, options: BackgroundProducerOptions) {
    super(log.runtime.logger)
    const settings = backgroundSettings(options)
    log.link.assertOpen()
    this.#log = log
    this.#codec = codec
    this.#maxBufferBytes = settings.maxBufferBytes
    this.#sender = new Sender(log, options, { batchBytes: MIB, onUnconfirmed: 'resend' })
    this.#buffer = new SendBuffer(log.runtime.clock, settings, (parcel) => this.#lanes.add(parcel))
    this.#lanes = new Lanes(log, this.#sender, settings, (batch) => this.#dispatch(batch))
    this.#courier = new Courier(log.runtime, this.#sender, settings)
    this.#sinceLastFlush = new Losses(Math.max(settings.maxBufferBytes, MIB))
    this.#cleanUp = [log.link.relayEvents(this), log.link.resources.add('writers', this)]
  }

  /** What counts against `maxBufferBytes` now. */
  get bufferedBytes(): number {
    return this.#buffer.bytes
  }

  /** Resolves once the messages are buffered. Rejects with `InvalidMessage` or `BufferFull`, having taken none. */
  send(messages: OneOrMany<Value>, options?: Cancellable): Promise<void> {
    // Not an async function: that would cost as much as all the rest of a send.
    try {
      const signal = signalOf('send()', options)
      return this.#offer(asList(messages), undefined, signal) ?? this.#lanes.pause() ?? BUFFERED
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /**
   * Resolves once the broker has the messages, with where they are, or rejects with `ProducerSendFailed`.
   * The signal ends the wait, but takes back nothing that is buffered.
   */
  async deliver(messages: OneOrMany<Value>, options?: Cancellable): Promise<Confirmation[]> {
    const signal = signalOf('deliver()', options)
    const all = asList(messages)
    const receipt = new Receipt<Value>(all.length)
    await this.#offer(all, receipt, signal)
    return abortable(receipt.settled, signal)
  }

  /** Waits for all that was sent before it. Rejects with `ProducerSendFailed` for any loss since the last flush. */
  async flush({ signal }: Cancellable = {}): Promise<void> {
    const losses = this.#sinceLastFlush.fork()
    this.#flushes.add(losses)
    try {
      await abortable(this.#lanes.drain(this.#buffer.lineServed()), signal)
    } finally {
      this.#flushes.delete(losses)
    }
    this.#sinceLastFlush.clear()
    const error = losses.toError()
    if (error) throw error
  }

  /** Takes no more and flushes. At the deadline it rejects with `ProducerSendFailed`, which holds what is left. */
  async close(options: CloseOptions = {}): Promise<void> {
    const timeoutMs = closeTimeout(options)
    const cancelTimer = this.#log.runtime.clock.setTimer(timeoutMs, () => this.#abandon(timeoutMs), {
      deadline: true,
    })
    // Only the first caller hears of undelivered messages, so that they are handed back once.
    const earlier = this.#closing?.catch(ignore)
    this.#closing ??= this.flush()
    try {
      await (earlier ?? this.#closing)
    } finally {
      cancelTimer()
      for (const undo of this.#cleanUp.splice(0)) undo()
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #offer(
    messages: readonly OutgoingMessage<Value>[],
    receipt: Receipt<Value> | undefined,
    signal: AbortSignal | undefined,
  ): Promise<void> | undefined {
    if (this.#closing) throw new Closed('producer')
    throwIfCancelled(signal)
    const firstSequence = this.#sequence
    this.#sequence += messages.length
    const wrap = (record: OutgoingRecord, index: number): Parcel<Value> => {
      const message = messages[index] as OutgoingMessage<Value>
      return {
        message,
        sequence: firstSequence + index,
        weight: weigh(record, index, this.#maxBufferBytes),
        record,
        partition: this.#sender.route(message),
        receipt,
      }
    }
    const parcels = andThen(encodeAll(this.#log, this.#codec, messages), (records) => records.map(wrap))
    return this.#buffer.admit({ messages, firstSequence, receipt, parcels }, signal)
  }

  async #dispatch(batch: PendingBatch<Value>): Promise<void> {
    const { parcels } = batch
    const outcome = await this.#courier.carry(batch)
    this.#buffer.release(totalWeight(parcels))
    if ('cause' in outcome) {
      forEachReceipt(parcels, (receipt, start, end) =>
        receipt.fail({ ...outcome, originals: parcels.slice(start, end) }),
      )
      this.#report(outcome)
      return
    }
    const { partition, baseOffset: first } = outcome
    forEachReceipt(parcels, (receipt, start, end) =>
      receipt.confirm({
        partition,
        baseOffset: first === undefined ? first : first + start,
        count: end - start,
      }),
    )
    this.emit('delivered', outcome)
  }

  #report(loss: Loss<Value>): void {
    for (const losses of [this.#sinceLastFlush, ...this.#flushes]) losses.add(loss)
    const error = sendFailed([loss])
    if (this.emit('failed', error)) return
    this.#log.runtime.logger.error(`Topic ${show(this.#log.name)}: ${error.message}`, { error })
  }

  #abandon(timeoutMs: number): void {
    const cause = new TimedOut('Closing the producer', timeoutMs, { cause: this.#courier.lastFailure })
    const originals = this.#buffer.turnAway(cause)
    this.#courier.abandon(cause)
    if (originals.length > 0) this.#report({ originals, isUnconfirmed: false, cause })
  }
}
