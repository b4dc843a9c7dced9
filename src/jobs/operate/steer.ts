import { InvalidOption } from '../../base/errors.js'
import { oneOf, onlyKnown, show } from '../../base/options.js'
import { abortable, type Cancellable } from '../../base/waiting.js'
import { JobNotFound } from '../errors.js'
import { isJobId } from '../format/ids.js'
import type { JobLog } from '../log/job-log.js'
import type { Draft } from '../log/packing.js'
import { Place } from '../state/job-table.js'
import { NONE } from '../state/rows.js'
import { slotOf } from './inspect.js'
import {
  checkFilter,
  FILTER_FIELDS,
  type JobFilter,
  type JobStatus,
  Selection,
  statusOf,
} from './selection.js'

const IDS_PER_RECORD = 2000
const REPLAY_WRITE_BYTES = 8 * 2 ** 20
const SAMPLE_IDS = 100

/** A job's id, or anything that has one, such as a dead letter. */
export type JobRef = string | { readonly id: string }

export interface SteerOptions extends Cancellable {
  /** Only tells what would be done. */
  readonly dryRun?: boolean | undefined
}

export interface ReplayOptions extends SteerOptions {
  /** Whether the dead letter stays. @default false */
  readonly keep?: boolean | undefined
}

export interface Steered {
  /** How many jobs it applied to, or would have. */
  readonly count: number
  /** The first 100 that matched. */
  readonly ids: readonly string[]
}

// Those that would be freed by cancelling others go first, so that none of them starts meanwhile.
const UNFINISHED: readonly JobStatus[] = ['blocked', 'scheduled', 'ready', 'leased']
const DEAD: readonly JobStatus[] = ['dead']

export function idOf(job: JobRef): string {
  const id = typeof job === 'object' && job !== null && 'id' in job ? job.id : job
  if (typeof id === 'string') return id
  throw new InvalidOption('id', `must be a job's id, not ${show(id)}`)
}

/** Undefined for a filter. */
function idUnlessFilter(target: JobRef | JobFilter): string | undefined {
  if (typeof target === 'string') return target
  // A list, a promise or an iterator has no fields, so as a filter it would match every job.
  if (Object.prototype.toString.call(target) !== '[object Object]') {
    throw new InvalidOption('job', `must be an id or a filter such as { queue }, not ${show(target)}`)
  }
  return 'id' in target ? idOf(target) : undefined
}

async function select(
  log: JobLog,
  filter: JobFilter,
  states: readonly JobStatus[],
  { signal }: Cancellable,
): Promise<Selection> {
  onlyKnown('the filter', filter, FILTER_FIELDS)
  checkFilter(filter, states)
  const named = Object.entries(filter).filter(([field]) => field !== 'limit')
  // A variable that was never set must not widen a change to every job.
  if (named.length > 0 && named.every(([, value]) => value === undefined)) {
    const fields = named.map(([field]) => field).join(', ')
    throw new InvalidOption('the filter', `has only undefined fields (${fields}). To mean every job, pass {}`)
  }
  return new Selection(await abortable(log.current(), signal), filter, states)
}

async function isIn(
  log: JobLog,
  id: string,
  states: readonly JobStatus[],
  { signal }: Cancellable,
): Promise<boolean> {
  const state = await abortable(log.current(), signal)
  const slot = slotOf(state, id)
  return slot !== NONE && states.includes(statusOf(state.jobs, slot))
}

/** Cancels unfinished jobs, or discards dead ones. For one job it resolves with whether it did. */
export async function remove(
  log: JobLog,
  op: 'cancel' | 'discard',
  target: JobRef | JobFilter,
  options: SteerOptions,
): Promise<boolean | Steered> {
  onlyKnown(`${op}()`, options, ['dryRun', 'signal'])
  const { signal } = options
  const dryRun = oneOf('dryRun', options.dryRun ?? false, [true, false])
  const states = op === 'cancel' ? UNFINISHED : DEAD
  const id = idUnlessFilter(target)
  if (id !== undefined) {
    if (dryRun) return isIn(log, id, states, options)
    return isJobId(id) && (await log.writer.say<typeof op>({ op, ids: [id] }, { signal })) === 1
  }
  const selection = await select(log, target as JobFilter, states, options)
  let count = dryRun ? selection.size : 0
  for (const ids of dryRun ? [] : selection.chunks(IDS_PER_RECORD))
    count += await log.writer.say<typeof op>({ op, ids }, { signal })
  return { count, ids: selection.ids(0, SAMPLE_IDS) }
}

/** For one dead letter it resolves with the new job's id, which a dry run does not have. */
export async function replay(
  log: JobLog,
  target: JobRef | JobFilter,
  options: ReplayOptions,
): Promise<{ id: string | undefined } | Steered> {
  onlyKnown('replay()', options, ['keep', 'dryRun', 'signal'])
  const keep = oneOf('keep', options.keep ?? false, [true, false])
  const dryRun = oneOf('dryRun', options.dryRun ?? false, [true, false])
  const id = idUnlessFilter(target)
  if (id === undefined) {
    const selection = await select(log, target as JobFilter, DEAD, options)
    let count = dryRun ? selection.size : 0
    for (const ids of dryRun ? [] : selection.chunks(IDS_PER_RECORD))
      count += (await replayAll(log, ids, keep, options)).length
    return { count, ids: selection.ids(0, SAMPLE_IDS) }
  }
  if (await isIn(log, id, DEAD, options)) {
    const [fresh] = dryRun ? [] : await replayAll(log, [id], keep, options)
    if (fresh || dryRun) return { id: fresh }
  }
  throw new JobNotFound(id, 'dead letter')
}

/** Resolves with the ids of the new jobs. */
async function replayAll(
  log: JobLog,
  ids: readonly string[],
  keep: boolean,
  { signal }: Cancellable,
): Promise<string[]> {
  const made: string[] = []
  let drafts: Draft<'replay'>[] = []
  let bytes = 0
  for (const [nth, id] of ids.entries()) {
    const draft = await replayDraft(log, id, keep)
    if (draft) drafts.push(draft)
    bytes += draft?.weight ?? 0
    if (drafts.length === 0 || (bytes < REPLAY_WRITE_BYTES && nth < ids.length - 1)) continue
    const verdicts = await log.writer.write(drafts, { signal, bytes })
    made.push(...drafts.filter((_, index) => verdicts[index]).map(({ op }) => op.runs[0].id))
    drafts = []
    bytes = 0
  }
  return made
}

async function replayDraft(
  log: JobLog,
  id: string,
  keep: boolean,
): Promise<(Draft<'replay'> & { weight: number }) | undefined> {
  const stored = await log.bodies.of(id, 'payload')
  const { state } = log.replica
  const slot = slotOf(state, id)
  if (!stored || slot === NONE || state.jobs.place(slot) !== Place.dead) return undefined
  // What decided whether and when the first job ran has had its say.
  const { idempotencyKey, debounceKey, after, delayMs, scheduledAt, ...kept } = stored.spec
  const spec = { ...kept, priority: state.jobs.priority(slot), replayOf: id }
  const body = stored.message.bytes(stored.index)
  return {
    op: { op: 'replay', runs: [{ id: log.mintId(), count: 1, spec }], keep },
    bodies: [body],
    bodyBytes: body.length,
    weight: body.length + JSON.stringify(spec).length,
  }
}
