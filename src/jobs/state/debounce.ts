import type { Details } from './details.js'
import { isFinished, Place } from './job-table.js'
import { finish } from './lifecycle.js'
import type { Queue } from './queue.js'

/** The job that a new one with this key would replace: the latest, unless it is running. */
export function replaceable(queue: Queue, key: string | undefined): number | undefined {
  const slot = key === undefined ? undefined : queue.debounced.get(key)
  return slot !== undefined && queue.state.jobs.place(slot) !== Place.leased ? slot : undefined
}

export function debounce(queue: Queue, key: string, slot: number): void {
  const { state } = queue
  const old = replaceable(queue, key)
  if (old !== undefined)
    finish(state, old, { type: 'cancelled', at: state.now, replacedBy: state.jobs.id(slot) })
  // It may have depended on the job that it replaced.
  if (isFinished(state.jobs.place(slot))) return
  // Only the latest job carries the key, so that a snapshot needs no list of them.
  const running = queue.debounced.get(key)
  if (running !== undefined) state.jobs.details(running).debounceKey = undefined
  state.jobs.details(slot).debounceKey = key
  queue.debounced.set(key, slot)
}

export function releaseDebounceKey(queue: Queue, details: Details): void {
  queue.debounced.delete(details.debounceKey as string)
  details.debounceKey = undefined
}
