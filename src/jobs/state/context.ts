import type { JobMessage } from '../format/message.js'
import type { Pointer } from './details.js'

/** Where the record in hand stands in the log. */
export class Context {
  readonly message: JobMessage
  readonly offset: number
  /** The index of the record's first body in the message. */
  readonly #firstBody: number

  constructor(message: JobMessage, offset: number, firstBody: number) {
    this.message = message
    this.offset = offset
    this.#firstBody = firstBody
  }

  /** Points at the record's nth body. */
  body(nth: number): Pointer {
    const index = this.#firstBody + nth
    return { offset: this.offset, index, weight: this.message.weight(index) }
  }
}
