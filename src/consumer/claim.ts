import { wholeNumber } from '../base/options.js'
import { Pulse, sharedController } from '../base/waiting.js'
import type { Grant, GroupOffset, Membership, StoredRecord } from '../brokers/contract.js'
import { partitionLost } from '../brokers/refusals.js'
import { hasFailure, isTransient } from '../retry/failures.js'
import { persist } from '../retry/with-retry.js'
import { Cursor, type Gap } from '../topic/cursor.js'
import type { TopicLog } from '../topic/log.js'
import { offsetAt } from '../topic/positions.js'
import { Committer } from './committer.js'
import type { ConsumerSettings } from './options.js'
import { ReadAhead } from './read-ahead.js'

export interface ClaimHost {
  readonly log: TopicLog
  readonly settings: Omit<ConsumerSettings<never>, 'onFailure'>
  onData(): void
  /** Called only for a claim that is on its way out. */
  onHandlerEnd(): void
  onGap(gap: Gap & { resumedAt: number }): void
  onTrouble(error: unknown): void
  onFenced(claim: Claim): void
  fail(error: unknown): void
}

/** One spell of owning one partition: what has been read, what is being handled and what may be committed. */
export class Claim {
  readonly grant: Grant
  readonly partition: number
  /** Rises at each seek, so that work begun before it does not move the offset. */
  generation = 0
  /** Handlers running, or loop bodies in progress. */
  active = 0
  /** False once the partition is on its way out: nothing more starts here. */
  isAccepting = true
  /** True between `assigned` and `revoked`. */
  isAnnounced = false
  /** Resolves once the place to read from is found, or no longer matters. */
  started: Promise<unknown> = Promise.resolve()
  /** Offsets that are handled although an earlier one is not. A graceful handover passes them on. */
  readonly finishedAhead = new Set<number>()
  feed: ReadAhead | undefined
  readonly #host: ClaimHost
  readonly #committer: Committer
  readonly #idle: Pulse
  readonly #draining = sharedController()
  readonly #ending = sharedController()
  readonly #cutOff = sharedController()
  #startedAt: number | undefined
  #manualFloor = 0

  constructor(host: ClaimHost, membership: Membership, grant: Grant) {
    const { runtime } = host.log
    this.#host = host
    this.grant = grant
    this.partition = grant.partition
    this.#idle = new Pulse(runtime.clock)
    const { signal } = this.#cutOff
    this.#committer = new Committer(runtime, {
      intervalMs: host.settings.commitIntervalMs,
      signal,
      store: (offset) => membership.commit(grant, offset, signal),
      onFailure: (error) => this.#fail(error),
    })
  }

  /** What handlers see: it fires when their work can no longer be committed. */
  get signal(): AbortSignal {
    return this.#ending.signal
  }

  /** Fires when nothing more should start here. */
  get draining(): AbortSignal {
    return this.#draining.signal
  }

  start(storedOffset: () => Promise<GroupOffset | undefined>): void {
    const onRetry = (error: unknown): void => {
      if (!isTransient(error)) this.#host.onTrouble(error)
    }
    this.started = persist(this.#host.log.runtime, () => this.#findStart(storedOffset), {
      signal: this.draining,
      onRetry,
    }).then(
      ({ next, finishedAhead = [] }) => {
        if (this.generation > 0 || !this.isAccepting) return
        for (const offset of finishedAhead) this.finishedAhead.add(offset)
        // A message from an earlier spell must not undo what another owner has committed since.
        this.#manualFloor = next
        this.#readFrom(next)
      },
      (error: unknown) => this.isAccepting && this.#fail(error),
    )
  }

  seek(offset: number): void {
    this.generation++
    this.#manualFloor = 0
    this.finishedAhead.clear()
    this.#readFrom(offset)
  }

  take(): StoredRecord | undefined {
    let record = this.feed?.take()
    while (record && this.finishedAhead.size > 0 && this.finishedAhead.has(record.offset))
      record = this.feed?.take()
    return record
  }

  /** Says that everything below the offset is handled. */
  advance(offset: number, generation: number): void {
    if (generation !== this.generation || !this.#host.settings.autoCommit || this.signal.aborted) return
    let next = offset
    if (this.finishedAhead.size > 0) while (this.finishedAhead.has(next)) next++
    this.#committer.soon(next)
  }

  leave(): void {
    this.active--
    if (this.isAccepting) return
    this.#idle.notify()
    this.#host.onHandlerEnd()
  }

  async commit(next: number): Promise<void> {
    if (!this.feed) await this.started
    if (!this.feed) throw this.#lost()
    this.#manualFloor = Math.max(this.#manualFloor, next)
    try {
      await this.#committer.now(this.#manualFloor)
    } catch (error) {
      if (hasFailure(error, 'fenced')) this.#host.onFenced(this)
      throw error
    }
  }

  /** Starts nothing more, and waits for what is running until the signal fires or the claim ends. */
  async drain(giveUp?: AbortSignal): Promise<void> {
    this.#stopAccepting()
    try {
      await this.#idle.until(() => this.active === 0 || this.signal.aborted, giveUp)
    } catch (reason) {
      this.#ending.abort(reason)
    }
  }

  /** The last commit. */
  async flush(): Promise<void> {
    this.#committer.stop()
    const { autoCommit } = this.#host.settings
    if (autoCommit && this.finishedAhead.size > 0) this.#committer.next ??= this.#startedAt
    const next = this.#committer.next ?? Infinity
    await this.#committer.flush(autoCommit ? [...this.finishedAhead].filter((offset) => offset > next) : [])
  }

  end(): void {
    const reason = this.#lost()
    this.#stopAccepting()
    this.#committer.stop()
    this.#ending.abort(reason)
    this.#cutOff.abort(reason)
    this.#idle.notify()
  }

  #lost(): Error {
    return partitionLost(this.#host.settings.group, this.partition)
  }

  #stopAccepting(): void {
    this.isAccepting = false
    this.#draining.abort()
    this.feed?.stop()
  }

  async #findStart(storedOffset: () => Promise<GroupOffset | undefined>): Promise<GroupOffset> {
    const { log, settings } = this.#host
    const own = await settings.startAt?.(this.partition)
    if (own !== undefined) return { next: wholeNumber('the result of startAt', own, 0) }
    const stored = await storedOffset()
    if (stored) return stored
    const from = settings.from(this.partition)
    const next = await offsetAt(log, this.partition, from, { signal: this.draining })
    // "Latest" moves on, so without a stored start the next owner would skip what came in between.
    if (from === 'latest' && this.generation === 0) await this.#committer.now(next)
    return { next }
  }

  #readFrom(offset: number): void {
    const host = this.#host
    const { onOutOfRange, readAheadBytes: maxBytes } = host.settings
    const onGap = (gap: Gap & { resumedAt: number }): void => {
      // These offsets will be given to other messages.
      if (gap.requested > gap.end) {
        this.#manualFloor = 0
        this.finishedAhead.clear()
      }
      host.onGap(gap)
    }
    this.feed?.stop()
    this.#startedAt = offset
    this.feed = new ReadAhead(
      host.log.runtime,
      new Cursor(host.log, this.partition, offset, { onOutOfRange, onGap }),
      {
        maxBytes,
        onChange: () => host.onData(),
        onFailure: (error) => this.#fail(error),
      },
    )
  }

  #fail(error: unknown): void {
    if (this.#cutOff.signal.aborted) return
    if (hasFailure(error, 'fenced')) this.#host.onFenced(this)
    else this.#host.fail(error)
  }
}
