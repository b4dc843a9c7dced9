import { expire } from './leases.js'
import { advance, forget } from './lifecycle.js'
import type { Queue } from './queue.js'
import type { JobState } from './state.js'

// The most of each kind that one message makes due in one queue. The rest follows with the next messages, so a
// million jobs due at midnight do not stall the process.
const STEPS = 20_000
const SWEEP_INTERVAL_MS = 60_000

/** Does what has fallen due by the state's time. */
export function passTime(state: JobState): void {
  if (state.now >= state.quietUntil) {
    state.quietUntil = Infinity
    for (const queue of state.queues.values()) {
      if (nextEventAt(queue) <= state.now) passTimeIn(queue)
      else state.quietUntil = Math.min(state.quietUntil, nextEventAt(queue))
    }
    tidy(state)
  }
  if (state.now - state.sweptAt >= SWEEP_INTERVAL_MS) sweep(state)
}

/** After each record: opens the gates and applies the retention counts of the queues that it touched. */
export function tidy(state: JobState): void {
  for (let queue = state.touched.pop(); queue; queue = state.touched.pop()) {
    while (queue.finished.size > queue.settings.keepCompletedCount) forget(state, queue.finished.first)
    queue.keyLimits.open()
    queue.isTouched = false
    state.quietUntil = Math.min(state.quietUntil, nextEventAt(queue))
  }
}

export function slideRateWindow(queue: Queue): void {
  queue.rate.slide(queue.state.now - (queue.settings.rateLimit?.perMs ?? 0))
}

function nextEventAt(queue: Queue): number {
  const { scheduled, leased, keys, expiresAt, rateSlidesAt, keyLimits } = queue
  return Math.min(
    scheduled.firstTime,
    leased.firstTime,
    keys.firstTime,
    expiresAt,
    rateSlidesAt,
    keyLimits.slidesAt,
  )
}

function passTimeIn(queue: Queue): void {
  const { state, settings } = queue
  const whileDue = (
    rows: { first: number; firstTime: number },
    ageMs: number,
    act: (slot: number) => void,
  ): void => {
    for (let step = 0; step < STEPS && rows.firstTime + ageMs <= state.now; step++) act(rows.first)
  }
  state.touch(queue)
  slideRateWindow(queue)
  queue.keyLimits.slide()
  whileDue(queue.leased, 0, (slot) => expire(state, slot))
  whileDue(queue.scheduled, 0, (slot) => {
    queue.take(slot)
    advance(state, slot)
  })
  whileDue(queue.finished, settings.keepCompletedMs, (slot) => forget(state, slot))
  whileDue(queue.dead, settings.keepDeadMs, (slot) => forget(state, slot))
  whileDue(queue.keys, 0, (slot) => state.idempotencyKeys.forget(queue, slot))
}

function sweep(state: JobState): void {
  state.sweptAt = state.now
  state.writers.sweep(state.now)
  for (const queue of state.queues.values()) {
    const holds = queue.depth + queue.dead.size + queue.finished.size + queue.pinned.size + queue.keys.size
    if (holds === 0 && !queue.isConfigured && !queue.paused) state.queues.delete(queue.name)
  }
}
