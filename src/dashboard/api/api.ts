import type { IncomingMessage } from 'node:http'
import { TimedOut } from '../../base/errors.js'
import { show } from '../../base/options.js'
import type { Clock } from '../../base/runtime.js'
import { abortable, sharedController } from '../../base/waiting.js'
import type { Client } from '../../client/client.js'
import { jsonReply, Refusal, type Reply, readJson, requireMethod } from '../http.js'
import { DASHBOARD_LIMITS } from '../limits.js'
import { ACTIONS, act } from './actions.js'
import { findJob, readJob, readJobs, readQueue, readSchedules } from './jobs.js'
import { type Survey, survey } from './overview.js'
import { Query } from './query.js'
import { readMessages, readTopic } from './topics.js'

const READS = {
  queue: readQueue,
  jobs: readJobs,
  job: readJob,
  find: findJob,
  schedules: readSchedules,
  topic: readTopic,
  messages: readMessages,
}

/** What the page gets from each route that only looks. */
export type Views = { [Route in keyof typeof READS]: Awaited<ReturnType<(typeof READS)[Route]>> } & {
  overview: Survey & { readonly readOnly: boolean }
}

/** The JSON behind the page. It is private to the page, and changes with it. */
export class Api {
  readonly #client: Client
  readonly #clock: Clock
  #surveying: Promise<Survey> | undefined

  constructor(client: Client, clock: Clock) {
    this.#client = client
    this.#clock = clock
  }

  async answer(
    request: IncomingMessage,
    route: string,
    parameters: URLSearchParams,
    readOnly: boolean,
  ): Promise<Reply> {
    const action = ACTIONS.find((name) => name === route)
    if (action) {
      requireMethod(request, 'POST')
      if (readOnly) throw new Refusal(403, 'READ_ONLY', 'The dashboard is read-only')
      return jsonReply(await act(this.#client, action, await readJson(request)))
    }
    if (route !== 'overview' && !Object.hasOwn(READS, route)) {
      throw new Refusal(404, 'NOT_FOUND', `The dashboard has no ${show(route)}`)
    }
    requireMethod(request, 'GET')
    if (route === 'overview') return jsonReply({ ...(await this.#survey()), readOnly })
    const read = READS[route as keyof typeof READS]
    return jsonReply(
      await this.#inTime<unknown>((signal) => read(this.#client, new Query(parameters), signal)),
    )
  }

  /** Every open page asks for this, so those who ask together share one. */
  #survey(): Promise<Survey> {
    this.#surveying ??= this.#inTime((signal) => survey(this.#client, this.#clock, signal)).finally(() => {
      this.#surveying = undefined
    })
    return this.#surveying
  }

  async #inTime<T>(read: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { readTimeoutMs } = DASHBOARD_LIMITS
    const deadline = sharedController()
    const cancelTimer = this.#clock.setTimer(readTimeoutMs, () => deadline.abort(), { background: true })
    try {
      return await abortable(read(deadline.signal), deadline.signal)
    } catch (error) {
      throw deadline.signal.aborted ? new TimedOut('Reading from the broker', readTimeoutMs) : error
    } finally {
      cancelTimer()
    }
  }
}
