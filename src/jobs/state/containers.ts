import { DATA, NEXT, NONE, PREVIOUS, type RowTable } from './rows.js'

/** A row is in one container at a time, which uses its link words. */
export interface Container {
  readonly size: number
  /** `NONE` if it is empty. */
  readonly first: number
  after(slot: number): number
  push(slot: number): void
  remove(slot: number): void
}

export function* slotsOf(container: Container): Generator<number> {
  for (let slot = container.first; slot !== NONE; slot = container.after(slot)) yield slot
}

/** The word that numbers rows by arrival. It wraps around, so compare with `arrivedBefore`. */
export const ARRIVAL = DATA

export function arrivedBefore(table: RowTable<unknown>, a: number, b: number): boolean {
  return ((table.get(a, ARRIVAL) - table.get(b, ARRIVAL)) | 0) < 0
}

/** First in, first out. */
export class RowList implements Container {
  size = 0
  first = NONE
  #last = NONE
  readonly #table: RowTable<unknown>

  constructor(table: RowTable<unknown>) {
    this.#table = table
  }

  /** The time of the first row, or Infinity. */
  get firstTime(): number {
    return this.first === NONE ? Infinity : this.#table.time(this.first)
  }

  after(slot: number): number {
    return this.#table.get(slot, NEXT)
  }

  push(slot: number): void {
    this.#link(this.#last, slot)
    this.#link(slot, NONE)
    this.size++
  }

  unshift(slot: number): void {
    this.#link(slot, this.first)
    this.#link(NONE, slot)
    this.size++
  }

  remove(slot: number): void {
    this.#link(this.#table.get(slot, PREVIOUS), this.#table.get(slot, NEXT))
    this.size--
  }

  #link(previous: number, next: number): void {
    if (previous === NONE) this.first = next
    else this.#table.set(previous, NEXT, next)
    if (next === NONE) this.#last = previous
    else this.#table.set(next, PREVIOUS, previous)
  }
}

/** Earliest time first, then by arrival. Pushing rows in the order of `after` rebuilds the same heap. */
export class RowHeap implements Container {
  size = 0
  #slots = new Int32Array(8)
  readonly #table: RowTable<unknown>

  constructor(table: RowTable<unknown>) {
    this.#table = table
  }

  get first(): number {
    return this.size === 0 ? NONE : this.#at(0)
  }

  /** The time of the first row, or Infinity. */
  get firstTime(): number {
    return this.size === 0 ? Infinity : this.#table.time(this.#at(0))
  }

  after(slot: number): number {
    const index = this.#table.get(slot, PREVIOUS) + 1
    return index < this.size ? this.#at(index) : NONE
  }

  push(slot: number): void {
    if (this.size === this.#slots.length) this.#resize(this.size * 2)
    this.#settle(slot, this.size++)
  }

  remove(slot: number): void {
    const last = this.#at(--this.size)
    if (last !== slot) this.#settle(last, this.#table.get(slot, PREVIOUS))
    if (this.#slots.length > 4096 && this.size * 4 < this.#slots.length) this.#resize(this.#slots.length / 2)
  }

  /** Puts the row into the hole at `start`, or as far above or below it as its time requires. */
  #settle(slot: number, start: number): void {
    let hole = start
    while (hole > 0 && this.#before(slot, this.#at((hole - 1) >> 1))) {
      this.#put(this.#at((hole - 1) >> 1), hole)
      hole = (hole - 1) >> 1
    }
    for (let child = hole * 2 + 1; child < this.size; child = hole * 2 + 1) {
      if (child + 1 < this.size && this.#before(this.#at(child + 1), this.#at(child))) child++
      if (!this.#before(this.#at(child), slot)) break
      this.#put(this.#at(child), hole)
      hole = child
    }
    this.#put(slot, hole)
  }

  #before(a: number, b: number): boolean {
    const difference = this.#table.time(a) - this.#table.time(b)
    return difference === 0 ? arrivedBefore(this.#table, a, b) : difference < 0
  }

  #at(index: number): number {
    return this.#slots[index] as number
  }

  #put(slot: number, index: number): void {
    this.#slots[index] = slot
    this.#table.set(slot, PREVIOUS, index)
  }

  #resize(length: number): void {
    const slots = new Int32Array(length)
    slots.set(this.#slots.subarray(0, this.size))
    this.#slots = slots
  }
}
