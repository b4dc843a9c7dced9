import { show } from '../../base/options.js'
import { DEFAULT_SETTINGS, type QueueSettings } from '../format/settings.js'
import { slotsOf } from '../state/containers.js'
import { Place } from '../state/job-table.js'
import type { Queue } from '../state/queue.js'

const TOP = 5
/** A worker that has written nothing for this long while jobs wait is taken to be gone. */
const SILENCE_MS = 60_000

export interface JobCounts {
  readonly ready: number
  readonly scheduled: number
  /** Behind an ordering key, a key's limit or their parents. */
  readonly blocked: number
  readonly leased: number
  readonly dead: number
}

export interface QueueInfo {
  readonly name: string
  readonly paused: boolean
  readonly counts: JobCounts
  /** Since the queue was made. `failed` counts attempts. */
  readonly totals: {
    readonly enqueued: number
    readonly completed: number
    readonly failed: number
    readonly dead: number
  }
  readonly settings: QueueSettings
}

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

export interface Explanation extends QueueInfo {
  /** Of the jobs that are next in their line, how long the one that has been due longest has waited. */
  readonly oldestWaitMs: number
  readonly holds: readonly Hold[]
  /** The keys with the most jobs waiting behind them. */
  readonly topKeys: readonly { readonly key: string; readonly jobs: number }[]
  /** Among the last 100 failures. */
  readonly topErrors: readonly { readonly error: string; readonly count: number; readonly lastAt: number }[]
  /** The latest first. An idle worker writes nothing, so it is seen only when it takes or renews a job. */
  readonly workers: readonly {
    readonly name: string
    readonly lastSeenAt: number
    readonly types: readonly string[] | undefined
  }[]
}

export function countsOf(queues: readonly Queue[]): JobCounts {
  const sum = (count: (queue: Queue) => number): number =>
    queues.reduce((total, queue) => total + count(queue), 0)
  return {
    ready: sum(({ sizes }) => sizes[Place.ready]),
    scheduled: sum(({ scheduled }) => scheduled.size),
    blocked: sum(({ blocked }) => blocked),
    leased: sum(({ leased }) => leased.size),
    dead: sum(({ dead }) => dead.size),
  }
}

/** A queue that the log has never heard of is empty, with the default settings. */
export function describeQueue(name: string, queue: Queue | undefined): QueueInfo {
  return {
    name,
    paused: queue?.paused ?? false,
    counts: countsOf(queue ? [queue] : []),
    totals: { enqueued: 0, completed: 0, failed: 0, dead: 0, ...queue?.totals },
    settings: structuredClone(queue?.settings ?? DEFAULT_SETTINGS),
  }
}

export function explain(name: string, queue: Queue | undefined, now: number): Explanation {
  const info = describeQueue(name, queue)
  if (!queue) return { ...info, oldestWaitMs: 0, holds: [], topKeys: [], topErrors: [], workers: [] }
  const workers = Array.from(queue.workers, ([name, { seenAt, types }]) => ({
    name,
    lastSeenAt: seenAt,
    types: types && [...types],
  }))
  return {
    ...info,
    oldestWaitMs: Math.max(0, now - oldestDueAt(queue)),
    holds: [...holdsOnReady(queue, now), ...holdsOnOthers(queue, now)].filter(({ jobs }) => jobs > 0),
    topKeys: topKeys(queue),
    topErrors: topErrors(queue),
    workers: workers.sort((a, b) => b.lastSeenAt - a.lastSeenAt),
  }
}

function oldestDueAt(queue: Queue): number {
  let oldest = queue.awaitingParents.firstTime
  for (const line of queue.lines.values()) oldest = Math.min(oldest, line.oldestTime)
  for (const lane of queue.lanes.values()) oldest = Math.min(oldest, lane.firstTime)
  for (const { held } of queue.keyLimits.gates.values()) oldest = Math.min(oldest, held.oldestTime)
  return oldest
}

function holdsOnReady(queue: Queue, now: number): Hold[] {
  const jobs = queue.sizes[Place.ready]
  const { concurrency = Infinity, rateLimit } = queue.settings
  if (queue.paused) return [{ kind: 'paused', jobs, message: 'The queue is paused' }]
  if (queue.leased.size >= concurrency) {
    return [{ kind: 'concurrency', jobs, message: `The queue's concurrency of ${concurrency} is in use` }]
  }
  if (queue.room === 0) {
    return [
      {
        kind: 'rate-limit',
        jobs,
        message: `The queue's rate of ${rateLimit?.max} in ${rateLimit?.perMs} ms is used up`,
      },
    ]
  }
  const present = [...queue.workers.values()].filter(({ seenAt }) => now - seenAt < SILENCE_MS)
  const unserved = [...queue.lines].filter(
    ([type]) => !present.some(({ types }) => types?.includes(type) ?? true),
  )
  const unservedJobs = unserved.reduce((sum, [, line]) => sum + line.size, 0)
  const types = show(unserved.map(([type]) => type).sort())
  return [
    {
      kind: 'no-worker',
      jobs: unservedJobs,
      message: `No worker was seen in the last minute for the types ${types}`,
    },
    {
      kind: 'workers-busy',
      jobs: jobs - unservedJobs,
      message: 'Workers were seen lately, but none has had a free slot for these',
    },
  ]
}

function holdsOnOthers(queue: Queue, now: number): Hold[] {
  const { sizes, state, scheduled } = queue
  let behindDead = 0
  for (const slot of queue.settings.deadBlocksKey ? slotsOf(queue.dead) : []) {
    if (state.jobs.attachment(slot)?.holdsKey)
      behindDead += queue.lanes.get(state.profileOf(slot).orderingKey as string)?.size ?? 0
  }
  const inMs = Math.max(0, Math.round(scheduled.firstTime - now))
  return [
    {
      kind: 'dead-key',
      jobs: behindDead,
      message: 'A dead job blocks their ordering key. Replay or discard it',
    },
    {
      kind: 'key-limit',
      jobs: sizes[Place.throttled],
      message: 'Their key is at its concurrency or rate limit',
    },
    {
      kind: 'ordering-key',
      jobs: sizes[Place.behindKey] - behindDead,
      message: 'An earlier job holds their ordering key',
    },
    {
      kind: 'dependencies',
      jobs: sizes[Place.awaitingParents],
      message: 'Jobs that they depend on have not completed',
    },
    {
      kind: 'scheduled',
      jobs: scheduled.size,
      message: `They are delayed or backing off. The first is due in ${inMs} ms`,
    },
  ]
}

function topKeys({ lanes, keyLimits: { gates } }: Queue): Explanation['topKeys'] {
  let top: { key: string; jobs: number }[] = []
  const offer = (key: string, jobs: number): void => {
    if (jobs > (top[TOP - 1]?.jobs ?? 0))
      top = [...top, { key, jobs }].sort((a, b) => b.jobs - a.jobs).slice(0, TOP)
  }
  for (const [key, lane] of lanes) offer(key, lane.size + (gates.get(key)?.held.size ?? 0))
  for (const [key, gate] of gates) if (!lanes.has(key)) offer(key, gate.held.size)
  return top
}

function topErrors({ recentErrors }: Queue): Explanation['topErrors'] {
  const byText = new Map<string, { error: string; count: number; lastAt: number }>()
  for (const [lastAt, error] of recentErrors)
    byText.set(error, { error, count: (byText.get(error)?.count ?? 0) + 1, lastAt })
  return [...byText.values()].sort((a, b) => b.count - a.count).slice(0, TOP)
}
