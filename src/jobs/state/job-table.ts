import { counterOf, Origin } from '../format/ids.js'
import { RowList } from './containers.js'
import { Details, type Pointer } from './details.js'
import { DATA, KEY, NONE, RowTable } from './rows.js'

/** Where a job is. Snapshots store these numbers. */
export const Place = {
  ready: 0,
  scheduled: 1,
  leased: 2,
  behindKey: 3,
  awaitingParents: 4,
  throttled: 5,
  dead: 6,
  completed: 7,
  cancelled: 8,
  /** Completed and past its retention, but a child may still read its result. */
  pinned: 9,
} as const
export type Place = (typeof Place)[keyof typeof Place]

export function isFinished(place: Place): boolean {
  return place >= Place.dead
}

// The data words after the arrival number. From the low bits up, STATUS holds the place (4 bits), the priority
// (4), the top of the payload's offset (8) and its index in that message (16). PROFILE holds the payload's
// weight as a power of two (5) and the number of the job's profile.
const OFFSET = DATA + 1
const STATUS = DATA + 2
export const PROFILE = DATA + 3
export const WEIGHT_BITS = 5
export const WEIGHT_MASK = (1 << WEIGHT_BITS) - 1

/**
 * One row for each job. Its time is when a waiting job is or was due, when a lease expires, or when the job
 * finished.
 */
export class JobTable extends RowTable<Details> {
  readonly origin = new Origin()

  /** `NONE` for an unknown job. */
  slotOf(id: string): number {
    const { high, low } = this.origin.read(id)
    return this.find(high, low, counterOf(id))
  }

  id(slot: number): string {
    return this.origin.format(this.get(slot, KEY), this.get(slot, KEY + 1), this.get(slot, KEY + 2))
  }

  initialise(slot: number, priority: number, profile: number): void {
    this.set(slot, STATUS, priority << 4)
    this.set(slot, PROFILE, profile << WEIGHT_BITS)
  }

  place(slot: number): Place {
    return (this.get(slot, STATUS) & 0xf) as Place
  }

  setPlace(slot: number, place: Place): void {
    this.set(slot, STATUS, (this.get(slot, STATUS) & ~0xf) | place)
  }

  priority(slot: number): number {
    return (this.get(slot, STATUS) >> 4) & 0xf
  }

  profileNumber(slot: number): number {
    return this.get(slot, PROFILE) >>> WEIGHT_BITS
  }

  payloadOffset(slot: number): number {
    return ((this.get(slot, STATUS) >> 8) & 0xff) * 2 ** 32 + (this.get(slot, OFFSET) >>> 0)
  }

  payloadIndex(slot: number): number {
    return this.get(slot, STATUS) >>> 16
  }

  payloadWeight(slot: number): number {
    return 1 << (this.get(slot, PROFILE) & WEIGHT_MASK)
  }

  setPayload(slot: number, { offset, index, weight }: Pointer): void {
    this.set(slot, OFFSET, offset | 0)
    this.set(slot, STATUS, (this.get(slot, STATUS) & 0xff) | ((offset / 2 ** 32) << 8) | (index << 16))
    this.set(slot, PROFILE, (this.get(slot, PROFILE) & ~WEIGHT_MASK) | (32 - Math.clz32(weight)))
  }

  /** Makes them if the job has none yet. */
  details(slot: number): Details {
    return this.attachment(slot) ?? this.attach(slot, new Details())
  }
}

/** Jobs by priority, and equals in order of arrival. */
export class PriorityLine {
  size = 0
  readonly #table: JobTable
  readonly #lists: (RowList | undefined)[] = []
  /** A bit for each priority that has a job. */
  #occupied = 0

  constructor(table: JobTable) {
    this.#table = table
  }

  get first(): number {
    return this.size === 0 ? NONE : this.#list(31 - Math.clz32(this.#occupied)).first
  }

  after(slot: number): number {
    const priority = this.#table.priority(slot)
    const next = this.#list(priority).after(slot)
    const lower = this.#occupied & ((1 << priority) - 1)
    return next !== NONE || lower === 0 ? next : this.#list(31 - Math.clz32(lower)).first
  }

  /** The earliest time among the first jobs of each priority. */
  get oldestTime(): number {
    return this.#lists.reduce((oldest, list) => Math.min(oldest, list?.firstTime ?? Infinity), Infinity)
  }

  push(slot: number): void {
    this.#grow(slot).push(slot)
  }

  unshift(slot: number): void {
    this.#grow(slot).unshift(slot)
  }

  remove(slot: number): void {
    const priority = this.#table.priority(slot)
    const list = this.#list(priority)
    list.remove(slot)
    if (list.size === 0) this.#occupied &= ~(1 << priority)
    this.size--
  }

  #list(priority: number): RowList {
    return this.#lists[priority] as RowList
  }

  #grow(slot: number): RowList {
    const priority = this.#table.priority(slot)
    this.#occupied |= 1 << priority
    this.size++
    this.#lists[priority] ??= new RowList(this.#table)
    return this.#list(priority)
  }
}
