import { oneOf, wholeNumber } from '../../base/options.js'
import { checkName } from '../../topic/records.js'
import type { Container } from '../state/containers.js'
import { type JobTable, Place } from '../state/job-table.js'
import type { Queue } from '../state/queue.js'
import { KEY, NONE } from '../state/rows.js'
import type { JobState } from '../state/state.js'

export const JOB_STATUSES = [
  'ready',
  'scheduled',
  'blocked',
  'leased',
  'dead',
  'completed',
  'cancelled',
] as const
export type JobStatus = (typeof JOB_STATUSES)[number]

const STATUS_OF_PLACE: Record<Place, JobStatus> = {
  [Place.ready]: 'ready',
  [Place.scheduled]: 'scheduled',
  [Place.leased]: 'leased',
  [Place.behindKey]: 'blocked',
  [Place.awaitingParents]: 'blocked',
  [Place.throttled]: 'blocked',
  [Place.dead]: 'dead',
  [Place.completed]: 'completed',
  [Place.cancelled]: 'cancelled',
  [Place.pinned]: 'completed',
}

export function statusOf(jobs: JobTable, slot: number): JobStatus {
  return STATUS_OF_PLACE[jobs.place(slot)]
}

/** A job must match every field that is given. */
export interface JobFilter {
  readonly queue?: string | undefined
  readonly state?: JobStatus | undefined
  readonly type?: string | undefined
  /** Its ordering key or its limit key. */
  readonly key?: string | undefined
  /** Text that its latest error contains, within the first 256 bytes. */
  readonly error?: string | undefined
  /** The most jobs to take. */
  readonly limit?: number | undefined
}

export const FILTER_FIELDS = ['queue', 'state', 'type', 'key', 'error', 'limit']

export function checkFilter(
  { queue, state, type, key, error, limit }: JobFilter,
  states: readonly JobStatus[],
): void {
  for (const [field, text] of Object.entries({ queue, type, key, error }))
    if (text !== undefined) checkName(field, text)
  if (state !== undefined) oneOf('state', state, states)
  if (limit !== undefined) wholeNumber('limit', limit, 0)
}

function lastErrorOf(jobs: JobTable, slot: number): string | undefined {
  return jobs.attachment(slot)?.history?.findLast((event) => event.type === 'failed')?.error
}

function containersOf(queue: Queue, status: JobStatus): Iterable<Container> {
  if (status === 'ready') return queue.sortedLines()
  if (status === 'blocked') return queue.obstacles()
  if (status === 'completed') return [queue.pinned, queue.finished]
  return [status === 'cancelled' ? queue.finished : queue[status]]
}

/** The ids of the matching jobs as they are now. They are kept as words until asked for, since there may be millions. */
export class Selection {
  size = 0
  #words = new Int32Array(3 * 64)
  readonly #jobs: JobTable

  constructor(state: JobState, filter: JobFilter, states: readonly JobStatus[], skip = 0) {
    const { limit = Infinity } = filter
    const queues = [...state.queues.values()].filter(({ name }) => name === (filter.queue ?? name))
    this.#jobs = state.jobs
    let toSkip = skip
    for (const queue of queues) {
      for (const status of filter.state ? [filter.state] : states) {
        for (const container of containersOf(queue, status)) {
          for (let slot = container.first; slot !== NONE; slot = container.after(slot)) {
            if (this.size >= limit) return
            if (statusOf(state.jobs, slot) === status && matches(state, slot, filter) && toSkip-- <= 0)
              this.#add(slot)
          }
        }
      }
    }
  }

  ids(start = 0, count = this.size): string[] {
    const word = (at: number): number => this.#words[at] as number
    return Array.from({ length: Math.min(count, this.size - start) }, (_, nth) => {
      const at = 3 * (start + nth)
      return this.#jobs.origin.format(word(at), word(at + 1), word(at + 2))
    })
  }

  *chunks(size: number): Generator<string[]> {
    for (let start = 0; start < this.size; start += size) yield this.ids(start, size)
  }

  #add(slot: number): void {
    if (3 * this.size === this.#words.length) {
      const larger = new Int32Array(2 * this.#words.length)
      larger.set(this.#words)
      this.#words = larger
    }
    for (let word = 0; word < 3; word++) this.#words[3 * this.size + word] = this.#jobs.get(slot, KEY + word)
    this.size++
  }
}

function matches(state: JobState, slot: number, { type, key, error }: JobFilter): boolean {
  const profile = state.profileOf(slot)
  if (type !== undefined && profile.type !== type) return false
  if (key !== undefined && profile.orderingKey !== key && profile.limitKey !== key) return false
  return error === undefined || lastErrorOf(state.jobs, slot)?.includes(error) === true
}
