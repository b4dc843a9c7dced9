import { RowList } from './containers.js'
import { Place } from './job-table.js'
import { advance } from './lifecycle.js'
import type { Queue } from './queue.js'

// One job at a time holds an ordering key, from its turn until its outcome, through delays and retries. The next
// then joins the back of the queue, which is what makes keys take turns.

/** Gives a new job its key, or lines it up behind the holder. */
export function joinLane(queue: Queue, key: string, slot: number): void {
  if (queue.lanes.has(key)) {
    queue.state.stampArrival(slot)
    queue.put(slot, Place.behindKey)
  } else {
    queue.lanes.set(key, new RowList(queue.state.jobs))
    advance(queue.state, slot)
  }
}

export function passKeyOn(queue: Queue, key: string): void {
  const lane = queue.lanes.get(key) as RowList
  if (lane.size === 0) {
    queue.lanes.delete(key)
    return
  }
  const next = lane.first
  queue.take(next)
  advance(queue.state, next)
}
