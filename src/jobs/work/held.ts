import type { HandlerParts } from './handlers.js'
import type { RunningJob } from './job.js'
import type { Lease } from './lease.js'

// These are classes since V8, once it has seen a whole reserve's literals survive a collection, makes all later ones
// in old space. There they keep their jobs alive, which costs a drain a sixth of its time.

/** A job in a worker's hands. */
export class Held {
  readonly lease: Lease
  readonly job: RunningJob
  /** Rises in the order of leasing. */
  readonly number: number
  /** Its place among the worker's jobs, until it is over. */
  place: number
  /** Its outcome is on its way, or it was lost or handed back. */
  isOver = false
  result: unknown

  constructor(lease: Lease, job: RunningJob, number: number, place: number) {
    this.lease = lease
    this.job = job
    this.number = number
    this.place = place
  }
}

/** One call of a handler: one job, or a batch of one queue and type. */
export class Call {
  readonly handling: HandlerParts
  readonly members: [Held, ...Held[]]

  constructor(handling: HandlerParts, ...members: Call['members']) {
    this.handling = handling
    this.members = members
  }
}
