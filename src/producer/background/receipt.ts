import { deferred, ignore } from '../../base/waiting.js'
import type { Confirmation } from '../outcomes.js'
import { type Loss, sendFailed } from './losses.js'
import type { Parcel } from './parcels.js'

/** The outcome of one `deliver` call, whose messages may travel in several requests. */
export class Receipt<Value> {
  readonly #outcome = deferred<Confirmation[]>()
  readonly #committed: Confirmation[] = []
  readonly #losses: Loss<Value>[] = []
  #left: number

  constructor(count: number) {
    this.#left = count
    // Its caller may have stopped waiting.
    this.settled.catch(ignore)
    this.#count(0)
  }

  get settled(): Promise<Confirmation[]> {
    return this.#outcome.promise
  }

  confirm(confirmation: Confirmation): void {
    this.#committed.push(confirmation)
    this.#count(confirmation.count)
  }

  fail(loss: Loss<Value>): void {
    this.#losses.push(loss)
    this.#count(loss.originals.length)
  }

  #count(settled: number): void {
    this.#left -= settled
    if (this.#left > 0) return
    if (this.#losses.length > 0) this.#outcome.reject(sendFailed(this.#losses, this.#committed))
    else this.#outcome.resolve(this.#committed)
  }
}

/** Visits each stretch of parcels that one `deliver` call put side by side. */
export function forEachReceipt<Value>(
  parcels: readonly Parcel<Value>[],
  visit: (receipt: Receipt<Value>, start: number, end: number) => void,
): void {
  for (let start = 0, end = 1; end <= parcels.length; end++) {
    const receipt = parcels[start]?.receipt
    if (end < parcels.length && parcels[end]?.receipt === receipt) continue
    if (receipt) visit(receipt, start, end)
    start = end
  }
}
