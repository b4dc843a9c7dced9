import type { Emitter } from '../../base/emitter.js'
import { messageOf } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { Pulse } from '../../base/waiting.js'
import { LeaseLost, PermanentFailure, RetryLater } from '../errors.js'
import type { JobLog } from '../log/job-log.js'
import { encodeResult, encodeUnstorable } from '../outcomes.js'
import { heldBy } from '../state/leases.js'
import { NONE } from '../state/rows.js'
import { Held } from './held.js'
import { RunningJob } from './job.js'
import type { Lease } from './lease.js'
import type { AckGroup, Failure, Settler } from './settler.js'
import type { WorkerEvents } from './worker-options.js'

/** A worker's leases: renews them, notices their loss, and records one outcome for each. */
export class Holdings {
  /** Outcomes that the broker has yet to confirm. */
  reporting = 0
  readonly reported: Pulse
  readonly #log: JobLog
  readonly #settler: Settler
  readonly #events: Emitter<WorkerEvents>
  readonly #leaseMs: number
  /** In no order. A Set would hash every job, and keep finished ones alive through young collections. */
  readonly #held: Held[] = []
  #acking: { group: AckGroup; members: Held[] } | undefined
  readonly #typesWarnedOf = new Set<string>()
  #added = 0
  #interruptions = 0
  #renewal: { dueAt: number; cancel(): void } | undefined
  #isRenewing = false
  #stall = { ms: 0, endedAt: -Infinity }

