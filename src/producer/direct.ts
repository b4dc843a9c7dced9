import { duration, onlyKnown, signalOf } from '../base/options.js'
import { type Cancellable, sleep, withAnySignal } from '../base/waiting.js'
import type { OutgoingRecord } from '../brokers/contract.js'
import { LIMITS } from '../brokers/limits.js'
import { isUnconfirmed } from '../retry/failures.js'
import { RetryPolicy } from '../retry/policy.js'
import { andThen, type Codec } from '../topic/codecs.js'
import type { TopicLog } from '../topic/log.js'
import { asList, encodeAll, type OutgoingMessage } from '../topic/messages.js'
import { type Confirmation, ProducerSendFailed, type Undelivered } from './outcomes.js'
import { SENDING_OPTIONS, Sender, type SendingOptions } from './sending.js'

export interface DirectProducerOptions extends SendingOptions {
  /** The least gap between the last request that succeeded and the start of a call. @default 0 */
  readonly lingerMs?: number | undefined
}

export interface SendResult<Value> extends Omit<Undelivered<Value>, 'cause'> {
  readonly committed: readonly Confirmation[]
  /** What `send` would have thrown. */
  readonly error: Error | undefined
}

interface Request {
  readonly partition: number | undefined
  /** Where each record stood in the call. */
  readonly indexes: number[]
  readonly records: OutgoingRecord[]
  bytes: number
}

/** Writes from the calling task and buffers nothing between calls. */
export class DirectProducer<Value> {
  readonly #log: TopicLog
  readonly #codec: Codec<Value, unknown>
  readonly #sender: Sender
  readonly #retry: RetryPolicy | undefined
  readonly #lingerMs: number
  #succeededAt = -Infinity

  /** @internal */
  constructor(log: TopicLog, codec: Codec<Value, unknown>, options: DirectProducerOptions) {
    onlyKnown('producer()', options, SENDING_OPTIONS)
    this.#log = log
    this.#codec = codec
    this.#sender = new Sender(log, options, { batchBytes: LIMITS.requestBytes, onUnconfirmed: 'fail' })
    this.#retry = options.retry === undefined ? undefined : new RetryPolicy(options.retry)
    this.#lingerMs = duration('lingerMs', options.lingerMs ?? 0)
  }

  /**
   * Sends one request at a time and resolves with a confirmation for each. Throws `InvalidMessage` before
   * anything is sent, or `ProducerSendFailed` with what was and was not stored.
   */
  send(
    messages: OutgoingMessage<Value> | readonly OutgoingMessage<Value>[],
    options?: Cancellable,
  ): Promise<Confirmation[]> {
    return this.#log.link.resources.during(this.#send(asList(messages), options))
  }

  /** `send`, with the outcome as a value. It never rejects. */
  async trySend(
    messages: OutgoingMessage<Value> | readonly OutgoingMessage<Value>[],
    options?: Cancellable,
  ): Promise<SendResult<Value>> {
    const all = asList(messages)
    try {
      return { committed: await this.send(all, options), failed: [], unconfirmed: [], error: undefined }
    } catch (error) {
      if (!(error instanceof ProducerSendFailed)) {
        return { committed: [], failed: all, unconfirmed: [], error: error as Error }
      }
      return { committed: error.committed, failed: error.failed, unconfirmed: error.unconfirmed, error }
    }
  }

  async #send(
    messages: readonly OutgoingMessage<Value>[],
    options: Cancellable | undefined,
  ): Promise<Confirmation[]> {
    const signal = signalOf('send()', options)
    const { clock } = this.#log.runtime
    // Planned before any await where possible, since the caller may reuse its message objects.
    const planning = andThen(encodeAll(this.#log, this.#codec, messages), (all) => this.#plan(messages, all))
    const requests = await planning
    const committed: Confirmation[] = []
    try {
      const gapLeftMs = this.#succeededAt + this.#lingerMs - clock.monotonic()
      if (gapLeftMs > 0 && requests.length > 0) {
        await withAnySignal([signal, this.#log.link.closed], (either) =>
          sleep(clock, gapLeftMs, { signal: either }),
        )
      }
      for (const { partition = this.#log.nextPartition(), records } of requests) {
        committed.push(await this.#sender.send(partition, records, { retry: this.#retry, signal }))
        this.#succeededAt = clock.monotonic()
      }
      return committed
    } catch (cause) {
      const messagesOf = (some: Request[]): OutgoingMessage<Value>[] =>
        some
          .flatMap(({ indexes }) => indexes)
          .sort((a, b) => a - b)
          .map((index) => messages[index] as OutgoingMessage<Value>)
      const unsent = requests.slice(committed.length)
      const unconfirmed = isUnconfirmed(cause) ? messagesOf(unsent.slice(0, 1)) : []
      throw new ProducerSendFailed({ committed, failed: messagesOf(unsent), unconfirmed, cause })
    }
  }

  /** Groups by partition, then cuts by count and bytes, so that whatever fails is a tail of each partition. */
  #plan(messages: readonly OutgoingMessage<Value>[], records: readonly OutgoingRecord[]): Request[] {
    const byPartition = new Map<number | undefined, Request[]>()
    let request: Request | undefined
    for (let index = 0; index < records.length; index++) {
      const record = records[index] as OutgoingRecord
      const partition = this.#sender.route(messages[index] as OutgoingMessage<Value>)
      if (request?.partition !== partition) request = byPartition.get(partition)?.at(-1)
      if (!request || !this.#sender.fits(request.records.length, request.bytes, record)) {
        request = { partition, indexes: [], records: [], bytes: 0 }
        if (!byPartition.get(partition)?.push(request)) byPartition.set(partition, [request])
      }
      request.indexes.push(index)
      request.records.push(record)
      request.bytes += record.size
    }
    return [...byPartition.values()].flat()
  }
}
