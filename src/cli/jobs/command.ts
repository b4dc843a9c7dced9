import type { Command } from 'commander'
import type { Session } from '../session.js'
import { addConfigure } from './configure.js'
import { addEnqueue } from './enqueue.js'
import { addLists } from './list.js'
import { addLogs } from './logs.js'
import { DEFAULT_LOG } from './open.js'
import { addPausing, addQueues } from './queues.js'
import { addSchedules } from './schedules.js'
import { addShow } from './show.js'
import { addSteering } from './steer.js'
import { addWhy } from './why.js'

export function addJobs(program: Command, session: Session): void {
  const jobs = program
    .command('jobs')
    .description('see why jobs wait, and steer queues, dead letters and schedules')
    .option('--log <name>', 'the job log', DEFAULT_LOG)
  const looking = [addQueues, addWhy, addLists, addShow]
  const changing = [addEnqueue, addPausing, addSteering, addConfigure, addSchedules, addLogs]
  for (const add of [...looking, ...changing]) add(jobs, session)
}
