import { DEFAULT_SETTINGS, type QueueSettings } from '../format/settings.js'
import { Place } from '../state/job-table.js'
import type { Queue } from '../state/queue.js'
import { type Hold, holdsOn } from './holds.js'

const TOP = 5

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
    holds: holdsOn(queue, now),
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
