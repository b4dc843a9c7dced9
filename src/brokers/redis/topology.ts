import { messageOf } from '../../base/errors.js'
import type { Runtime } from '../../base/runtime.js'
import { ignore } from '../../base/waiting.js'
import { BrokerError, isTransient } from '../../retry/failures.js'
import { mayDial } from '../hosts.js'
import type { Pool } from './pool.js'
import { type Survey, survey } from './survey.js'
import { type Address, type RedisUrl, showAddress } from './url.js'

// A deposed primary goes on taking writes for a while, and only Sentinel knows better, so it is asked often.
const SURVEY_INTERVAL_MS = { sentinel: 500, cluster: 5000, afterFailure: 100 }

export interface TopologySettings {
  readonly url: RedisUrl
  readonly allowedHosts: readonly string[]
  readonly runtime: Runtime
  slotOf(key: string): number
}

/** Knows which server is the primary for a key, and keeps that up to date through failovers. */
export class Topology {
  readonly #pool: Pool
  readonly #settings: TopologySettings
  #known: Survey = { kind: 'single', shards: [], peers: [] }
  #informant: Address
  #cancelTimer: () => void = ignore
  #dueAt = Infinity
  #isClosed = false

  constructor(pool: Pool, settings: TopologySettings) {
    this.#pool = pool
    this.#settings = settings
    this.#informant = settings.url.seeds[0]
  }

  get primaries(): Address[] {
    return distinct(this.#known.shards.map((shard) => shard.primary))
  }

  async discover(): Promise<void> {
    await this.#survey()
    for (const primary of this.primaries) this.permitted(primary)
    if (this.#known.kind === 'single') this.#pool.drop('it is not needed', (_, lane) => lane === 'survey')
    else this.#schedule(SURVEY_INTERVAL_MS[this.#known.kind])
  }

  primaryFor(key: string): Address {
    const { kind, shards } = this.#known
    const slot = kind === 'cluster' ? this.#settings.slotOf(key) : 0
    const shard = shards.find(({ firstSlot, lastSlot }) => firstSlot <= slot && slot <= lastSlot)
    if (!shard) throw new BrokerError('unavailable', `No node of the Redis cluster serves slot ${slot}`)
    return kind === 'single' ? shard.primary : this.permitted(shard.primary)
  }

  /** Credentials go to whoever we dial, so a server cannot send us just anywhere. */
  permitted(address: Address): Address {
    if (this.#mayDial(address)) return address
    const named = `Redis at ${this.#settings.url.shown} points to ${JSON.stringify(showAddress(address))}`
    throw new BrokerError('unauthorized', `${named}, outside its own domain. List that host in allowedHosts`)
  }

  /** A request failed in a way that a failover would explain. */
  doubt(): void {
    if (this.#known.kind !== 'single') this.#schedule(SURVEY_INTERVAL_MS.afterFailure)
  }

  close(): void {
    this.#isClosed = true
    this.#cancelTimer()
  }

  #mayDial({ host }: Address): boolean {
    const { url, allowedHosts } = this.#settings
    return mayDial(
      host,
      url.seeds.map((seed) => seed.host),
      allowedHosts,
    )
  }

  #schedule(delayMs: number): void {
    const { clock, logger } = this.#settings.runtime
    const dueAt = clock.monotonic() + delayMs
    if (this.#isClosed || dueAt >= this.#dueAt) return
    this.#cancelTimer()
    this.#dueAt = dueAt
    const surveyAgain = async (): Promise<void> => {
      // What is known stays in use meanwhile, and requests report an outage themselves.
      await this.#survey().catch((error: unknown) => {
        if (!this.#isClosed)
          logger.info(`Could not ask which Redis is primary: ${messageOf(error)}`, { error })
      })
      this.#dueAt = Infinity
      this.#schedule(
        this.#known.kind === 'cluster' ? SURVEY_INTERVAL_MS.cluster : SURVEY_INTERVAL_MS.sentinel,
      )
    }
    this.#cancelTimer = clock.setTimer(delayMs, surveyAgain, { background: true })
  }

  /** Asks one server after another, starting with the last that answered. */
  async #survey(): Promise<void> {
    const { seeds, master } = this.#settings.url
    const peers = this.#known.peers.filter((peer) => this.#mayDial(peer))
    const failures: unknown[] = []
    for (const address of distinct([this.#informant, ...seeds, ...peers])) {
      try {
        this.#adopt(await survey(this.#pool.get(address, 'survey'), master))
        this.#informant = address
        return
      } catch (error) {
        failures.push(error)
      }
    }
    throw failures.find((error) => !isTransient(error)) ?? failures[0]
  }

  #adopt(found: Survey): void {
    this.#known = found
    const primaries = new Set(this.primaries.map(showAddress))
    this.#pool.drop(
      'it is no longer a primary',
      (address, lane) => lane !== 'survey' && !primaries.has(showAddress(address)),
    )
  }
}

function distinct(addresses: readonly Address[]): Address[] {
  return [...new Map(addresses.map((address) => [showAddress(address), address])).values()]
}
