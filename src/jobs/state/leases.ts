import { counterOf, idAfter } from '../format/ids.js'
import type { Op, Verdict } from '../format/ops.js'
import type { Context } from './context.js'
import type { Details } from './details.js'
import { isFinished, Place } from './job-table.js'
import { advance, deadLetter, finish } from './lifecycle.js'
import { NONE } from './rows.js'
import type { JobState } from './state.js'

const ERRORS_REMEMBERED = 100

/** The job's slot if the lease still counts, else `NONE`. An expired one counts until the job is leased again. */
export function heldBy(state: JobState, id: string, lease: string): number {
  const slot = state.jobs.slotOf(id)
  return isHeld(state, slot, lease) ? slot : NONE
}

function isHeld({ jobs }: JobState, slot: number, lease: string): boolean {
  const details = slot === NONE ? undefined : jobs.attachment(slot)
  if (details?.lease !== lease || isFinished(jobs.place(slot))) return false
  return details.leaseEnd === undefined || details.leaseEnd === 'expired'
}

/** Whether the lease already ended that way. A caller that never heard the answer may say it again. */
function endedBy(state: JobState, id: string, lease: string, end: Details['leaseEnd']): boolean {
  const slot = state.jobs.slotOf(id)
  const details = slot === NONE ? undefined : state.jobs.attachment(slot)
  return details?.lease === lease && details.leaseEnd === end
}

export function ack(state: JobState, { lease, ids, counts, results }: Op<'ack'>, context: Context): string[] {
  const { jobs } = state
  const completed = { type: 'completed', at: state.now } as const
  const refused: string[] = []
  let body = 0
  for (const [nth, first] of ids.entries()) {
    const { high, low } = jobs.origin.read(first)
    const counter = counterOf(first)
    for (let step = 0; step < (counts?.[nth] ?? 1); step++, body++) {
      const slot = jobs.find(high, low, counter + step)
      if (isHeld(state, slot, lease)) {
        const details = jobs.details(slot)
        details.leaseEnd = 'ack'
        details.outcome = results && context.body(body)
        finish(state, slot, completed)
      } else if (!endedBy(state, idAfter(first, step), lease, 'ack')) refused.push(idAfter(first, step))
    }
  }
  return refused
}

export function nack(state: JobState, op: Op<'nack'>, context: Context): Verdict<'nack'> {
  const { id, lease, error, retryInMs, refund } = op
  const slot = heldBy(state, id, lease)
  if (slot === NONE) {
    if (!endedBy(state, id, lease, 'nack')) return 'lost'
    return state.jobs.place(state.jobs.slotOf(id)) === Place.dead ? 'dead' : 'retry'
  }
  const details = state.jobs.details(slot)
  const failed = { type: 'failed', at: state.now, attempt: details.attempt, error } as const
  details.leaseEnd = 'nack'
  details.outcome = context.body(0)
  if (refund) details.attempt--
  else noteFailure(state, slot, error)
  if (retryInMs === undefined || details.attempt >= state.profileOf(slot).maxAttempts) {
    details.record(failed)
    deadLetter(state, slot, retryInMs === undefined ? 'rejected' : 'attempts-exhausted')
    return 'dead'
  }
  details.record({ ...failed, retryAt: state.now + retryInMs })
  requeue(state, slot, state.now + retryInMs, 'back')
  return 'retry'
}

export function expire(state: JobState, slot: number): void {
  const details = state.jobs.details(slot)
  details.leaseEnd = 'expired'
  details.record({ type: 'lease-expired', at: state.now, attempt: details.attempt })
  noteFailure(state, slot, 'The lease expired')
  if (details.attempt >= state.profileOf(slot).maxAttempts) deadLetter(state, slot, 'lease-expired')
  else requeue(state, slot, state.now, 'back')
}

export function extend(state: JobState, { lease, ids, leaseMs, worker }: Op<'extend'>): string[] {
  return ids.filter((id) => {
    const slot = heldBy(state, id, lease)
    if (slot === NONE || !mayRun(state, slot)) return true
    const queue = state.queueOf(slot)
    const sighting = queue.workers.get(worker)
    if (sighting) sighting.seenAt = state.now
    state.jobs.details(slot).leaseEnd = undefined
    queue.take(slot)
    state.jobs.setTime(slot, state.now + leaseMs)
    queue.put(slot, Place.leased)
    return false
  })
}

/** An expired lease comes back to life only if its place under the limits has not gone to another job. */
function mayRun(state: JobState, slot: number): boolean {
  const place = state.jobs.place(slot)
  const { leased, settings } = state.queueOf(slot)
  return place === Place.leased || (place === Place.ready && leased.size < (settings.concurrency ?? Infinity))
}

export function release(state: JobState, { lease, ids }: Pick<Op<'release'>, 'lease' | 'ids'>): string[] {
  // Each goes to the front, so the last goes first.
  return ids.toReversed().filter((id) => {
    const slot = heldBy(state, id, lease)
    if (slot === NONE) return !endedBy(state, id, lease, 'release')
    const details = state.jobs.details(slot)
    details.leaseEnd = 'release'
    details.attempt--
    details.record({ type: 'released', at: state.now })
    requeue(state, slot, state.now, 'front')
    return false
  })
}

export function abandon(state: JobState, { lease, record }: Op<'abandon'>): boolean {
  const reserve = { writer: lease.slice(0, lease.indexOf('-')), sequence: counterOf(lease) }
  // The verdict is still there: an abandon is either its writer's next record, or that writer has given up.
  const won = state.writers.verdictsOf(reserve)?.[record] as Verdict<'reserve'> | undefined
  release(state, { lease, ids: won ?? [] })
  state.writers.close(reserve, state.now)
  return true
}

export function progress(state: JobState, { lease, id, json }: Op<'progress'>): boolean {
  const slot = heldBy(state, id, lease)
  if (slot !== NONE) state.jobs.details(slot).progress = json
  return slot !== NONE
}

function requeue(state: JobState, slot: number, dueAt: number, end: 'back' | 'front'): void {
  state.queueOf(slot).take(slot)
  state.jobs.setTime(slot, dueAt)
  advance(state, slot, end)
}

function noteFailure(state: JobState, slot: number, error: string): void {
  const { totals, recentErrors } = state.queueOf(slot)
  totals.failed++
  if (recentErrors.push([state.now, error]) > ERRORS_REMEMBERED) recentErrors.shift()
}
