import { releaseDebounceKey } from './debounce.js'
import { leaveFamily, type Orphan } from './dependencies.js'
import type { DeadCause, JobEvent } from './details.js'
import { isFinished, Place } from './job-table.js'
import { STEP_COST } from './ledger.js'
import { passKeyOn } from './ordering.js'
import type { JobState } from './state.js'

/**
 * Sends a job that is in no container, and whose turn on its ordering key has come, as far as it can go: it
 * waits for its parents, then for its time, then for its key's limits, and then it is ready.
 */
export function advance(state: JobState, slot: number, end: 'back' | 'front' = 'back'): void {
  const queue = state.queueOf(slot)
  if (end === 'back') state.stampArrival(slot)
  if (state.jobs.attachment(slot)?.family?.waitingOn) queue.put(slot, Place.awaitingParents)
  else if (state.jobs.time(slot) > state.now) queue.put(slot, Place.scheduled)
  else {
    const gate = queue.keyLimits.gateOf(slot)
    const isHeld = gate && (gate.held.size > 0 || !queue.keyLimits.hasRoom(gate))
    queue.put(slot, isHeld ? Place.throttled : Place.ready, end)
  }
}

type Ending = Extract<JobEvent, { type: 'completed' | 'cancelled' | 'dead' }>

/** Records a job's one outcome, and dead-letters whoever depended on a better one. */
export function finish(state: JobState, slot: number, ending: Ending): void {
  const orphans: Orphan[] = []
  finishOne(state, slot, ending, orphans)
  bury(state, orphans)
}

/** All of them get this outcome, even those that depend on one another. */
export function finishTogether(state: JobState, slots: Iterable<number>, ending: Ending): void {
  const orphans: Orphan[] = []
  for (const slot of slots) finishOne(state, slot, ending, orphans)
  bury(state, orphans)
}

// A list that grows, not recursion: a chain of dependants can be longer than the stack is deep.
function bury(state: JobState, orphans: Orphan[]): void {
  for (const [child, parent] of orphans) {
    if (isFinished(state.jobs.place(child))) continue
    finishOne(state, child, { type: 'dead', at: state.now, cause: 'dependency-failed', parent }, orphans)
  }
}

export function deadLetter(state: JobState, slot: number, cause: DeadCause): void {
  finish(state, slot, { type: 'dead', at: state.now, cause })
}

function finishOne(state: JobState, slot: number, ending: Ending, orphans: Orphan[]): void {
  const { queue, orderingKey } = state.profileOf(slot)
  const details = state.jobs.details(slot)
  const from = queue.take(slot)
  if (details.lease !== undefined && details.leaseEnd !== 'ack') state.interruptions++
  details.record(ending)
  state.jobs.setTime(slot, state.now)
  queue.put(slot, Place[ending.type])
  if (ending.type !== 'cancelled') queue.totals[ending.type]++
  state.ledger.replayCost += STEP_COST

  if (orderingKey !== undefined && from !== Place.behindKey) {
    if (ending.type === 'dead' && queue.settings.deadBlocksKey) details.holdsKey = true
    else passKeyOn(queue, orderingKey)
  }
  if (details.debounceKey !== undefined) releaseDebounceKey(queue, details)
  if (details.family) leaveFamily(state, slot, details.family, orphans)
  state.onFinished?.(slot)
}

/** Lets go of the ordering key that a dead job was blocking, if it was. */
export function unblockKey(state: JobState, slot: number): void {
  const details = state.jobs.attachment(slot)
  if (!details?.holdsKey) return
  details.holdsKey = undefined
  const { queue, orderingKey } = state.profileOf(slot)
  passKeyOn(queue, orderingKey as string)
}

/** Removes a finished job for good, or once no child can need its result. */
export function forget(state: JobState, slot: number): void {
  const profile = state.profileOf(slot)
  unblockKey(state, slot)
  if (profile.queue.take(slot) === Place.completed && state.jobs.attachment(slot)?.family?.readers) {
    profile.queue.put(slot, Place.pinned)
    return
  }
  state.jobs.delete(slot)
  state.profiles.release(profile)
}
