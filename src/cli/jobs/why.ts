import type { Command } from 'commander'
import { showDuration } from '../../base/durations.js'
import type { Explanation, Hold } from '../../index.js'
import type { Session } from '../session.js'
import { columns, section, table } from '../table.js'
import { clip, count, relative } from '../text.js'
import { findQueue, jobsCommand, openJobs } from './open.js'
import { COUNT_COLUMNS, waitingIn } from './queues.js'

const WORKERS_SHOWN = 10

export function addWhy(jobs: Command, session: Session): void {
  jobs
    .command('why <queue>')
    .description("explain why a queue's jobs wait, and what to do about it")
    .action(async (name: string) => {
      const log = await openJobs(session)
      await findQueue(session, log, name)
      const why = await log.explain(name, { signal: session.signal })
      await session.report(why, describe(why, log.name, Date.now()))
    })
}

function describe(why: Explanation, log: string, now: number): string[] {
  const { name, topErrors, topKeys, workers, counts } = why
  const causes = holdsOf(why).flatMap((hold) => [
    [hold.jobs, `${hold.message}.`],
    ['', `→ ${remedyFor(hold, why, log)}`],
  ])
  const errors = table(topErrors, {
    times: ({ count }) => count,
    last: ({ lastAt }) => relative(lastAt, now),
    error: ({ error }) => clip(error, 120),
  })
  const seen = table(workers.slice(0, WORKERS_SHOWN), {
    worker: ({ name }) => name,
    'last seen': ({ lastSeenAt }) => relative(lastSeenAt, now),
    types: ({ types }) => clip(types?.join(', ') ?? 'all', 80),
  })
  if (workers.length > WORKERS_SHOWN) seen.push(`and ${workers.length - WORKERS_SHOWN} more`)
  const keys = table(topKeys, { jobs: ({ jobs }) => jobs, key: ({ key }) => key })
  const dead = columns([
    ['See them', jobsCommand(log, 'dead', '--queue', name)],
    ['Run them again', jobsCommand(log, 'replay', '--queue', name)],
  ])
  return [
    headline(why),
    ...section('Jobs', table([why], COUNT_COLUMNS)),
    ...section('What holds them back', columns(causes)),
    ...section('Keys with the most jobs waiting', topKeys.length > 0 ? keys : []),
    ...section('Errors among the latest failures', topErrors.length > 0 ? errors : []),
    ...section('Workers', workers.length > 0 ? seen : ['None has taken a job from this queue lately.']),
    ...section(count(counts.dead, 'dead letter'), counts.dead > 0 ? dead : []),
  ]
}

/** The largest first, but a pause leads, since nothing else matters while it lasts. */
function holdsOf({ holds }: Explanation): Hold[] {
  return holds.toSorted(
    (a, b) => Number(b.kind === 'paused') - Number(a.kind === 'paused') || b.jobs - a.jobs,
  )
}

function headline(why: Explanation): string {
  const waiting = waitingIn(why)
  const oldest = why.oldestWaitMs >= 1000 ? `, the oldest for ${showDuration(why.oldestWaitMs)}` : ''
  const backlog = waiting === 0 ? 'no jobs waiting' : `${count(waiting, 'job')} waiting${oldest}`
  return `"${why.name}" ${why.paused ? 'is paused and ' : ''}has ${backlog}.`
}

function remedyFor({ kind }: Hold, { name, settings }: Explanation, log: string): string {
  const list = (...filter: string[]): string => jobsCommand(log, 'list', '--queue', name, ...filter)
  const configure = (option: string): string => jobsCommand(log, 'configure', name, option)
  switch (kind) {
    case 'paused':
      return `Resume it: ${jobsCommand(log, 'resume', name)}`
    case 'concurrency':
      return `Raise it: ${configure('--concurrency')} <count>`
    case 'rate-limit':
      return `Raise it: ${configure('--rate-limit')} <count/duration>`
    case 'no-worker':
      return 'Start a worker that handles them, or see why yours have stopped.'
    case 'workers-busy':
      return `Add workers, or see what keeps them busy: ${list('--state', 'leased')}`
    case 'key-limit':
      return settings.perKey?.concurrency === undefined
        ? `Raise it: ${configure('--key-rate-limit')} <count/duration>`
        : `Raise it: ${configure('--key-concurrency')} <count>`
    case 'dead-key':
      return `Find it: ${jobsCommand(log, 'dead', '--queue', name)}`
    case 'ordering-key':
    case 'dependencies':
      return `See them: ${list('--state', 'blocked')}`
    case 'scheduled':
      return `See them: ${list('--state', 'scheduled')}`
  }
}
