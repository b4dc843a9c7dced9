import { MillraceError, messageOf } from '../base/errors.js'
import type { OutgoingMessage } from '../topic/messages.js'

/** The broker's word for one request: it has stored `count` messages, one after another. */
export interface Confirmation {
  readonly partition: number
  /** Undefined in the rare case that Iggy confirms a write without one. */
  readonly baseOffset: number | undefined
  readonly count: number
}

export interface Undelivered<Value> {
  /** The caller's own message objects, in input order, ready to send again. */
  readonly failed: readonly OutgoingMessage<Value>[]
  /** The part of `failed` that the broker may have stored. Sending it again may store it twice. */
  readonly unconfirmed: readonly OutgoingMessage<Value>[]
  readonly cause: unknown
}

/** Some messages were not delivered. The fields say exactly which. */
export class ProducerSendFailed<Value = unknown> extends MillraceError implements Undelivered<Value> {
  declare readonly committed: readonly Confirmation[]
  declare readonly failed: readonly OutgoingMessage<Value>[]
  declare readonly unconfirmed: readonly OutgoingMessage<Value>[]
  declare readonly cause: unknown
  /** Failed messages that a background producer had no room to keep. Its `failed` event carried them. */
  readonly omitted: number

  constructor(outcome: Undelivered<Value> & { committed: readonly Confirmation[]; omitted?: number }) {
    const { committed, failed, unconfirmed, cause, omitted = 0 } = outcome
    const doubt = unconfirmed.length > 0 ? ` (${unconfirmed.length} of them may have been stored)` : ''
    const count = failed.length + omitted
    super(
      'PRODUCER_SEND_FAILED',
      `${count} message${count === 1 ? '' : 's'} not delivered${doubt}: ${messageOf(cause)}`,
      { cause },
    )
    this.omitted = omitted
    // Not enumerable, so that logging the error does not print every payload.
    Object.defineProperties(this, {
      committed: { value: committed },
      failed: { value: failed },
      unconfirmed: { value: unconfirmed },
    })
  }
}
