import { isDeepStrictEqual } from 'node:util'
import type { Op } from '../format/ops.js'
import { withChanges } from '../format/settings.js'
import { store } from './admission.js'
import { slotsOf } from './containers.js'
import type { Context } from './context.js'
import { isFinished, Place } from './job-table.js'
import { finish, forget, unblockKey } from './lifecycle.js'
import { NONE } from './rows.js'
import type { JobState } from './state.js'
import { slideRateWindow } from './time.js'

// What operators do to queues and jobs.

export function configure(state: JobState, op: Op<'configure'>): boolean {
  const queue = state.queue(op.queue)
  const old = queue.settings
  const settings = withChanges(old, op.changes)
  if (queue.revision > 0 && isDeepStrictEqual(settings, old)) return true
  queue.settings = settings
  // By the clock, so that it still rises after the log has lost its tail.
  queue.revision = Math.max(queue.revision + 1, state.now)
  state.touch(queue)
  slideRateWindow(queue)
  if (!isDeepStrictEqual(settings.perKey, old.perKey)) queue.keyLimits.recount()
  if (old.deadBlocksKey && !settings.deadBlocksKey) {
    for (const slot of slotsOf(queue.dead)) unblockKey(state, slot)
  }
  return true
}

export function pause(state: JobState, { queue, paused }: Op<'pause'>): boolean {
  state.queue(queue).paused = paused
  return true
}

export function cancel(state: JobState, { ids }: Op<'cancel'>): number {
  const isUnfinished = (slot: number): boolean => slot !== NONE && !isFinished(state.jobs.place(slot))
  const slots = ids.map((id) => state.jobs.slotOf(id)).filter(isUnfinished)
  // Children before parents where the ids allow, so that a child that is named too is cancelled, not orphaned.
  const waitsForParents = (slot: number): number => (state.jobs.attachment(slot)?.family?.waitingOn ? 1 : 0)
  const ordered = slots.reverse().sort((a, b) => waitsForParents(b) - waitsForParents(a))
  let cancelled = 0
  for (const id of ordered.map((slot) => state.jobs.id(slot))) {
    const slot = state.jobs.slotOf(id)
    if (!isUnfinished(slot)) continue
    finish(state, slot, { type: 'cancelled', at: state.now })
    cancelled++
  }
  return cancelled
}

function deadSlot(state: JobState, id: string): number {
  const slot = state.jobs.slotOf(id)
  return slot !== NONE && state.jobs.place(slot) === Place.dead ? slot : NONE
}

export function discard(state: JobState, { ids }: Op<'discard'>): number {
  return ids.filter((id) => {
    const slot = deadSlot(state, id)
    if (slot !== NONE) forget(state, slot)
    return slot !== NONE
  }).length
}

export function replay(state: JobState, { runs: [run], keep }: Op<'replay'>, context: Context): boolean {
  const slot = deadSlot(state, run.spec.replayOf as string)
  if (slot === NONE) return false
  const details = state.jobs.details(slot)
  const inheritsKey = details.holdsKey === true
  details.holdsKey = undefined
  store(state, run, context, 0, inheritsKey)
  if (keep) details.record({ type: 'replayed', at: state.now, as: run.id })
  else forget(state, slot)
  return true
}
