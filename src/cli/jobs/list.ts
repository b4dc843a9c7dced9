import { type Command, Option } from 'commander'
import type { JobFilter, JobInfo } from '../../index.js'
import { JOB_STATUSES } from '../../jobs/operate/selection.js'
import { parseCount, parsePositive } from '../arguments.js'
import { toJson } from '../output.js'
import type { Session } from '../session.js'
import { type Cell, headed } from '../table.js'
import { clip, number, relative } from '../text.js'
import { filterOf, withFilterOptions } from './filter.js'
import { findQueue, openJobs } from './open.js'
import { attemptsOf, standingOf } from './wording.js'

const DEFAULT_LIMIT = 50
/** Rows are lined up this many at a time, so that a long list takes no more memory than a short one. */
const PAGE_ROWS = 1000
const ERROR_LENGTH = 80

interface ListOptions extends JobFilter {
  readonly skip?: number
  readonly all?: boolean
}

type Columns = Record<string, (job: JobInfo) => Cell>

const IDENTITY: Columns = { id: ({ id }) => id, queue: ({ queue }) => queue, type: ({ type }) => type }
const lastError = ({ lastError }: JobInfo): Cell => lastError && clip(lastError.message, ERROR_LENGTH)

const JOB_COLUMNS: Columns = {
  ...IDENTITY,
  state: ({ state }) => state,
  attempts: attemptsOf,
  enqueued: ({ enqueuedAt }) => relative(enqueuedAt, Date.now()),
  detail: (job) => [standingOf(job, Date.now()), lastError(job)].filter(Boolean).join('; '),
}

const DEAD_COLUMNS: Columns = {
  ...IDENTITY,
  attempts: attemptsOf,
  died: ({ finishedAt }) => relative(finishedAt as number, Date.now()),
  cause: ({ cause }) => cause,
  error: lastError,
}

export function addLists(jobs: Command, session: Session): void {
  withPaging(withFilterOptions(jobs.command('list'), JOB_STATUSES))
    .description('list jobs, by queue and state')
    .action((options) => list(session, options, JOB_COLUMNS, 'No jobs match.'))
  withPaging(withFilterOptions(jobs.command('dead').alias('dead-letters')))
    .description('list dead letters, oldest first')
    .action((options) => list(session, { ...options, state: 'dead' }, DEAD_COLUMNS, 'No dead letters match.'))
}

function withPaging(command: Command): Command {
  return command
    .option('-n, --limit <count>', `show at most this many (default: ${DEFAULT_LIMIT})`, parsePositive)
    .option('--skip <count>', 'pass over this many first', parseCount)
    .addOption(new Option('--all', 'show every match').conflicts('limit'))
}

async function list(session: Session, options: ListOptions, columns: Columns, none: string): Promise<void> {
  const { skip = 0, all, limit = all ? undefined : DEFAULT_LIMIT } = options
  const jobs = await openJobs(session)
  if (options.queue !== undefined) await findQueue(session, jobs, options.queue)
  let hasMore = false
  // One more than the limit tells whether the list was cut.
  async function* shown(): AsyncGenerator<JobInfo> {
    let left = limit ?? Infinity
    const query = { ...filterOf(options), skip, limit: limit && limit + 1, signal: session.signal }
    for await (const job of jobs.list(query)) {
      if (left-- > 0) yield job
      else hasMore = true
    }
  }
  await (session.options.json ? printArray(session, shown()) : printTable(session, shown(), columns, none))
  await session.output.flush()
  if (hasMore && limit) {
    session.output.note(`More match than these ${number(limit)}. Add --skip ${skip + limit} or --all.`)
  }
}

async function printArray({ output }: Session, jobs: AsyncIterable<JobInfo>): Promise<void> {
  let previous: string | undefined
  for await (const job of jobs) {
    await output.line(previous === undefined ? '[' : `  ${previous},`)
    previous = toJson(job)
  }
  await output.lines(previous === undefined ? ['[]'] : [`  ${previous}`, ']'])
}

async function printTable(
  { output }: Session,
  jobs: AsyncIterable<JobInfo>,
  cells: Columns,
  none: string,
): Promise<void> {
  let rows: Cell[][] = []
  for await (const job of jobs) {
    if (rows.length === PAGE_ROWS) {
      await output.lines([...headed(Object.keys(cells), rows), ''])
      rows = []
    }
    rows.push(Object.values(cells).map((cell) => cell(job)))
  }
  await output.lines(rows.length > 0 ? headed(Object.keys(cells), rows) : [none])
}
