import { Closed } from '../../base/errors.js'
import { abortable, endsWithin, sharedController, sleep } from '../../base/waiting.js'
import { exponential, jitterWith } from '../../retry/backoff.js'
import { BrokerError, isTransient } from '../../retry/failures.js'
import type { BrokerSettings } from '../contract.js'
import { mayDial } from '../hosts.js'
import { Connection } from './connection.js'
import { loginFailure } from './failures.js'
import type { Sdk } from './sdk.js'
import { type Endpoint, type IggyUrl, showEndpoint } from './url.js'

const MAX_CONNECTIONS = 256
const BACKOFF = { mult: 8, maxPow: 6 }

/** Opens connections, to whichever node answers, and closes all that it opened. */
export class Dialer {
  readonly #sdk: Sdk
  readonly #url: IggyUrl
  readonly #settings: BrokerSettings
  readonly #connections = new Set<Connection>()
  readonly #closing = sharedController()
  /** The one that answered last comes first. */
  #endpoints: readonly Endpoint[]
  #failedRounds = 0
  #nextRoundAt = 0

  constructor(sdk: Sdk, url: IggyUrl, settings: BrokerSettings) {
    this.#sdk = sdk
    this.#url = url
    this.#settings = settings
    this.#endpoints = url.endpoints
  }

  get closed(): AbortSignal {
    return this.#closing.signal
  }

  /** Tries each known node once. After a round that failed, it first waits out a short backoff. */
  async dial(): Promise<Connection> {
    const { runtime } = this.#settings
    const { clock } = runtime
    const backoffMs = this.#nextRoundAt - clock.monotonic()
    if (backoffMs > 0) await sleep(clock, backoffMs, { signal: this.closed, pacing: true })
    const failures: BrokerError[] = []
    for (const endpoint of this.#endpoints) {
      if (this.closed.aborted) throw new Closed('client')
      if (this.#connections.size >= MAX_CONNECTIONS) {
        const problem = `A client opens at most ${MAX_CONNECTIONS} connections to Iggy, and each consumer takes one`
        throw new BrokerError('overloaded', problem)
      }
      try {
        return await this.#open(endpoint)
      } catch (error) {
        const failure = this.closed.aborted
          ? new Closed('client')
          : loginFailure(error, showEndpoint(endpoint))
        if (!isTransient(failure)) throw failure
        failures.push(failure)
      }
    }
    this.#nextRoundAt =
      clock.monotonic() + jitterWith(exponential(this.#failedRounds++, BACKOFF), runtime.random())
    const message = failures.map((failure) => failure.message).join('. ')
    throw new BrokerError('unavailable', message, { cause: failures[0]?.cause })
  }

  close(): void {
    this.#closing.abort(new Closed('client'))
    for (const connection of this.#connections) connection.close()
  }

  async #open(endpoint: Endpoint): Promise<Connection> {
    const { runtime, connectTimeoutMs } = this.#settings
    const target = { endpoint, credentials: this.#url.credentials, tls: this.#settings.tls || this.#url.tls }
    const connection: Connection = new Connection(this.#sdk, target, () =>
      this.#connections.delete(connection),
    )
    this.#connections.add(connection)
    try {
      const greeting = abortable(this.#greet(connection, endpoint), this.closed)
      if (!(await endsWithin(runtime.clock, connectTimeoutMs, greeting))) {
        throw new Error(`no login within ${connectTimeoutMs} ms`)
      }
      await greeting
      this.#failedRounds = 0
      return connection
    } catch (error) {
      connection.close()
      throw error
    }
  }

  async #greet(connection: Connection, answered: Endpoint): Promise<void> {
    await connection.logIn()
    const { nodes } = await connection.iggy.cluster.getClusterMetadata()
    const configured = this.#url.endpoints.map(({ host }) => host)
    // A lone server names the address that it listens on, which need not be the way to it.
    const learnt = (nodes.length > 1 ? nodes : [])
      .map((node) => ({ host: node.ip, port: node.endpoints.tcp }))
      .filter(({ host }) => mayDial(host, configured, this.#settings.allowedHosts))
    const known = [answered, ...this.#url.endpoints, ...learnt]
    this.#endpoints = [...new Map(known.map((endpoint) => [showEndpoint(endpoint), endpoint])).values()]
  }
}
