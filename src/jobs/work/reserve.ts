import { hostname } from 'node:os'
import { InvalidOption } from '../../base/errors.js'
import { duration, onlyKnown, show, truncate, wholeNumber } from '../../base/options.js'
import type { Runtime } from '../../base/runtime.js'
import { abortable, type Cancellable, ignore, sharedController, withAnySignal } from '../../base/waiting.js'
import { checkName } from '../../topic/records.js'
import { span } from '../enqueue/checks.js'
import { JOB_LIMITS } from '../limits.js'
import type { Chores } from './chores.js'
import { LeasedJob, type ReservedJob } from './job.js'
import type { Lease } from './lease.js'
import { type Claim, Reserver } from './reserver.js'
import { Settler } from './settler.js'

export const DEFAULT_LEASE_MS = 30_000
const MOST_NAMES = 1000

export interface ReserveOptions extends Cancellable {
  /** They take turns. Priorities count within each. */
  readonly queues: readonly string[]
  /** Any type by default. */
  readonly types?: readonly string[] | undefined
  /** @default 1 */
  readonly maxJobs?: number | undefined
  /** @default 30000 */
  readonly leaseMs?: number | undefined
  /** How long to wait if no job is ready. @default 0 */
  readonly waitMs?: number | undefined
}

export function checkNames(option: string, names: unknown): string[] {
  if (!Array.isArray(names) || names.length === 0 || names.length > MOST_NAMES) {
    throw new InvalidOption(option, `must be an array of 1 to ${MOST_NAMES} names, not ${show(names)}`)
  }
  return [...new Set(names.map((name) => checkName(`each of ${option}`, name)))]
}

export function defaultWorkerName(runtime: Runtime): string {
  return `${truncate(hostname(), 64)}:${process.pid}:${runtime.uniqueId().slice(0, 6)}`
}

/** `reserve`: the long poll that a worker is built on, for callers who settle jobs themselves. */
export class ManualReserver {
  readonly #chores: Chores
  readonly #settler: Settler
  readonly #reserver: Reserver

  constructor(chores: Chores) {
    const { log } = chores
    this.#chores = chores
    this.#settler = new Settler(log, log.leaseWriter, defaultWorkerName(log.runtime))
    this.#reserver = new Reserver(this.#settler)
  }

  async reserve(options: ReserveOptions, closed: readonly AbortSignal[]): Promise<ReservedJob[]> {
    onlyKnown('reserve()', options, ['queues', 'types', 'maxJobs', 'leaseMs', 'waitMs', 'signal'])
    const types = options.types && checkNames('types', options.types)
    const maxJobs = wholeNumber('maxJobs', options.maxJobs ?? 1, 1, JOB_LIMITS.reserveJobs)
    const claim = {
      wants: checkNames('queues', options.queues).map((queue) => ({ queue, types })),
      leaseMs: span('leaseMs', options.leaseMs ?? DEFAULT_LEASE_MS, 1),
      slots: () => maxJobs,
    }
    const waitMs = duration('waitMs', options.waitMs ?? 0)
    const failed = sharedController()
    try {
      const leases = await withAnySignal([options.signal, failed.signal, ...closed], (signal) =>
        this.#poll(claim, waitMs, signal, (error) => failed.abort(error)),
      )
      return leases.map((lease) => new LeasedJob(lease, this.#settler))
    } catch (error) {
      throw [failed.signal, ...closed].find(({ aborted }) => aborted)?.reason ?? error
    }
  }

  async #poll(
    claim: Claim,
    waitMs: number,
    signal: AbortSignal,
    onFatal: (error: unknown) => void,
  ): Promise<Lease[]> {
    const { log } = this.#chores
    const until = log.runtime.clock.monotonic() + waitMs
    await abortable(log.replica.catchUp(), signal)
    await abortable(this.#chores.doWhatIsDue(), signal)
    let stop = ignore
    try {
      for (let isFirst = true; ; isFirst = false) {
        // Following the log is for those who have to wait.
        if (!isFirst || !this.#reserver.isWorthIt(claim.wants)) {
          if (waitMs > 0 && stop === ignore) stop = this.#chores.start(onFatal)
          if (!(await this.#reserver.awaitTurn(claim.wants, until, signal))) return []
        }
        const leases = await this.#lease(claim, signal)
        if (leases.length > 0) return leases
        if (log.runtime.clock.monotonic() >= until && !isFirst) return []
      }
    } finally {
      stop()
    }
  }

  async #lease(claim: Claim, signal: AbortSignal): Promise<Lease[]> {
    const leases = await this.#reserver.lease(claim, { once: true, signal })
    try {
      return await abortable(this.#reserver.fetchBodies(leases), signal)
    } catch (error) {
      if (leases.length > 0) this.#settler.release(leases).catch(ignore)
      throw error
    }
  }
}
