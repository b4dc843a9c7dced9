import type { Command } from 'commander'
import type { QueueInfo } from '../../index.js'
import { written } from '../failures.js'
import type { Session } from '../session.js'
import { type Cell, table } from '../table.js'
import { count, number } from '../text.js'
import { findQueue, openJobs } from './open.js'

export const COUNT_COLUMNS: Record<string, (queue: QueueInfo) => Cell> = {
  ready: ({ counts }) => counts.ready,
  scheduled: ({ counts }) => counts.scheduled,
  blocked: ({ counts }) => counts.blocked,
  leased: ({ counts }) => counts.leased,
  dead: ({ counts }) => counts.dead,
  completed: ({ totals }) => totals.completed,
}

export function waitingIn({ counts }: QueueInfo): number {
  return counts.ready + counts.scheduled + counts.blocked
}

export function addQueues(jobs: Command, session: Session): void {
  jobs
    .command('queues')
    .description('list queues with their counts')
    .action(async () => {
      const queues = await (await openJobs(session)).queues({ signal: session.signal })
      const lines = table(queues, {
        queue: ({ name }) => name,
        status: ({ paused }) => (paused ? 'paused' : 'active'),
        ...COUNT_COLUMNS,
      })
      await session.report(queues, queues.length > 0 ? lines : ['There are no queues.'])
    })
}

export function addPausing(jobs: Command, session: Session): void {
  jobs
    .command('pause <queue>')
    .description("start no more of a queue's jobs; running ones finish")
    .action((name) => setPaused(session, name, true))
  jobs
    .command('resume <queue>')
    .description("let a paused queue's jobs start again")
    .action((name) => setPaused(session, name, false))
}

async function setPaused(session: Session, name: string, paused: boolean): Promise<void> {
  const jobs = await openJobs(session)
  const queue = await findQueue(session, jobs, name)
  await written(jobs[paused ? 'pause' : 'resume'](name, { signal: session.signal }))
  const changed = queue.paused !== paused
  const outcome = changed
    ? `${paused ? 'Paused' : 'Resumed'} "${name}"`
    : `"${name}" was ${paused ? 'already' : 'not'} paused`
  await session.report({ queue: name, paused, changed }, [
    `${outcome}. It has ${count(waitingIn(queue), 'job')} waiting and ${number(queue.counts.leased)} running.`,
  ])
}
