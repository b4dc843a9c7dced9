import { type Confirmation, ProducerSendFailed } from '../outcomes.js'
import { type Original, totalWeight } from './parcels.js'

/** Messages that failed together. */
export interface Loss<Value> {
  readonly originals: readonly Original<Value>[]
  readonly isUnconfirmed: boolean
  readonly cause: unknown
}

/** Failures that someone has yet to be told of. Past its limit it only counts them. */
export class Losses<Value> {
  readonly #maxBytes: number
  #kept: Loss<Value>[] = []
  #bytes = 0
  #omitted = 0

  constructor(maxBytes = Infinity) {
    this.#maxBytes = maxBytes
  }

  add(loss: Loss<Value>): void {
    if (this.#bytes >= this.#maxBytes) {
      this.#omitted += loss.originals.length
      return
    }
    // Copied without their encoded forms, which can now be freed.
    const originals = loss.originals.map(({ message, sequence, weight }) => ({ message, sequence, weight }))
    this.#kept.push({ ...loss, originals })
    this.#bytes += totalWeight(originals)
  }

  /** A copy with no limit of its own. */
  fork(): Losses<Value> {
    const copy = new Losses<Value>()
    copy.#kept = [...this.#kept]
    copy.#omitted = this.#omitted
    return copy
  }

  clear(): void {
    this.#kept = []
    this.#bytes = 0
    this.#omitted = 0
  }

  toError(): ProducerSendFailed<Value> | undefined {
    return this.#kept.length > 0 ? sendFailed(this.#kept, [], this.#omitted) : undefined
  }
}

export function sendFailed<Value>(
  losses: readonly Loss<Value>[],
  committed: readonly Confirmation[] = [],
  omitted = 0,
): ProducerSendFailed<Value> {
  const messagesOf = (some: readonly Loss<Value>[]): Original<Value>['message'][] =>
    some
      .flatMap(({ originals }) => originals)
      .sort((a, b) => a.sequence - b.sequence)
      .map(({ message }) => message)
  const unconfirmed = messagesOf(losses.filter(({ isUnconfirmed }) => isUnconfirmed))
  const cause = losses[0]?.cause
  return new ProducerSendFailed({ committed, failed: messagesOf(losses), unconfirmed, omitted, cause })
}
