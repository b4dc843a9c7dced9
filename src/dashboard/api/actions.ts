import { InvalidOption } from '../../base/errors.js'
import { onlyKnown } from '../../base/options.js'
import type { Client } from '../../client/client.js'
import { FILTER_FIELDS, type JobFilter } from '../../jobs/operate/selection.js'
import { checkName } from '../../topic/records.js'

export const ACTIONS = ['pause', 'resume', 'cancel', 'replay', 'discard'] as const
export type Action = (typeof ACTIONS)[number]

/** `queue` is for pausing and resuming. The others take an `id` or a `filter`. */
export interface Order {
  readonly log: string
  readonly queue?: string
  readonly id?: string
  readonly filter?: JobFilter
  readonly dryRun?: boolean
}

export interface Outcome {
  /** How many queues or jobs it applied to, or would have. */
  readonly count: number
  /** The job that one dead letter became. */
  readonly id?: string | undefined
}

/** It takes no signal: a change runs to its end even if the browser goes away. */
export async function act(client: Client, action: Action, body: unknown): Promise<Outcome> {
  const isOnQueue = action === 'pause' || action === 'resume'
  onlyKnown(action, body, isOnQueue ? ['log', 'queue'] : ['log', 'id', 'filter', 'dryRun'])
  const { log, queue, id, filter, dryRun } = body as Order
  const jobs = await client.jobs(checkName('log', log), { create: false })
  if (isOnQueue) {
    await jobs[action](checkName('queue', queue))
    return { count: 1 }
  }
  if ((id === undefined) === (filter === undefined)) {
    throw new InvalidOption(action, 'takes either an id or a filter')
  }
  if (filter !== undefined) {
    // A list has no unknown fields, and would match every job.
    if (Array.isArray(filter)) throw new InvalidOption('filter', 'must be an object, not a list')
    onlyKnown('the filter', filter, FILTER_FIELDS)
    return { count: (await jobs[action](filter, { dryRun })).count }
  }
  const job = checkName('id', id)
  if (action === 'replay') return { count: 1, ...(await jobs.replay(job, { dryRun })) }
  return { count: Number(await jobs[action](job, { dryRun })) }
}
