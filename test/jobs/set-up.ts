import { createTestClient } from 'millrace/testing'
import { onTestFinished } from 'vitest'
import { deferred } from '../../src/base/waiting.js'
import { openFaultyClient } from '../support/clients.js'
import { recordingLogger } from '../support/logger.js'

export { range } from '../consumer/set-up.js'
export { deferred }

export const SECOND = 1000
export const MINUTE = 60 * SECOND
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR
export const START = Date.parse('2030-01-01T00:00:00Z')
export const NO_JOBS = { ready: 0, scheduled: 0, blocked: 0, leased: 0, dead: 0 }

/** A request for queue `q` and type `t`, which the helpers below serve. */
export const job = (payload?, fields = {}) => ({ queue: 'q', type: 't', payload, ...fields })
export const payloadsOf = (jobs) => jobs.map(({ payload }) => payload)

export async function all(iterable) {
  const items = []
  for await (const item of iterable) items.push(item)
  return items
}

/** What the promise rejects with. */
export const failureOf = (promise) =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, and got ${JSON.stringify(value)}`)),
    (error) => error,
  )

/** Resolves with the reason when the job's signal fires. */
export const aborted = ({ signal }) =>
  new Promise((resolve) => {
    if (signal.aborted) resolve(signal.reason)
    else signal.addEventListener('abort', () => resolve(signal.reason))
  })

function helpersFor(jobs) {
  return {
    jobs,
    add: async (payload?, fields?) => (await jobs.enqueue(job(payload, fields))).id,
    /** Leases all that is ready, or `maxJobs` of it. */
    take: (options = {}) => jobs.reserve({ queues: ['q'], maxJobs: 1000, ...options }),
    /** A worker whose `events` lists what it has emitted, as "name payload". */
    work(handler, options = {}) {
      const worker = jobs.worker({ queues: ['q'], handlers: { t: handler }, ...options })
      const events = []
      for (const name of ['completed', 'failed', 'dead', 'leaseLost'])
        worker.on(name, ({ payload }) => events.push(`${name} ${payload}`))
      return Object.assign(worker, { events })
    },
    stateOf: async (id) => (await jobs.get(id))?.state,
    story: async (id) => (await jobs.history(id)).map(({ type }) => type),
  }
}

/** A job log in virtual time. `settings` are those of queue `q`, and `options` those of the test client. */
export async function virtualJobs(settings?, options = {}) {
  const logger = recordingLogger()
  const kit = await createTestClient({ now: START, logger, handlerWaitMs: 50, ...options })
  onTestFinished(() => kit.close({ timeoutMs: 0 }).catch(() => {}))
  const jobs = await kit.client.jobs()
  if (settings) await jobs.configure('q', settings)
  return { ...kit, ...helpersFor(jobs), logger, elapsed: () => kit.now() - START }
}

/** A job log on a real broker. `another()` opens it again through a client of its own. */
export async function realJobs(target, clientOptions = {}) {
  const url = await target.freshUrl()
  const another = async (options = clientOptions) => {
    const opened = await openFaultyClient(url, options)
    return { ...opened, ...helpersFor(await opened.client.jobs()) }
  }
  return { ...(await another()), url, another }
}
