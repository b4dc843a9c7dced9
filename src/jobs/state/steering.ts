import { isDeepStrictEqual } from 'node:util'
import type { Op } from '../format/ops.js'
import { withChanges } from '../format/settings.js'
import { store } from './admission.js'
import { slotsOf } from './containers.js'
import type { Context } from './context.js'
import { isFinished, Place } from './job-table.js'
import { finishTogether, forget, unblockKey } from './lifecycle.js'
import { NONE } from './rows.js'
import type { JobState } from './state.js'
import { slideRateWindow } from './time.js'

// What operators do to queues and jobs.

export function configure(state: JobState, op: Op<'configure'>): boolean {
  const queue = state.queue(op.queue)
  const old = queue.settings
  const settings = withChanges(old, op.changes)
  queue.isConfigured = true
  if (isDeepStrictEqual(settings, old)) return true
  queue.settings = settings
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
  const slots = new Set(ids.map((id) => state.jobs.slotOf(id)).filter(isUnfinished))
  finishTogether(state, slots, { type: 'cancelled', at: state.now })
  return slots.size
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
