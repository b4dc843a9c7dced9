import type { Command } from 'commander'
import { showDuration } from '../../base/durations.js'
import { notFound, written } from '../failures.js'
import type { Session } from '../session.js'
import { table } from '../table.js'
import { relative, time } from '../text.js'
import { openJobs } from './open.js'

export function addSchedules(jobs: Command, session: Session): void {
  jobs
    .command('schedules')
    .description('list schedules with their next ticks')
    .action(() => list(session))
  jobs
    .command('unschedule <name>')
    .description('remove a schedule; the jobs that it has made stay')
    .action((name) => remove(session, name))
}

async function list(session: Session): Promise<void> {
  const schedules = await (await openJobs(session)).schedules({ signal: session.signal })
  const now = Date.now()
  const lines = table(schedules, {
    schedule: ({ name }) => name,
    timing: ({ cron, timeZone, everyMs }) =>
      everyMs ? `every ${showDuration(everyMs)}` : `${cron} ${timeZone}`,
    queue: ({ job }) => job.queue,
    type: ({ job }) => job.type,
    last: ({ lastTickAt }) => (lastTickAt === undefined ? undefined : relative(lastTickAt, now)),
    next: ({ nextAt }) => (nextAt === undefined ? 'never' : `${time(nextAt)} (${relative(nextAt, now)})`),
  })
  await session.report(schedules, schedules.length > 0 ? lines : ['There are no schedules.'])
}

async function remove(session: Session, name: string): Promise<void> {
  const { signal } = session
  const jobs = await openJobs(session)
  const known = (await jobs.schedules({ signal })).map((schedule) => schedule.name)
  if (!known.includes(name)) throw notFound('schedule', name, known)
  await session.confirm(`Remove the schedule "${name}"`)
  await written(jobs.unschedule(name, { signal }))
  await session.report({ name, removed: true }, [`Removed the schedule "${name}".`])
}