  constructor(settler: Settler, events: Emitter<WorkerEvents>, leaseMs: number) {
    this.#log = settler.log
    this.#settler = settler
    this.#events = events
    this.#leaseMs = leaseMs
    this.reported = new Pulse(this.#log.runtime.clock)
    this.#log.replica.on('changed', this.#lookForLosses).on('loaded', this.#distrust)
  }

  add(lease: Lease): Held {
    const held = new Held(lease, new RunningJob(lease, this.#settler), this.#added++, this.#held.length)
    this.#held.push(held)
    if (!this.#renewal) this.#scheduleRenewal()
    return held
  }

  complete(held: Held, result: unknown): void {
    if (!this.#end(held)) return
    held.result = result
    const group = this.#settler.ack(held.lease, result === undefined ? '' : this.#encode(held))
    // A group is answered only after it has stopped taking members.
    if (this.#acking?.group === group) this.#acking.members.push(held)
    else this.#awaitAcks(group, [held])
  }

  fail(held: Held, error: unknown): void {
    if (!this.#end(held)) return
    // If we aborted it for want of a renewal, the lease's expiry will use the attempt.
    if (held.lease.abortReason instanceof LeaseLost) this.#announceLoss(held)
    else this.#report(this.#nack(held, failureOf(error)))
  }

  /** At no cost in attempts. Handlers that are running get the reason. */
  handBack(jobs: readonly Held[] = this.#inOrder(), reason?: unknown): void {
    const leases = jobs.filter((held) => this.#end(held)).map(({ lease }) => lease)
    this.release(leases)
    if (reason) for (const lease of leases) lease.abort(reason)
  }

  release(leases: readonly Lease[]): void {
    if (leases.length > 0) this.#report(this.#settler.release(leases))
  }

  close(): void {
    this.#renewal?.cancel()
    this.#log.replica.off('changed', this.#lookForLosses).off('loaded', this.#distrust)
  }

  #end(held: Held): boolean {
    if (held.isOver) return false
    held.isOver = true
    const last = this.#held.pop() as Held
    if (last !== held) {
      last.place = held.place
      this.#held[held.place] = last
    }
    return true
  }

  #inOrder(): Held[] {
    return this.#held.toSorted((a, b) => a.number - b.number)
  }

  #awaitAcks(group: AckGroup, members: Held[]): void {
    this.#acking = { group, members }
    this.#report(
      group.refused.then((refused) => {
        if (this.#acking?.group === group) this.#acking = undefined
        this.#announceAcks(members, refused)
      }),
    )
  }

  #report(write: Promise<unknown>): void {
    this.reporting++
    write
      .catch((error: unknown) => reportTrouble(this.#log, this.#events, error))
      .finally(() => {
        this.reporting--
        this.reported.notify()
      })
  }

  async #nack(held: Held, failure: Failure): Promise<void> {
    const { job } = held
    const { error } = failure
    const verdict = await this.#settler.nack(held.lease, failure)
    if (verdict === 'lost') this.#announceLoss(held)
    else if (!failure.refund) this.#events.emit('failed', job, error)
    if (verdict !== 'dead' || this.#events.emit('dead', job, error)) return
    const message = `Job ${job.id} of type ${show(job.type)} is dead: ${show(messageOf(error))}`
    this.#log.runtime.logger.warn(message, { error })
  }

  #announceAcks(members: readonly Held[], refused: readonly string[]): void {
    const isHeard = this.#events.listenerCount('completed') > 0
    if (!isHeard && refused.length === 0) return
    for (const held of members) {
      if (refused.includes(held.job.id)) this.#announceLoss(held)
      else this.#events.emit('completed', held.job, held.result)
    }
  }

  /** The work is done, so the job completes even if its result cannot be kept. */
  #encode({ job, result }: Held): string {
    try {
      return encodeResult(result)
    } catch (error) {
      if (this.#typesWarnedOf.size < this.#typesWarnedOf.add(job.type).size) {
        this.#log.runtime.logger.warn(
          `A result of type ${show(job.type)} was not stored: ${messageOf(error)}`,
          { error },
        )
      }
      return encodeUnstorable(error)
    }
  }

  #scheduleRenewal(): void {
    const { clock } = this.#log.runtime
    const delayMs = this.#leaseMs / 3
    const cancel = clock.setTimer(delayMs, () => this.#renew(), { background: true })
    this.#renewal = { dueAt: clock.monotonic() + delayMs, cancel }
  }

  #renew(): void {
    this.#noteStall()
    this.#renewal = undefined
    if (this.#held.length === 0) return
    this.#scheduleRenewal()
    const held = this.#inOrder()
    if (this.#isRenewing) {
      // The broker is out of reach, and another worker may be running these by now.
      const now = this.#log.now()
      for (const { lease } of held)
        if (lease.expiresAt <= now) lease.abort(new LeaseLost(lease.id, 'expired'))
      return
    }
    this.#isRenewing = true
    this.#settler
      .extend(
        held.map(({ lease }) => lease),
        this.#leaseMs,
      )
      .then((lost) => {
        for (const each of held) if (lost.includes(each.lease) && this.#end(each)) this.#announceLoss(each)
      })
      .catch((error: unknown) => reportTrouble(this.#log, this.#events, error))
      .finally(() => {
        this.#isRenewing = false
      })
  }

  /** A renewal timer that is overdue shows that something held the event loop. */
  #noteStall(): void {
    const now = this.#log.runtime.clock.monotonic()
    const ms = now - (this.#renewal?.dueAt ?? now)
    if (ms >= this.#leaseMs / 3) this.#stall = { ms, endedAt: now }
  }

  readonly #distrust = (): void => {
    this.#interruptions = -1
  }

  readonly #lookForLosses = (): void => {
    const { state } = this.#log.replica
    if (state.interruptions === this.#interruptions) return
    this.#interruptions = state.interruptions
    for (const held of this.#inOrder()) {
      if (heldBy(state, held.lease.id, held.lease.token) === NONE && this.#end(held)) this.#announceLoss(held)
    }
  }

  #announceLoss({ lease, job }: Held): void {
    const { clock, logger } = this.#log.runtime
    this.#noteStall()
    const blocked = `. The event loop was blocked for at least ${Math.round(this.#stall.ms)} ms, so it could not be renewed`
    const isStallToBlame = clock.monotonic() - this.#stall.endedAt < 2 * this.#leaseMs
    const error = lease.lost(this.#log.replica.state, isStallToBlame ? blocked : undefined)
    if (error.reason !== 'cancelled') logger.warn(error.message, { jobId: job.id, queue: job.queue })
    lease.abort(error)
    this.#events.emit('leaseLost', job, error)
  }
}

function failureOf(error: unknown): Failure {
  if (error instanceof PermanentFailure) return { error, retry: 'dead-letter' }
  if (!(error instanceof RetryLater)) return { error, retry: 'default' }
  const { afterMs, countAttempt } = error
  return { error, retry: afterMs === undefined ? 'default' : { afterMs }, refund: !countAttempt }
}

export function reportTrouble(log: JobLog, events: Emitter<WorkerEvents>, error: unknown): void {
  if (log.topic.link.closed.aborted || events.emit('error', error)) return
  log.runtime.logger.error(`A worker on job log ${show(log.name)} failed: ${messageOf(error)}`, { error })
}
