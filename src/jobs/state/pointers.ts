import type { Op } from '../format/ops.js'
import type { Context } from './context.js'
import { NONE } from './rows.js'
import type { JobState } from './state.js'

// What the state points at in the log decides how much of the log can be trimmed.

export type Part = 'payload' | 'outcome'

/** A copy needs a record of its own, which a body in a long run did not. */
const COPY_OVERHEAD_BYTES = 128
/** A stretch of the log is cleared if it is this many times larger than the copies would be. */
const LEAST_YIELD = 2

/** Moves each pointer to its copy, unless the job has gone or points elsewhere by now. */
export function move(state: JobState, { moves }: Op<'move'>, context: Context): boolean {
  const { jobs } = state
  for (const [nth, { id, from, spec }] of moves.entries()) {
    const slot = jobs.slotOf(id)
    if (slot === NONE || offsetOf(state, slot, spec ? 'payload' : 'outcome') !== from) continue
    if (spec) jobs.setPayload(slot, context.body(nth))
    else jobs.details(slot).outcome = context.body(nth)
  }
  return true
}

function offsetOf({ jobs }: JobState, slot: number, part: Part): number | undefined {
  return part === 'payload' ? jobs.payloadOffset(slot) : jobs.attachment(slot)?.outcome?.offset
}

function eachPointer(
  state: JobState,
  visit: (offset: number, weight: number, slot: number, part: Part) => void,
): void {
  const { jobs } = state
  for (const queue of state.queues.values()) {
    for (const container of queue.containers()) {
      for (let slot = container.first; slot !== NONE; slot = container.after(slot)) {
        visit(jobs.payloadOffset(slot), jobs.payloadWeight(slot), slot, 'payload')
        const outcome = jobs.attachment(slot)?.outcome
        if (outcome) visit(outcome.offset, outcome.weight, slot, 'outcome')
      }
    }
  }
}

/** The lowest offset that the state needs, its own last message included. */
export function lowestPointer(state: JobState): number {
  let lowest = state.last?.offset ?? 0
  eachPointer(state, (offset) => {
    if (offset < lowest) lowest = offset
  })
  return lowest
}

/**
 * The offset up to `limit` below which copying everything forward frees the most, and what it frees. A dense
 * backlog is left where it is; a few jobs that pin a long stretch are moved.
 */
export function bestCut(state: JobState, limit: number): { cut: number; gain: number; liveBytes: number } {
  const { ledger } = state
  const milestones = [...ledger.milestones, [state.position, ledger.bytes] as const]
  const starts = milestones.map(([offset]) => offset)
  const weights = new Float64Array(milestones.length)
  let stretch = 0
  eachPointer(state, (offset, weight) => {
    const isSame = offset >= (starts[stretch] as number) && offset < (starts[stretch + 1] as number)
    if (!isSame) stretch = stretchOf(starts, offset)
    weights[stretch] = (weights[stretch] as number) + weight + COPY_OVERHEAD_BYTES
  })
  const best = { cut: 0, gain: 0, liveBytes: weights.reduce((sum, weight) => sum + weight, 0) }
  let gain = 0
  // What lies below the first pointer goes without any copying.
  const first = weights.findIndex((weight) => weight > 0)
  for (
    let index = first;
    index !== -1 && index + 1 < starts.length && (starts[index + 1] as number) <= limit;
    index++
  ) {
    const bytes = (milestones[index + 1]?.[1] ?? 0) - (milestones[index]?.[1] ?? 0)
    gain += bytes - LEAST_YIELD * (weights[index] as number)
    if (gain > best.gain) Object.assign(best, { cut: starts[index + 1], gain })
  }
  return best
}

function stretchOf(starts: readonly number[], offset: number): number {
  let low = 0
  let high = starts.length - 1
  while (high - low > 1) {
    const middle = (low + high) >> 1
    if ((starts[middle] as number) <= offset) low = middle
    else high = middle
  }
  return low
}

/** The bodies below an offset, in the order of the log. */
export function bodiesBelow(state: JobState, cut: number): { id: string; part: Part; offset: number }[] {
  const bodies: { id: string; part: Part; offset: number }[] = []
  eachPointer(state, (offset, _, slot, part) => {
    if (offset < cut) bodies.push({ id: state.jobs.id(slot), part, offset })
  })
  return bodies.sort((a, b) => a.offset - b.offset)
}
