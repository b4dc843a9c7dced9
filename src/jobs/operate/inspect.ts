import { onlyKnown, wholeNumber } from '../../base/options.js'
import { abortable, type Cancellable, throwIfCancelled } from '../../base/waiting.js'
import { Content, type JobContent } from '../content.js'
import type { StoredError } from '../errors.js'
import { isJobId } from '../format/ids.js'
import type { JobLog } from '../log/job-log.js'
import { decodeError, decodeResult } from '../outcomes.js'
import type { DeadCause, JobEvent } from '../state/details.js'
import { isFinished, Place } from '../state/job-table.js'
import { NONE } from '../state/rows.js'
import type { JobState } from '../state/state.js'
import {
  checkFilter,
  FILTER_FIELDS,
  JOB_STATUSES,
  type JobFilter,
  type JobStatus,
  Selection,
  statusOf,
} from './selection.js'

const BLOCKERS: Partial<Record<Place, JobInfo['blockedBy']>> = {
  [Place.behindKey]: 'ordering-key',
  [Place.awaitingParents]: 'dependencies',
  [Place.throttled]: 'key-limit',
}

/** A job as it stands. */
export interface JobInfo<Payload = unknown> extends JobContent<Payload> {
  readonly state: JobStatus
  /** How many attempts have started and count. */
  readonly attempt: number
  readonly blockedBy: 'ordering-key' | 'dependencies' | 'key-limit' | undefined
  /** For a job that is waiting: when it is, or was, due. */
  readonly dueAt: number | undefined
  readonly leaseExpiresAt: number | undefined
  /** When it completed, died or was cancelled. */
  readonly finishedAt: number | undefined
  /** Why it is dead. */
  readonly cause: DeadCause | undefined
  readonly lastError: StoredError | undefined
  readonly progress: unknown
  readonly result: unknown
}

export interface DeadLetter<Payload = unknown> extends JobInfo<Payload> {
  readonly state: 'dead'
  readonly cause: DeadCause
  readonly finishedAt: number
}

export interface ListOptions extends JobFilter, Cancellable {
  /** How many matching jobs to pass over first. */
  readonly skip?: number | undefined
}

/** `NONE` also for text that is no id. */
export function slotOf(state: JobState, id: string): number {
  return isJobId(id) ? state.jobs.slotOf(id) : NONE
}

export function deadCauseOf(state: JobState, slot: number): DeadCause | undefined {
  return state.jobs.attachment(slot)?.history?.findLast((event) => event.type === 'dead')?.cause
}

/** By the replica as it is. Undefined if the job is not there. */
export async function describeJob(log: JobLog, id: string): Promise<JobInfo | undefined> {
  for (;;) {
    const payload = slotOf(log.replica.state, id) === NONE ? undefined : await log.bodies.of(id, 'payload')
    const outcome = payload && (await log.bodies.of(id, 'outcome'))
    const { state } = log.replica
    const slot = slotOf(state, id)
    if (!payload || slot === NONE) return undefined
    const details = state.jobs.attachment(slot)
    // The job moved on while its bodies were read.
    if (details?.outcome?.offset !== outcome?.offset) continue
    const [place, time, status] = [state.jobs.place(slot), state.jobs.time(slot), statusOf(state.jobs, slot)]
    const resolved = {
      id,
      priority: state.jobs.priority(slot),
      maxAttempts: state.profileOf(slot).maxAttempts,
      parents: details?.family?.parents,
    }
    return {
      ...new Content(resolved, payload),
      state: status,
      attempt: details?.attempt ?? 0,
      blockedBy: BLOCKERS[place],
      dueAt: isFinished(place) || place === Place.leased ? undefined : time,
      leaseExpiresAt: place === Place.leased ? time : undefined,
      finishedAt: isFinished(place) ? time : undefined,
      cause: deadCauseOf(state, slot),
      lastError: status === 'completed' ? undefined : decodeError(outcome),
      progress: details?.progress === undefined ? undefined : JSON.parse(details.progress),
      result: status === 'completed' ? decodeResult(outcome).value : undefined,
    }
  }
}

/** Undefined if the job is not there. */
export async function historyOf(log: JobLog, id: string): Promise<JobEvent[] | undefined> {
  const payload = slotOf(log.replica.state, id) === NONE ? undefined : await log.bodies.of(id, 'payload')
  const { state } = log.replica
  const slot = slotOf(state, id)
  if (!payload || slot === NONE) return undefined
  return [
    { type: 'enqueued', at: payload.enqueuedAt },
    ...structuredClone(state.jobs.attachment(slot)?.history ?? []),
  ]
}

/** The jobs that matched when the loop began, less those that have left that state by their turn. */
export async function* listJobs(log: JobLog, options: ListOptions): AsyncGenerator<JobInfo> {
  onlyKnown('list()', options, [...FILTER_FIELDS, 'skip', 'signal'])
  checkFilter(options, JOB_STATUSES)
  const { signal, state } = options
  const skip = wholeNumber('skip', options.skip ?? 0, 0)
  const selection = new Selection(await abortable(log.current(), signal), options, JOB_STATUSES, skip)
  for (const ids of selection.chunks(1000)) {
    for (const id of ids) {
      throwIfCancelled(signal)
      const job = await describeJob(log, id)
      if (job && job.state === (state ?? job.state)) yield job
    }
  }
}
