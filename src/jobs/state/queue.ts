import { DEFAULT_SETTINGS, type QueueSettings } from '../format/settings.js'
import { type Container, RowHeap, RowList } from './containers.js'
import { Place, PriorityLine } from './job-table.js'
import { KeyLimits } from './key-limits.js'
import { RateWindow } from './rate-window.js'
import type { JobState } from './state.js'

export interface WorkerSighting {
  seenAt: number
  /** The offset of its latest reserve that won a job here, or -1. */
  wonAt: number
  types: readonly string[] | undefined
}

/** One queue's settings and the containers that its jobs move between. */
export class Queue {
  readonly name: string
  readonly state: JobState
  settings: QueueSettings = DEFAULT_SETTINGS
  isConfigured = false
  paused = false
  totals = { enqueued: 0, completed: 0, failed: 0, dead: 0 }
  recentErrors: [at: number, error: string][] = []
  readonly workers = new Map<string, WorkerSighting>()

  /** How many jobs are in each place. */
  readonly sizes: Record<Place, number> = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0] as const
  /** Ready jobs by type, so that a worker can pass over the types that it does not know. */
  readonly lines = new Map<string, PriorityLine>()
  readonly scheduled: RowHeap
  readonly leased: RowHeap
  /** For each ordering key that a job holds, the jobs behind that one. */
  readonly lanes = new Map<string, RowList>()
  readonly awaitingParents: RowList
  readonly dead: RowList
  /** Completed and cancelled. */
  readonly finished: RowList
  readonly pinned: RowList

  readonly rate = new RateWindow()
  readonly keyLimits = new KeyLimits(this)
  readonly debounced = new Map<string, number>()
  /** Its idempotency keys, oldest first. */
  readonly keys: RowList
  isTouched = false

  constructor(name: string, state: JobState) {
    this.name = name
    this.state = state
    this.scheduled = new RowHeap(state.jobs)
    this.leased = new RowHeap(state.jobs)
    this.awaitingParents = new RowList(state.jobs)
    this.dead = new RowList(state.jobs)
    this.finished = new RowList(state.jobs)
    this.pinned = new RowList(state.jobs)
    this.keys = new RowList(state.idempotencyKeys)
  }

  get blocked(): number {
    return this.sizes[Place.behindKey] + this.sizes[Place.awaitingParents] + this.sizes[Place.throttled]
  }

  /** Unfinished jobs. */
  get depth(): number {
    return this.sizes[Place.ready] + this.scheduled.size + this.leased.size + this.blocked
  }

  /** How many more jobs its own limits let it start now. */
  get room(): number {
    if (this.paused) return 0
    const { concurrency = Infinity, rateLimit } = this.settings
    return Math.max(
      0,
      Math.min(concurrency - this.leased.size, (rateLimit?.max ?? Infinity) - this.rate.total),
    )
  }

  /** When the passing of time could next make a job available. */
  get deadline(): number {
    const isRateBound =
      this.sizes[Place.ready] > 0 && this.rate.total >= (this.settings.rateLimit?.max ?? Infinity)
    const rateOpensAt = isRateBound ? this.rateSlidesAt : Infinity
    return Math.min(this.scheduled.firstTime, this.leased.firstTime, rateOpensAt, this.keyLimits.opensAt)
  }

  get rateSlidesAt(): number {
    return this.rate.oldestAt + (this.settings.rateLimit?.perMs ?? 0)
  }

  /** When retention next removes a job. */
  get expiresAt(): number {
    const { keepCompletedMs, keepDeadMs } = this.settings
    return Math.min(this.finished.firstTime + keepCompletedMs, this.dead.firstTime + keepDeadMs)
  }

  /** Puts a job that is in no container into the one for the place. */
  put(slot: number, place: Place, end: 'back' | 'front' = 'back'): void {
    this.state.jobs.setPlace(slot, place)
    const container = this.#containerOf(slot, place)
    if (end === 'front' && container instanceof PriorityLine) container.unshift(slot)
    else container.push(slot)
    this.#count(slot, place, 1)
  }

  /** Takes a job out of its container, and returns where it was. */
  take(slot: number): Place {
    const place = this.state.jobs.place(slot)
    const container = this.#containerOf(slot, place)
    container.remove(slot)
    if (place === Place.ready && container.size === 0) this.lines.delete(this.state.profileOf(slot).type)
    this.#count(slot, place, -1)
    return place
  }

  /** In an order that does not depend on the replica. */
  sortedLines(): PriorityLine[] {
    return [...this.lines.keys()].sort().map((type) => this.lines.get(type) as PriorityLine)
  }

  /** The containers of blocked jobs. */
  *obstacles(): Generator<Container> {
    for (const { held } of this.keyLimits.gates.values()) yield held
    yield* this.lanes.values()
    yield this.awaitingParents
  }

  *containers(): Generator<Container> {
    yield this.leased
    yield* this.sortedLines()
    yield this.scheduled
    yield* this.obstacles()
    yield* [this.dead, this.finished, this.pinned]
  }

  #count(slot: number, place: Place, change: 1 | -1): void {
    this.sizes[place] += change
    if (this.settings.perKey) this.keyLimits.count(slot, place, change)
    if (!this.isTouched) this.state.touch(this)
  }

  #containerOf(slot: number, place: Place): Container {
    switch (place) {
      case Place.ready:
        return this.#line(this.state.profileOf(slot).type)
      case Place.scheduled:
        return this.scheduled
      case Place.leased:
        return this.leased
      case Place.behindKey:
        return this.lanes.get(this.state.profileOf(slot).orderingKey as string) as RowList
      case Place.awaitingParents:
        return this.awaitingParents
      case Place.throttled:
        return this.keyLimits.gate(this.state.profileOf(slot).limitKey as string).held
      case Place.dead:
        return this.dead
      case Place.completed:
      case Place.cancelled:
        return this.finished
      case Place.pinned:
        return this.pinned
    }
  }

  #line(type: string): PriorityLine {
    let line = this.lines.get(type)
    if (!line) {
      line = new PriorityLine(this.state.jobs)
      this.lines.set(type, line)
    }
    return line
  }
}
