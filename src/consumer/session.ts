import type { Emitter } from '../base/emitter.js'
import { messageOf } from '../base/errors.js'
import { show } from '../base/options.js'
import { deferred, ignore, onAbort, Pulse, sharedController } from '../base/waiting.js'
import type { Grant, GroupOffset, Membership } from '../brokers/contract.js'
import { hasFailure } from '../retry/failures.js'
import { persist } from '../retry/with-retry.js'
import type { Gap } from '../topic/cursor.js'
import type { TopicLog } from '../topic/log.js'
import { Attendance, type AttendanceHost } from './attendance.js'
import { Claim, type ClaimHost } from './claim.js'
import type { Failure, FailurePolicy } from './failures.js'
import type { ConsumerEvents, ConsumerSettings } from './options.js'

// When handlers use up the deadline, the last commit and the leave still get this long.
const FAREWELL_MS = 1000

/** What outlives a session: the consumer's controls. */
export interface Controls<Value> {
  readonly events: Emitter<ConsumerEvents<Value>>
  readonly paused: Set<number>
  /** Seeks asked for before the partition was assigned. */
  readonly seeks: Map<number, number>
}

/** A consumer's time in its group, from the start of a loop or `run` to its end. It turns grants into claims. */
export class Session<Value> implements AttendanceHost, ClaimHost {
  readonly log: TopicLog
  readonly settings: ConsumerSettings<Value>
  /** Fires whenever there may be something new to deliver, or the session is ending. */
  readonly pulse: Pulse
  claims: readonly Claim[] = []
  hasSynced = false
  isStopping = false
  readonly #controls: Controls<Value>
  readonly #outcome = deferred()
  readonly #handlersOverdue = sharedController()
  readonly #cutOff = sharedController()
  readonly #releasedEpochs = new Map<number, number>()
  readonly #attendance: Attendance
  readonly #cleanUp: (() => void)[]
  /** Handlers that are themselves waiting for the session to end. */
  #excused = 0
  #failure: { error: unknown } | undefined
  #stopped: Promise<void> | undefined
  #turn = 0

  constructor(
    log: TopicLog,
    settings: ConsumerSettings<Value>,
    controls: Controls<Value>,
    signal?: AbortSignal,
  ) {
    this.log = log
    this.settings = settings
    this.#controls = controls
    this.pulse = new Pulse(log.runtime.clock)
    this.#outcome.promise.catch(ignore)
    this.#cleanUp = [log.link.relayEvents(controls.events)]
    this.#attendance = new Attendance(this, this.#cutOff.signal)
    this.#cleanUp.push(onAbort(signal, () => void this.stop()))
  }

  /** Settles once the session has left the group, and rejects with what stopped it, if anything did. */
  get ended(): Promise<void> {
    return this.#outcome.promise
  }

  claimOf(partition: number): Claim | undefined {
    return this.claims.find((claim) => claim.partition === partition)
  }

  mayDeliver(claim: Claim): boolean {
    const { paused } = this.#controls
    return claim.isAccepting && claim.isAnnounced && (paused.size === 0 || !paused.has(claim.partition))
  }

