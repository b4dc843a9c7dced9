import type { Command } from 'commander'
import { type JobFilter, JobNotFound, type JobStatus, type Jobs, type Steered } from '../../index.js'
import { definedOnly } from '../../jobs/enqueue/checks.js'
import { parsePositive } from '../arguments.js'
import { CommandFailed, written } from '../failures.js'
import type { Session } from '../session.js'
import { count, number } from '../text.js'
import { filterOf, withFilterOptions } from './filter.js'
import { findQueue, openJobs } from './open.js'

const IDS_SHOWN = 10
const UNFINISHED: readonly JobStatus[] = ['ready', 'scheduled', 'blocked', 'leased']

const ACTIONS = {
  cancel: { verb: 'Cancel', done: 'Cancelled', noun: 'job', states: UNFINISHED },
  replay: { verb: 'Replay', done: 'Replayed', noun: 'dead letter', states: ['dead'] },
  discard: { verb: 'Discard', done: 'Discarded', noun: 'dead letter', states: ['dead'] },
} satisfies Record<string, { verb: string; done: string; noun: string; states: readonly JobStatus[] }>

type Action = keyof typeof ACTIONS

interface SteerOptions extends JobFilter {
  readonly all?: boolean
  readonly dryRun?: boolean
  readonly keep?: boolean
}

interface Outcome extends Steered {
  /** For dead letters that were replayed by id, the new jobs in the same order. */
  readonly newIds?: readonly string[]
}

export function addSteering(jobs: Command, session: Session): void {
  const add = (action: Action, description: string, states?: readonly JobStatus[]): Command =>
    withFilterOptions(jobs.command(`${action} [ids...]`).description(description), states)
      .option('-n, --limit <count>', 'take at most this many of the matches', parsePositive)
      .option('--all', 'take every one in the job log')
      .option('--dry-run', 'only say what would be done')
      .action((ids, options) => steer(session, action, ids, options))
  add('cancel', 'cancel waiting or running jobs; their dependants are dead-lettered', UNFINISHED)
  add('replay', 'make fresh jobs of dead letters').option('--keep', 'keep the dead letters too')
  add('discard', 'remove dead letters for good')
}

async function steer(session: Session, action: Action, ids: string[], options: SteerOptions): Promise<void> {
  const hasFilter = options.all || Object.values(filterOf(options)).some((value) => value !== undefined)
  if (ids.length > 0 ? hasFilter || options.limit : !hasFilter) {
    throw new CommandFailed(
      'USAGE',
      `Say what to ${action}: either ids, or a filter such as --queue, or --all`,
    )
  }
  const jobs = await openJobs(session)
  const outcome = hasFilter
    ? await byFilter(session, jobs, action, options)
    : await byId(session, jobs, action, [...new Set(ids)], options)
  const { dryRun = false } = options
  await session.report({ action, dryRun, ...outcome }, describe(action, outcome, dryRun))
}

async function byFilter(
  session: Session,
  jobs: Jobs,
  action: Action,
  options: SteerOptions,
): Promise<Outcome> {
  const { signal } = session
  const { queue, keep } = options
  if (queue !== undefined) await findQueue(session, jobs, queue)
  const apply = (limit: number | undefined, dryRun: boolean): Promise<Steered> => {
    const filter = { ...definedOnly(filterOf(options)), limit }
    return action === 'replay'
      ? jobs.replay(filter, { keep, dryRun, signal })
      : jobs[action](filter, { dryRun, signal })
  }
  const matches = await apply(options.limit, true)
  if (options.dryRun || matches.count === 0) return matches
  const { verb, noun } = ACTIONS[action]
  const where = queue === undefined ? 'across all queues' : `in "${queue}"`
  await session.confirm(`${verb} ${count(matches.count, noun)} ${where}`)
  // More may match by now, and the user agreed to this many.
  return written(apply(matches.count, false))
}

async function byId(
  session: Session,
  jobs: Jobs,
  action: Action,
  ids: string[],
  { dryRun, keep }: SteerOptions,
): Promise<Outcome> {
  const { signal } = session
  const { verb, noun, states } = ACTIONS[action]
  // All are checked first, so that one mistyped id changes nothing.
  for (const id of ids) {
    const job = await jobs.get(id, { signal })
    if (!job) throw new JobNotFound(id)
    if (!(states as readonly JobStatus[]).includes(job.state)) {
      throw new CommandFailed('WRONG_STATE', `Cannot ${action} the job ${id}: it is ${job.state}`)
    }
  }
  if (dryRun) return { count: ids.length, ids }
  if (action === 'replay') {
    const newIds: string[] = []
    for (const id of ids) newIds.push((await written(jobs.replay(id, { keep, signal }))).id)
    return { count: ids.length, ids, newIds }
  }
  await session.confirm(`${verb} ${ids.length === 1 ? `the ${noun} ${ids[0]}` : count(ids.length, noun)}`)
  const changed: string[] = []
  for (const id of ids) {
    if (await written(jobs[action](id, { signal }))) changed.push(id)
    else session.output.note(`warning: The job ${id} moved on meanwhile, and was left as it is.`)
  }
  return { count: changed.length, ids: changed }
}

function describe(action: Action, { count: total, ids, newIds }: Outcome, dryRun: boolean): string[] {
  const { done, noun } = ACTIONS[action]
  if (total === 0) return [`No ${noun}s match.`]
  const shown = newIds ? ids : ids.slice(0, Math.min(total, IDS_SHOWN))
  return [
    `${dryRun ? `Would ${action}` : done} ${count(total, noun)}:`,
    ...shown.map((id, index) => (newIds ? `  ${id} as ${newIds[index]}` : `  ${id}`)),
    ...(total > shown.length ? [`  and ${number(total - shown.length)} more`] : []),
  ]
}
