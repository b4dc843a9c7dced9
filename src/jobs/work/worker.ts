import Denque from 'denque'
import { isAwaitedBy } from '../../base/callers.js'
import { Emitter } from '../../base/emitter.js'
import { Closed } from '../../base/errors.js'
import { closeTimeout } from '../../base/options.js'
import {
  type CloseOptions,
  deferred,
  endsWithin,
  onAbort,
  Pulse,
  sharedController,
} from '../../base/waiting.js'
import { persist } from '../../retry/with-retry.js'
import type { JobLog } from '../log/job-log.js'
import { Caller, toCalls } from './calls.js'
import type { Chores } from './chores.js'
import type { Call } from './held.js'
import { Holdings, reportTrouble } from './holdings.js'
import type { Lease } from './lease.js'
import { Reserver } from './reserver.js'
import { Settler } from './settler.js'
import {
  type WorkerEvents,
  type WorkerOptions,
  type WorkerSettings,
  workerSettings,
} from './worker-options.js'

/** Even when handlers use up the close deadline, handing their jobs back gets this long. */
const LEAST_FAREWELL_MS = 1000

/** Runs handlers for jobs, from the moment it is made until it is closed, through any outage. */
export class Worker extends Emitter<WorkerEvents> {
  readonly name: string
  readonly #log: JobLog
  readonly #settings: WorkerSettings
  readonly #reserver: Reserver
  readonly #holdings: Holdings
  readonly #caller: Caller
  readonly #prefetched = new Denque<Call>()
  readonly #slotFreed: Pulse
  readonly #stopping = sharedController()
  readonly #reserving: Promise<void>
  readonly #cleanUps: (() => unknown)[]
  readonly #hurry = deferred()
  #running = 0
  /** Handlers that are waiting for the close, which therefore cannot wait for them. */
  #excused = 0
  #closing: Promise<void> | undefined

  /** @internal */
  constructor(chores: Chores, options: WorkerOptions, register: (worker: Worker) => () => void) {
    const { log } = chores
    super(log.runtime.logger)
    this.#log = log
    this.#settings = workerSettings(options, log.runtime)
    this.name = this.#settings.name
    const settler = new Settler(log, log.workerWriter, this.name)
    this.#reserver = new Reserver(settler)
    this.#holdings = new Holdings(settler, this, this.#settings.leaseMs)
    this.#caller = new Caller(log, this.#holdings, this.#settings.timeoutMs, () => this.#callEnded())
    this.#slotFreed = new Pulse(log.runtime.clock)
    this.#cleanUps = [
      register(this),
      log.topic.link.relayEvents(this),
      chores.start((error) => this.#giveUp(error)),
      onAbort(log.closing, ({ reason }) => this.#leaveWithClient(reason)),
    ]
    this.#reserving = this.#keepReserving().catch((error: unknown) => this.#giveUp(error))
  }

  /**
   * Takes no more jobs and waits for running handlers, whose leases go on being renewed. At the deadline it aborts
   * them and hands their jobs back at no cost in attempts. A handler that awaits it waits only for the others.
   */
  async close(options: CloseOptions = {}): Promise<void> {
    const timeoutMs = closeTimeout(options)
    const { clock } = this.#log.runtime
    this.#closing ??= this.#close()
    // Of several callers, the one with the earliest deadline sets it.
    void endsWithin(clock, timeoutMs, this.#closing).then(() => this.#hurry.resolve())
    if (this.#running === 0 || !(await isAwaitedBy(clock, this.#caller.run.name))) return this.#closing
    this.#excused++
    const othersDone = this.#slotFreed
      .until(() => this.#running <= this.#excused)
      .then(() => this.#reported())
    this.#slotFreed.notify()
    await Promise.race([othersDone, this.#closing])
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  get #freeSlots(): number {
    const { concurrency, prefetch } = this.#settings
    return this.#stopping.signal.aborted
      ? 0
      : concurrency + prefetch - this.#running - this.#prefetched.length
  }

  async #keepReserving(): Promise<void> {
    const { signal } = this.#stopping
    const onRetry = (error: unknown): void => reportTrouble(this.#log, this, error)
    while (!signal.aborted)
      await persist(this.#log.runtime, () => this.#reserveOnce(signal), { signal, onRetry })
  }

  async #reserveOnce(signal: AbortSignal): Promise<void> {
    const { routes, leaseMs } = this.#settings
    while (this.#freeSlots <= 0) await this.#slotFreed.wait({ signal })
    if (!this.#mayUnblockJobs()) await this.#reserver.awaitTurn(routes.wants, Infinity, signal)
    const won = await this.#reserver.lease({ wants: routes.wants, leaseMs, slots: () => this.#freeSlots }, {})
    let leases: Lease[]
    try {
      leases = await this.#reserver.fetchBodies(won)
    } catch (error) {
      this.#holdings.release(won)
      throw error
    }
    // After an outage, an answer can be older than the lease that it brings.
    if (signal.aborted || (leases[0]?.expiresAt ?? Infinity) <= this.#log.now())
      return this.#holdings.release(leases)
    const held = leases.map((lease) => this.#holdings.add(lease))
    for (const call of toCalls(held, routes)) this.#prefetched.push(call)
    this.#startCalls()
  }

  /** An outcome on its way may free a key or a place under a limit. A reserve behind it saves a round trip. */
  #mayUnblockJobs(): boolean {
    if (this.#holdings.reporting === 0) return false
    return this.#settings.routes.wants.some(({ queue: name }) => {
      const queue = this.#log.replica.state.queues.get(name)
      return queue && !queue.paused && queue.depth > queue.leased.size + queue.scheduled.size
    })
  }

  #startCalls(): void {
    while (this.#running < this.#settings.concurrency && this.#prefetched.length > 0) {
      this.#running++
      const call = this.#caller.run(this.#prefetched.shift() as Call)
      this.#log.runtime.clock.track?.(call)
    }
  }

  #callEnded(): void {
    this.#running--
    // Not at once: a run of handlers that throw as they start would otherwise nest without end.
    if (this.#prefetched.length > 0) queueMicrotask(() => this.#startCalls())
    this.#slotFreed.notify()
  }

  #giveUp(error: unknown): void {
    if (this.#stopping.signal.aborted) return
    reportTrouble(this.#log, this, error)
    void this.close()
  }

  /** Only a handler that awaits the client's close is still running by now, and this is the last chance to write. */
  #leaveWithClient(reason: unknown): void {
    void this.close({ timeoutMs: 0 })
    this.#holdings.handBack(undefined, reason)
  }

  async #reported(): Promise<void> {
    await this.#reserving
    await this.#holdings.reported.until(() => this.#holdings.reporting === 0)
  }

  async #close(): Promise<void> {
    const holdings = this.#holdings
    this.#stopping.abort(new Closed('worker'))
    holdings.handBack(this.#prefetched.toArray().flatMap(({ members }) => members))
    this.#prefetched.clear()
    const finished = this.#slotFreed.until(() => this.#running === 0).then(() => this.#reported())
    await Promise.race([finished, this.#hurry.promise])
    holdings.handBack(undefined, new Closed('worker'))
    await endsWithin(this.#log.runtime.clock, LEAST_FAREWELL_MS, this.#reported())
    holdings.close()
    for (const cleanUp of this.#cleanUps) cleanUp()
  }
}
