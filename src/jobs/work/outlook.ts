import type { Want } from '../format/ops.js'
import { ARRIVAL } from '../state/containers.js'
import { bestOffer, offersFor } from '../state/picking.js'
import type { Queue } from '../state/queue.js'
import type { JobState } from '../state/state.js'

const WAIT_PER_RANK_MS = 5
const LONGEST_RANK_WAIT_MS = 100

/** Whether a reserve is worth writing. */
export type Outlook =
  | { readonly isWorthIt: false; readonly recheckAt: number }
  | {
      readonly isWorthIt: true
      /** How long to leave it to the workers ahead. */
      readonly deferMs: number
      /** Stays the same for as long as nobody has dealt with it. */
      readonly occasion: string
    }

/**
 * Idle workers all see the same job arrive. The one that won last goes at once and each of the others waits by
 * its rank, unless there is enough for all who are ahead, so a job costs one reserve however many are idle.
 */
export function outlookFor(state: JobState, wants: readonly Want[], worker: string, now: number): Outlook {
  let best: Outlook = { isWorthIt: false, recheckAt: Infinity }
  for (const want of wants) {
    const queue = state.queues.get(want.queue)
    if (!queue) continue
    const offers = offersFor(queue, want)
    const available = Math.min(
      queue.room,
      offers.reduce((sum, { line }) => sum + line.size, 0),
    )
    const { deadline } = queue
    if (available === 0 && deadline > now) {
      if (!best.isWorthIt) best = { isWorthIt: false, recheckAt: Math.min(best.recheckAt, deadline) }
      continue
    }
    const rank = available > queue.workers.size ? 0 : rankOf(queue, want, worker)
    if (rank === 0 || available > rank) return { isWorthIt: true, deferMs: 0, occasion: '' }
    const deferMs = Math.min(rank * WAIT_PER_RANK_MS, LONGEST_RANK_WAIT_MS)
    if (best.isWorthIt && best.deferMs <= deferMs) continue
    const first = available > 0 ? bestOffer(state, offers, true)?.line.first : undefined
    const occasion = first === undefined ? `due ${deadline}` : `job ${state.jobs.get(first, ARRIVAL)}`
    best = { isWorthIt: true, deferMs, occasion }
  }
  return best
}

/** How many workers that could take the same jobs have won one more lately. Names settle a tie. */
function rankOf({ workers }: Queue, { types }: Want, worker: string): number {
  const ownWin = workers.get(worker)?.wonAt ?? -1
  let rank = 0
  for (const [name, other] of workers) {
    const isRival = !types || !other.types || types.some((type) => other.types?.includes(type))
    if (isRival && (other.wonAt > ownWin || (other.wonAt === ownWin && name < worker))) rank++
  }
  return rank
}
