import { Closed } from '../../base/errors.js'
import { Connection, type ConnectionSettings } from './connection.js'
import { type Address, type Login, showAddress } from './url.js'

/**
 * What a connection is for. A server gets at most one of each, opened when first needed: `bulk` for large appends,
 * `replicated` for appends that wait for replicas, `listen` for news, and `survey` for asking who is primary.
 */
export type Lane = 'main' | 'bulk' | 'replicated' | 'listen' | 'survey'

export class Pool {
  readonly #settings: ConnectionSettings
  readonly #surveySettings: ConnectionSettings
  readonly #open = new Map<string, { lane: Lane; connection: Connection }>()
  #isClosed = false

  constructor(settings: ConnectionSettings, sentinelLogin: Login | undefined) {
    this.#settings = settings
    this.#surveySettings = {
      ...settings,
      login: sentinelLogin ?? settings.login,
      requestTimeoutMs: settings.connectTimeoutMs,
    }
  }

  /** It may still be connecting. */
  get(address: Address, lane: Lane): Connection {
    if (this.#isClosed) throw new Closed('client')
    const name = `${lane} ${showAddress(address)}`
    const open = this.#open.get(name)
    if (open) return open.connection
    const connection = new Connection(address, lane === 'survey' ? this.#surveySettings : this.#settings)
    this.#open.set(name, { lane, connection })
    connection.ended.then(() => this.#open.delete(name))
    return connection
  }

  drop(reason: string, picks: (address: Address, lane: Lane) => boolean): void {
    for (const { lane, connection } of this.#open.values()) {
      if (picks(connection.address, lane)) connection.close(new Error(reason))
    }
  }

  close(): void {
    this.#isClosed = true
    this.drop('the client was closed', () => true)
  }
}
