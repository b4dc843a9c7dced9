import { messageOf } from '../../base/errors.js'
import { abortable, ignore, onAbort, throwIfCancelled } from '../../base/waiting.js'
import { BrokerError, hasFailure, isTransient } from '../../retry/failures.js'
import type { Argument, Connection } from './connection.js'
import { isReply, Refused } from './failures.js'
import type { Script } from './lua.js'
import type { Lane, Pool } from './pool.js'
import type { Topology } from './topology.js'
import { type Address, showAddress } from './url.js'

const MOST_REDIRECTS = 5

export type Use<T> = (connection: Connection) => Promise<T>

/** Takes a request to the server that holds its key, be it a single one, Sentinel's choice or a cluster's node. */
export class Servers {
  readonly #pool: Pool
  readonly #topology: Topology

  constructor(pool: Pool, topology: Topology) {
    this.#pool = pool
    this.#topology = topology
  }

  send<Reply>(command: string, key: string, args: Argument[], signal?: AbortSignal): Promise<Reply> {
    return this.at(key, 'main', (connection) => connection.send<Reply>(command, [key, ...args]), signal)
  }

  run<Reply>(script: Script, keys: string[], args: Argument[], signal?: AbortSignal): Promise<Reply> {
    return this.at(
      keys[0] as string,
      'main',
      (connection) => connection.run<Reply>(script, keys, args),
      signal,
    )
  }

  /** `use` is called again only after a redirect, which proves that nothing was applied. */
  async at<T>(key: string, lane: Lane, use: Use<T>, signal?: AbortSignal): Promise<T> {
    let redirected: Refused | undefined
    const useAsGuest: Use<T> = (connection) => {
      connection.send('asking').catch(ignore)
      return use(connection)
    }
    for (let redirects = 0; ; redirects++) {
      try {
        const address = redirected?.redirect
          ? this.#topology.permitted(redirected.redirect)
          : this.#topology.primaryFor(key)
        return await this.#on(address, lane, redirected?.reply === 'ASK' ? useAsGuest : use, signal)
      } catch (error) {
        if (isTransient(error)) this.#topology.doubt()
        if (!(error instanceof Refused && error.redirect) || redirects === MOST_REDIRECTS) throw error
        redirected = error
      }
    }
  }

  onEachPrimary<T>(use: Use<T>, signal?: AbortSignal): Promise<T>[] {
    return this.#topology.primaries.map((address) => this.#on(address, 'main', use, signal))
  }

  close(): void {
    this.#topology.close()
    this.#pool.close()
  }

  async #on<T>(address: Address, lane: Lane, use: Use<T>, signal: AbortSignal | undefined): Promise<T> {
    throwIfCancelled(signal)
    const connection = this.#pool.get(address, lane)
    const { role } = await abortable(connection.ready, signal)
    if (role !== 'master') {
      connection.close(new Error('it is a replica'))
      throw new BrokerError('unavailable', `Redis at ${showAddress(address)} is a replica, not the primary`)
    }
    throwIfCancelled(signal)
    try {
      return await answerUnlessCancelled(use(connection), signal)
    } catch (error) {
      const isHere = (other: Address): boolean => showAddress(other) === showAddress(address)
      // Dialling again finds the new primary where a host name follows failovers.
      if (isReply(error, 'READONLY')) this.#pool.drop('it became a replica', isHere)
      // A connection that only listens would never notice that the server has fallen silent.
      if (hasFailure(error, 'deadline-exceeded')) {
        this.#pool.drop(error.message, (other, its) => its === 'listen' && isHere(other))
      }
      throw error
    }
  }
}

function answerUnlessCancelled<T>(answer: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return answer
  return new Promise((resolve, reject) => {
    const stop = onAbort(signal, ({ reason }) =>
      reject(
        new BrokerError('cancelled', `Cancelled after sending: ${messageOf(reason)}`, { cause: reason }),
      ),
    )
    answer.then(resolve, reject).finally(stop)
  })
}