  /** The next claim in turn that has messages to deliver and passes the test. */
  nextReady(isWanted?: (claim: Claim) => boolean): Claim | undefined {
    const { claims } = this
    for (let left = claims.length; left > 0; left--) {
      this.#turn = this.#turn + 1 >= claims.length ? 0 : this.#turn + 1
      const claim = claims[this.#turn] as Claim
      if (claim.feed?.length && this.mayDeliver(claim) && (!isWanted || isWanted(claim))) return claim
    }
    return undefined
  }

  /** Applies the policy to a failed message, and returns whether it now counts as handled. */
  async settleFailure(policy: FailurePolicy<Value>, claim: Claim, failure: Failure<Value>): Promise<boolean> {
    try {
      const action = await policy.apply(failure, claim)
      if (!this.#controls.events.emit('failed', { ...failure, action })) {
        const where = `offset ${failure.offset} of partition ${claim.partition} of ${show(this.log.name)}`
        const done = action === 'skip' ? 'Skipped' : 'Dead-lettered'
        this.log.runtime.logger.warn(`${done} ${where}: ${messageOf(failure.error)}`, {
          error: failure.error,
        })
      }
      return true
    } catch (error) {
      const wasHandedOver = !claim.isAccepting && (error as { code?: unknown })?.code === 'CANCELLED'
      if (!wasHandedOver) this.fail(error)
      return false
    }
  }

  /** Lets running handlers finish, commits and leaves. A later call can only bring the deadline forward. */
  stop(timeoutMs: number = this.settings.handoverTimeoutMs): Promise<void> {
    const { clock } = this.log.runtime
    const cancels = [
      clock.setTimer(timeoutMs, () => this.#handlersOverdue.abort(), { deadline: true }),
      clock.setTimer(timeoutMs + FAREWELL_MS, () => this.#abandon(), { deadline: true }),
    ]
    this.isStopping = true
    // Deferred by a tick, since listeners that the shutdown calls may come back here.
    this.#stopped ??= Promise.resolve().then(() => this.#shutDown())
    for (const claim of this.claims) void claim.drain(this.#handlersOverdue.signal)
    this.pulse.notify()
    return this.#stopped.finally(() => {
      for (const cancel of cancels) cancel()
    })
  }

  /** One handler is waiting for the session to end, so the session must not wait for it. */
  excuseOneHandler(): void {
    this.#excused++
    this.onHandlerEnd()
  }

  onHandlerEnd(): void {
    const running = this.claims.reduce((sum, { active }) => sum + active, 0)
    if (this.#excused > 0 && running <= this.#excused) this.#handlersOverdue.abort()
  }

  fail(error: unknown): void {
    this.#failure ??= { error }
    void this.stop()
  }

  onData(): void {
    this.pulse.notify()
  }

  onGap(gap: Gap & { resumedAt: number }): void {
    this.#controls.events.emit('outOfRange', gap)
  }

  onTrouble(error: unknown): void {
    if (this.#controls.events.emit('error', error)) return
    const who = `Group ${show(this.settings.group)} of ${show(this.log.name)}`
    this.log.runtime.logger.error(`${who}: ${messageOf(error)}`, { error })
  }

  onFenced(claim: Claim): void {
    this.#drop([claim])
  }

  onExpired(): void {
    this.#releasedEpochs.clear()
    this.#drop(this.claims)
  }

  onGrants(membership: Membership, grants: readonly Grant[]): void {
    const epochs = new Map(grants.map(({ partition, epoch }) => [partition, epoch]))
    this.#drop(this.claims.filter(({ grant }) => epochs.get(grant.partition) !== grant.epoch))
    if (this.isStopping) return
    this.hasSynced = true
    const gained: Claim[] = []
    for (const grant of grants) {
      // An answer can be older than our release.
      if (this.#releasedEpochs.get(grant.partition) === grant.epoch) continue
      const claim = this.claimOf(grant.partition)
      if (grant.askedBack) void this.#handOver(membership, grant, claim)
      else if (!claim) gained.push(new Claim(this, membership, grant))
    }
    if (gained.length > 0) void this.#begin(gained)
  }

  async #begin(gained: readonly Claim[]): Promise<void> {
    const { seeks } = this.#controls
    this.claims = [...this.claims, ...gained]
    let lookup: Promise<(GroupOffset | undefined)[]> | undefined
    const storedOffset = async (partition: number): Promise<GroupOffset | undefined> => {
      lookup ??= this.log
        .groupOffsets(this.settings.group, { signal: this.#cutOff.signal })
        .catch((error) => {
          lookup = undefined
          throw error
        })
      return (await lookup)[partition]
    }
    for (const claim of gained) {
      const sought = seeks.get(claim.partition)
      if (sought === undefined) claim.start(() => storedOffset(claim.partition))
      else claim.seek(sought)
    }
    seeks.clear()
    // Whatever is sent after `assigned` must be read, so "latest" is pinned first.
    if (gained.some(({ partition }) => this.settings.from(partition) === 'latest')) {
      await Promise.all(gained.map(({ started }) => started))
    }
    this.#announce(
      'assigned',
      gained.filter(({ isAccepting }) => isAccepting),
    )
    this.pulse.notify()
  }

  async #handOver(membership: Membership, grant: Grant, claim: Claim | undefined): Promise<void> {
    const { signal } = this.#cutOff
    this.#releasedEpochs.set(grant.partition, grant.epoch)
    try {
      if (claim) await this.#finish([claim])
      await persist(this.log.runtime, () => membership.release(grant, signal), { signal })
    } catch (error) {
      if (!signal.aborted && !hasFailure(error, 'fenced')) this.onTrouble(error)
    }
  }

  async #finish(claims: readonly Claim[]): Promise<void> {
    await Promise.all(claims.map((claim) => claim.drain(this.#handlersOverdue.signal)))
    // Told before the last commit, so that a listener can still commit by hand.
    this.#announce('revoked', claims)
    const flush = (claim: Claim): Promise<void> =>
      claim.flush().catch((error: unknown) => {
        if (this.claims.includes(claim) && !hasFailure(error, 'fenced')) this.onTrouble(error)
      })
    await Promise.all(claims.filter((claim) => this.claims.includes(claim)).map(flush))
    this.#drop(claims)
  }

  #drop(claims: readonly Claim[]): void {
    if (claims.length === 0) return
    this.claims = this.claims.filter((claim) => !claims.includes(claim))
    for (const claim of claims) claim.end()
    this.#announce('revoked', claims)
  }

  #announce(event: 'assigned' | 'revoked', claims: readonly Claim[]): void {
    const isOwned = event === 'assigned'
    const news = claims.filter(({ isAnnounced }) => isAnnounced !== isOwned)
    for (const claim of news) claim.isAnnounced = isOwned
    const partitions = news.map(({ partition }) => partition)
    if (partitions.length > 0) this.#controls.events.emit(event, partitions)
  }

  #abandon(): void {
    if (this.claims.length > 0) {
      this.log.runtime.logger.warn(
        `Group ${show(this.settings.group)} could not make its last commit in time`,
      )
    }
    this.#cutOff.abort()
    this.#drop(this.claims)
  }

  async #shutDown(): Promise<void> {
    await this.#finish(this.claims)
    await this.#attendance.leave()
    this.#cutOff.abort()
    for (const undo of this.#cleanUp) undo()
    if (this.#failure) this.#outcome.reject(this.#failure.error)
    else this.#outcome.resolve()
  }
}
