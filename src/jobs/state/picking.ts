import { tokenOf } from '../format/message.js'
import type { Op, Want } from '../format/ops.js'
import { arrivedBefore } from './containers.js'
import type { Context } from './context.js'
import type { JobEvent } from './details.js'
import { Place, type PriorityLine } from './job-table.js'
import { STEP_COST } from './ledger.js'
import type { Queue } from './queue.js'
import { NONE } from './rows.js'
import type { JobState } from './state.js'

const WORKERS_REMEMBERED = 256

/** The ready jobs of one type that a worker would take. */
export interface Offer {
  readonly line: PriorityLine
  readonly batchSize: number
  /** How many more jobs fit into the slot that the last one took. */
  roomInBatch: number
}

export function offersFor(queue: Queue, { types, batches }: Want): Offer[] {
  const offers: Offer[] = []
  for (const type of types ?? queue.lines.keys()) {
    const line = queue.lines.get(type)
    const batchSize = batches?.find(([its]) => its === type)?.[1] ?? 1
    if (line) offers.push({ line, batchSize, roomInBatch: 0 })
  }
  return offers
}

/** The offer whose first job has the highest priority and, among equals, arrived first. */
export function bestOffer({ jobs }: JobState, offers: readonly Offer[], hasSlot: boolean): Offer | undefined {
  let best: Offer | undefined
  for (const offer of offers) {
    if (offer.line.size === 0 || (!hasSlot && offer.roomInBatch === 0)) continue
    if (best) {
      const lead = jobs.priority(offer.line.first) - jobs.priority(best.line.first)
      if (lead < 0 || (lead === 0 && arrivedBefore(jobs, best.line.first, offer.line.first))) continue
    }
    best = offer
  }
  return best
}

/** Leases jobs from the wanted queues in turn, so that none of them starves. */
export function reserve(state: JobState, op: Op<'reserve'>, context: Context): string[] {
  const firstAttempt = { type: 'leased', at: state.now, attempt: 1, worker: op.worker } as const
  const terms = { token: tokenOf(context.message), expiresAt: state.now + op.leaseMs, firstAttempt }
  const ids: string[] = []
  const sources = op.wants.flatMap((want) => {
    const queue = state.queues.get(want.queue)
    return queue ? [{ queue, offers: offersFor(queue, want), sighting: sight(queue, op.worker, want) }] : []
  })
  let { slots } = op
  for (let taken = NONE; taken < ids.length; ) {
    taken = ids.length
    for (const { queue, offers, sighting } of sources) {
      const offer = queue.room > 0 ? bestOffer(state, offers, slots > 0) : undefined
      if (!offer) continue
      if (offer.roomInBatch === 0) {
        slots--
        offer.roomInBatch = offer.batchSize
      }
      offer.roomInBatch--
      ids.push(state.jobs.id(offer.line.first))
      lease(queue, offer.line.first, terms)
      sighting.wonAt = context.offset
    }
  }
  state.ledger.replayCost += STEP_COST * ids.length
  return ids
}

interface Terms {
  readonly token: string
  readonly expiresAt: number
  readonly firstAttempt: Extract<JobEvent, { type: 'leased' }>
}

function lease(queue: Queue, slot: number, { token, expiresAt, firstAttempt }: Terms): void {
  const { state } = queue
  const details = state.jobs.details(slot)
  if (details.leaseEnd === 'expired') state.interruptions++
  details.lease = token
  details.leaseEnd = undefined
  details.record(++details.attempt === 1 ? firstAttempt : { ...firstAttempt, attempt: details.attempt })
  queue.take(slot)
  state.jobs.setTime(slot, expiresAt)
  queue.put(slot, Place.leased)
  if (queue.settings.rateLimit) queue.rate.add(state.now, 1, '')
  queue.keyLimits.noteStart(slot)
}

function sight(queue: Queue, worker: string, { types }: Want): { wonAt: number } {
  const { workers, state } = queue
  const sighting = { seenAt: state.now, wonAt: workers.get(worker)?.wonAt ?? -1, types }
  // The map is kept in order of sighting, so its first entry is the one to forget.
  workers.delete(worker)
  workers.set(worker, sighting)
  if (workers.size > WORKERS_REMEMBERED) workers.delete(workers.keys().next().value as string)
  return sighting
}
