import assert from 'node:assert/strict'
import { isUnconfirmed } from '../../src/retry/failures.js'
import type { World } from './world.js'

/** What a handler returns, so that whoever reads a result can tell whether it is the right one. */
export const resultFor = (id: string) => `result of ${id}`

/** Holds what the clients told their users against what the observer saw stored. */
export class Receipts {
  /** Jobs that a caller knows of. */
  readonly ids: string[] = []
  readonly #world: World
  readonly #refused = new Set<number>()
  readonly #deliveries = new Map<string, number>()
  readonly #completions = new Map<string, number>()

  constructor(world: World) {
    this.#world = world
  }

  get #ever() {
    return this.#world.observer.ever
  }

  enqueued(request, { ok = true, id, deduplicated }) {
    if (!ok || deduplicated) this.#refused.add(request.payload.tag)
    if (!ok) return
    const [job] = this.#ever.made.get(id) ?? assert.fail(`lost: ${id} was acknowledged and never made`)
    if (deduplicated) assert.equal(job.idempotencyKey, request.idempotencyKey)
    else assert.deepEqual(JSON.parse(job.body), request.payload)
    // A request that is repeated after its writer was forgotten is answered as its own duplicate.
    if (JSON.parse(job.body).tag === request.payload.tag) this.#refused.delete(request.payload.tag)
    this.ids.push(id)
  }

  failed(requests, error) {
    if (!isUnconfirmed(error)) for (const { payload } of requests) this.#refused.add(payload.tag)
  }

  delivered({ id, attempt, payload }) {
    const leases = this.#ever.leased.get(id) ?? []
    assert(increment(this.#deliveries, id) <= leases.length, `two leases: ${id} ran without one of its own`)
    assert(
      leases.some((lease) => lease.attempt === attempt),
      `${id} ran as an attempt that was never leased`,
    )
    assert.deepEqual(payload, JSON.parse(leases[0].body), `${id} ran with another payload`)
  }

  completed({ id }) {
    const stored = this.#ever.completed.get(id)?.length ?? 0
    assert(increment(this.#completions, id) <= stored, `two outcomes: ${id} was reported complete too often`)
  }

  /** At the end: each request made one job at most, and none if its caller was told so. */
  audit() {
    const tags = new Set()
    for (const { id, body, replayOf, schedule } of this.#world.observer.model.jobs.values()) {
      if (replayOf || schedule) continue
      const { tag } = JSON.parse(body)
      assert(!tags.has(tag), `made twice: request ${tag}`)
      tags.add(tag)
      // A late copy of a message that went with the tail is judged afresh.
      if (!this.#world.tally['lost tail']) assert(!this.#refused.has(tag), `${id} was refused and yet made`)
    }
  }
}

function increment(counts: Map<string, number>, id: string) {
  counts.set(id, (counts.get(id) ?? 0) + 1)
  return counts.get(id)
}
