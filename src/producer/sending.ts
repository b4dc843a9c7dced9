import { oneOf, wholeNumber } from '../base/options.js'
import type { OutgoingRecord } from '../brokers/contract.js'
import { LIMITS } from '../brokers/limits.js'
import type { RetryOptions } from '../retry/policy.js'
import { activeInstruments } from '../telemetry/instruments.js'
import { measureSend } from '../telemetry/operations.js'
import type { CallOptions } from '../topic/link.js'
import type { TopicLog } from '../topic/log.js'
import type { OutgoingMessage } from '../topic/messages.js'
import type { Confirmation } from './outcomes.js'

/** What both producers take. */
export interface SendingOptions {
  /** The most messages in a request; 0 means 1,000,000. @default 1000 */
  readonly batchLength?: number | undefined
  /** The most bytes in a request. A larger message goes alone. */
  readonly batchBytes?: number | undefined
  readonly retry?: RetryOptions | undefined
  /** What to do when the broker may have stored a request: fail, or accept the risk of a duplicate. */
  readonly onUnconfirmed?: 'fail' | 'resend' | undefined
}

export const SENDING_OPTIONS = ['batchLength', 'batchBytes', 'lingerMs', 'retry', 'onUnconfirmed']

/** How a producer routes, cuts and sends its requests. */
export class Sender {
  readonly batchLength: number
  readonly batchBytes: number
  readonly #log: TopicLog
  readonly #repeatable: 'freely' | undefined

  constructor(
    log: TopicLog,
    options: SendingOptions,
    defaults: { batchBytes: number; onUnconfirmed: string },
  ) {
    const {
      batchLength = 1000,
      batchBytes = defaults.batchBytes,
      onUnconfirmed = defaults.onUnconfirmed,
    } = options
    this.#log = log
    this.batchLength =
      wholeNumber('batchLength', batchLength, 0, LIMITS.requestMessages) || LIMITS.requestMessages
    this.batchBytes = Math.min(wholeNumber('batchBytes', batchBytes, 1), LIMITS.requestBytes)
    this.#repeatable =
      oneOf('onUnconfirmed', onUnconfirmed, ['fail', 'resend']) === 'resend' ? 'freely' : undefined
  }

  /** The partition that a message must go to, or undefined if any will do. */
  route({ partition, key }: OutgoingMessage<unknown>): number | undefined {
    return partition ?? (key === undefined ? undefined : this.#log.partitionFor(key))
  }

  /** Whether a request that holds this much has room for the record. */
  fits(count: number, bytes: number, record: OutgoingRecord): boolean {
    return count === 0 || (count < this.batchLength && bytes + record.size <= this.batchBytes)
  }

  async send(
    partition: number,
    records: readonly OutgoingRecord[],
    options: CallOptions,
  ): Promise<Confirmation> {
    const { name, runtime } = this.#log
    const append = (): Promise<number | undefined> =>
      this.#log.append(partition, records, { repeatable: this.#repeatable, ...options })
    const baseOffset = await (activeInstruments()
      ? measureSend(runtime.clock, new Map([[name, records.length]]), append)
      : append())
    return { partition, baseOffset, count: records.length }
  }
}
