import { showDuration } from '../../base/durations.js'
import { show } from '../../base/options.js'
import { slotsOf } from '../state/containers.js'
import { Place } from '../state/job-table.js'
import type { Queue } from '../state/queue.js'
import type { JobState } from '../state/state.js'

/** A worker with no job in hand still counts for this long, since it may be between two. */
const BETWEEN_JOBS_MS = 1000
const TYPES_NAMED = 5

/** One thing that keeps jobs from running. */
export interface Hold {
  readonly kind:
    | 'paused'
    | 'concurrency'
    | 'rate-limit'
    | 'no-worker'
    | 'workers-busy'
    | 'key-limit'
    | 'dead-key'
    | 'ordering-key'
    | 'dependencies'
    | 'scheduled'
  readonly jobs: number
  /** The same in words. */
  readonly message: string
}

export function holdsOn(queue: Queue, now: number): Hold[] {
  const holds = [...holdsOnReady(queue, now), ...holdsOnOthers(queue, now)]
  return holds.filter(({ kind, jobs }) => jobs > 0 || kind === 'paused')
}

function hold(kind: Hold['kind'], jobs: number, message: string): Hold {
  return { kind, jobs, message }
}

function holdsOnReady(queue: Queue, now: number): Hold[] {
  const jobs = queue.sizes[Place.ready]
  const { concurrency = Infinity, rateLimit } = queue.settings
  if (queue.paused) return [hold('paused', jobs, 'The queue is paused')]
  if (queue.leased.size >= concurrency) {
    return [hold('concurrency', jobs, `The queue's concurrency of ${concurrency} is in use`)]
  }
  if (rateLimit && queue.room === 0) {
    const rate = `${rateLimit.max} in ${showDuration(rateLimit.perMs)}`
    return [hold('rate-limit', jobs, `The queue's rate of ${rate} is used up`)]
  }
  // A worker that is alive and idle would have taken a ready job, so one with none in hand has stopped.
  const busy = leaseHolders(queue.state)
  const present = [...queue.workers].filter(
    ([name, { seenAt }]) => busy.has(name) || now - seenAt < BETWEEN_JOBS_MS,
  )
  const isServed = (type: string): boolean => present.some(([, { types }]) => types?.includes(type) ?? true)
  const unserved = [...queue.lines.keys()].filter((type) => !isServed(type)).sort()
  const stranded = unserved.reduce((sum, type) => sum + (queue.lines.get(type)?.size ?? 0), 0)
  const named = unserved.slice(0, TYPES_NAMED).map(show).join(', ')
  const others = unserved.length > TYPES_NAMED ? ` and ${unserved.length - TYPES_NAMED} more` : ''
  return [
    hold('no-worker', stranded, `No worker is taking jobs of type ${named}${others}`),
    hold('workers-busy', jobs - stranded, 'Their workers have no free slot'),
  ]
}

function leaseHolders({ queues, jobs }: JobState): Set<string | undefined> {
  const slots = [...queues.values()].flatMap(({ leased }) => [...slotsOf(leased)])
  return new Set(
    slots.map((slot) => jobs.attachment(slot)?.history?.findLast((it) => it.type === 'leased')?.worker),
  )
}

function holdsOnOthers(queue: Queue, now: number): Hold[] {
  const { sizes, scheduled } = queue
  const behindDead = countBehindDeadJobs(queue)
  const dueIn = showDuration(scheduled.size === 0 ? 0 : Math.max(0, scheduled.firstTime - now))
  return [
    hold('dead-key', behindDead, 'A dead job blocks their ordering key. Replay or discard it'),
    hold('key-limit', sizes[Place.throttled], 'Their key is at its concurrency or rate limit'),
    hold('ordering-key', sizes[Place.behindKey] - behindDead, 'An earlier job holds their ordering key'),
    hold('dependencies', sizes[Place.awaitingParents], 'Jobs that they depend on have not completed'),
    hold('scheduled', scheduled.size, `They are delayed or backing off. The first is due in ${dueIn}`),
  ]
}

function countBehindDeadJobs({ settings, dead, lanes, state }: Queue): number {
  let count = 0
  for (const slot of settings.deadBlocksKey ? slotsOf(dead) : []) {
    const key = state.jobs.attachment(slot)?.holdsKey && state.profileOf(slot).orderingKey
    if (key) count += lanes.get(key)?.size ?? 0
  }
  return count
}
