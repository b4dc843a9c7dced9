import type { Throttle } from '../format/settings.js'
import { slotsOf } from './containers.js'
import { type JobTable, Place, PriorityLine } from './job-table.js'
import type { Queue } from './queue.js'
import { RateWindow } from './rate-window.js'

// Looking further for the next key that is waiting would cost more than a needless reserve.
const LOOK_AHEAD = 64

/** One key's count against the limits. */
export class Gate {
  ready = 0
  leased = 0
  started = 0
  readonly key: string
  readonly held: PriorityLine

  constructor(key: string, table: JobTable) {
    this.key = key
    this.held = new PriorityLine(table)
  }
}

/**
 * Concurrency and rate for each key of a queue. A job becomes ready only if its key could start it now, and
 * is held at the key's gate until then. So a reserve never meets a job that it must pass over.
 */
export class KeyLimits {
  readonly gates = new Map<string, Gate>()
  readonly window = new RateWindow()
  readonly #queue: Queue
  readonly #touched = new Set<Gate>()

  constructor(queue: Queue) {
    this.#queue = queue
  }

  get #limits(): Throttle | undefined {
    return this.#queue.settings.perKey
  }

  /** Undefined if the job has no key or the queue no limits. */
  gateOf(slot: number): Gate | undefined {
    const key = this.#limits && this.#queue.state.profileOf(slot).limitKey
    return key === undefined ? undefined : this.gate(key)
  }

  gate(key: string): Gate {
    let gate = this.gates.get(key)
    if (!gate) {
      gate = new Gate(key, this.#queue.state.jobs)
      this.gates.set(key, gate)
    }
    this.#touched.add(gate)
    return gate
  }

  hasRoom({ ready, leased, started }: Gate): boolean {
    const { concurrency = Infinity, rateLimit } = this.#limits ?? {}
    return ready + leased < concurrency && ready + started < (rateLimit?.max ?? Infinity)
  }

  /** Keeps the gate's counts as a job enters (1) or leaves (-1) a place. */
  count(slot: number, place: Place, change: 1 | -1): void {
    if (place !== Place.ready && place !== Place.leased) return
    const gate = this.gateOf(slot)
    if (gate) gate[place === Place.ready ? 'ready' : 'leased'] += change
  }

  noteStart(slot: number): void {
    const gate = this.#limits?.rateLimit && this.gateOf(slot)
    if (gate) this.addStarts(this.#queue.state.now, 1, gate.key)
  }

  addStarts(at: number, count: number, key: string): void {
    this.gate(key).started += count
    this.window.add(at, count, key)
  }

  /** When the oldest start leaves the window. */
  get slidesAt(): number {
    return this.window.oldestAt + (this.#limits?.rateLimit?.perMs ?? 0)
  }

  /** No later than when the window next lets a held job through. */
  get opensAt(): number {
    if (this.#queue.sizes[Place.throttled] === 0) return Infinity
    for (let index = 0; index < this.window.starts.length; index++) {
      const [at, , key] = this.window.starts.peekAt(index) ?? [0, 0, '']
      const isAwaited = index === LOOK_AHEAD || this.gates.get(key)?.held.size
      if (isAwaited) return at + (this.#limits?.rateLimit?.perMs ?? 0)
    }
    return Infinity
  }

  slide(): void {
    const gone = this.window.slide(this.#queue.state.now - (this.#limits?.rateLimit?.perMs ?? 0))
    for (const [, count, key] of gone) this.gate(key).started -= count
  }

  /** Lets through what the gates touched since the last call now have room for, and forgets idle ones. */
  open(): void {
    if (this.#touched.size === 0) return
    for (const gate of this.#touched) {
      while (gate.held.size > 0 && this.hasRoom(gate)) {
        const slot = gate.held.first
        this.#queue.take(slot)
        this.#queue.state.stampArrival(slot)
        this.#queue.put(slot, Place.ready)
      }
      if (gate.ready + gate.leased + gate.started + gate.held.size === 0) this.gates.delete(gate.key)
    }
    this.#touched.clear()
  }

  /** After the limits have changed: counts again, and holds back the ready jobs that no longer fit. */
  recount(): void {
    const queue = this.#queue
    this.slide()
    for (const key of this.gates.keys()) Object.assign(this.gate(key), { ready: 0, leased: 0 })
    for (const slot of slotsOf(queue.leased)) this.count(slot, Place.leased, 1)
    const surplus: number[] = []
    for (const line of queue.sortedLines()) {
      for (const slot of slotsOf(line)) {
        const gate = this.gateOf(slot)
        if (gate && !this.hasRoom(gate)) surplus.push(slot)
        this.count(slot, Place.ready, 1)
      }
    }
    for (const slot of surplus.reverse()) {
      queue.take(slot)
      queue.put(slot, Place.throttled, 'front')
    }
  }
}
