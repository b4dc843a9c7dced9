import type { Family } from './details.js'
import { isFinished, Place } from './job-table.js'
import { advance, forget } from './lifecycle.js'
import { NONE } from './rows.js'
import type { JobState } from './state.js'

/** A job whose parent has ended badly. */
export type Orphan = [child: number, parent: string]

function familyOf(state: JobState, slot: number): Family {
  const details = state.jobs.details(slot)
  details.family ??= { parents: [], waitingOn: 0, children: [], readers: 0 }
  return details.family
}

/** Ties a new job to its parents. Returns one that has already ended badly, if any has. */
export function joinFamily(state: JobState, slot: number, parents: readonly string[]): string | undefined {
  const family = familyOf(state, slot)
  const id = state.jobs.id(slot)
  let failedParent: string | undefined
  family.parents = parents
  for (const parentId of parents) {
    const parent = state.jobs.slotOf(parentId)
    // A completed parent that an earlier job of the same record has just unpinned.
    if (parent === NONE) continue
    const place = state.jobs.place(parent)
    familyOf(state, parent).readers++
    if (place === Place.dead || place === Place.cancelled) failedParent ??= parentId
    if (isFinished(place)) continue
    familyOf(state, parent).children.push(id)
    family.waitingOn++
  }
  return failedParent
}

/** For a job that has just finished: lets its parents go, and frees its children or adds them to the orphans. */
export function leaveFamily(state: JobState, slot: number, family: Family, orphans: Orphan[]): void {
  const { jobs } = state
  for (const id of family.parents) {
    const parent = jobs.slotOf(id)
    if (parent === NONE) continue
    if (--familyOf(state, parent).readers === 0 && jobs.place(parent) === Place.pinned) forget(state, parent)
  }
  for (const id of family.children) {
    const child = jobs.slotOf(id)
    if (child === NONE || isFinished(jobs.place(child))) continue
    if (jobs.place(slot) !== Place.completed) orphans.push([child, jobs.id(slot)])
    else if (--familyOf(state, child).waitingOn === 0 && jobs.place(child) === Place.awaitingParents) {
      state.queueOf(child).take(child)
      advance(state, child)
    }
  }
  family.parents = []
  family.children = []
}
