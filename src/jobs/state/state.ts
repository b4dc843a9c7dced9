import type { Landmark } from '../format/message.js'
import { ARRIVAL } from './containers.js'
import { IdempotencyKeys } from './idempotency.js'
import { JobTable } from './job-table.js'
import { Ledger } from './ledger.js'
import { type Profile, Profiles } from './profiles.js'
import { Queue } from './queue.js'
import { Schedules } from './schedules.js'
import { Writers } from './writers.js'

/** All that the records of a job log add up to. Only `applyMessage` and a snapshot's reader change it. */
export class JobState {
  /** The message applied last. */
  last: Landmark | undefined
  /** The broker's timestamp on it. The state knows no other time. */
  now = 0
  arrivals = 0
  /** Messages that were no job records. */
  skipped = 0
  sweptAt = 0
  readonly jobs = new JobTable()
  readonly profiles = new Profiles()
  readonly idempotencyKeys = new IdempotencyKeys()
  readonly queues = new Map<string, Queue>()
  readonly writers = new Writers()
  readonly schedules = new Schedules()
  readonly ledger = new Ledger()
  /** For each bridged partition, the timestamp and offset of its last message that became a job. */
  readonly sources = new Map<string, readonly [number, number]>()

  // The rest is bookkeeping of this replica, which no verdict depends on and no snapshot holds.

  /** No queue has anything due before this. */
  quietUntil = 0
  readonly touched: Queue[] = []
  /** Rises whenever a job is taken from a worker that may still be running it. */
  interruptions = 0
  onFinished: ((slot: number) => void) | undefined

  /** The offset to read next. */
  get position(): number {
    return this.last ? this.last.offset + 1 : 0
  }

  /** Makes it if it is new. */
  queue(name: string): Queue {
    let queue = this.queues.get(name)
    if (!queue) {
      queue = new Queue(name, this)
      this.queues.set(name, queue)
    }
    return queue
  }

  profileOf(slot: number): Profile {
    return this.profiles.get(this.jobs.profileNumber(slot))
  }

  queueOf(slot: number): Queue {
    return this.profileOf(slot).queue
  }

  /** Puts the job behind all that arrived so far. */
  stampArrival(slot: number): void {
    this.arrivals = (this.arrivals + 1) | 0
    this.jobs.set(slot, ARRIVAL, this.arrivals)
  }

  /** Has the queue tidied once the record in hand is applied. */
  touch(queue: Queue): void {
    if (queue.isTouched) return
    queue.isTouched = true
    this.touched.push(queue)
  }
}
