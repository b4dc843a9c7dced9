import Denque from 'denque'
import { Cancelled, messageOf } from '../../base/errors.js'
import { type Cancellable, ignore, onAbort, sleep } from '../../base/waiting.js'
import { BrokerError, isUnconfirmed } from '../../retry/failures.js'
import { RetryPolicy } from '../../retry/policy.js'
import type { TopicLog } from '../../topic/log.js'
import { toRecord } from '../../topic/records.js'
import { MAX_COUNTER } from '../format/ids.js'
import type { MutationId } from '../format/message.js'
import type { Op, OpName, Verdict } from '../format/ops.js'
import { JOB_LIMITS } from '../limits.js'
import type { Follower } from './follower.js'
import { type Draft, pack } from './packing.js'
import type { Replica } from './replica.js'

/** An append takes more calls until it is this large. */
const APPEND_BYTES = 4 * 2 ** 20
const RECORD_BYTES = 256
const ONE_TRY = new RetryPolicy()

export interface WriteOptions extends Cancellable {
  /** The append's answer is enough, since the state machine cannot refuse it. */
  readonly blind?: boolean
  /** A repeat does no harm however late it comes. */
  readonly idempotent?: boolean
  /** Not worth a retry of its own, though it rides along with what is. */
  readonly once?: boolean | undefined
  /** What it takes up, where its records are too large to be guessed at. */
  readonly bytes?: number
}

interface Call extends WriteOptions {
  readonly drafts: readonly Draft[]
  readonly bytes: number
  isWithdrawn: boolean
  resolve(verdicts: Verdict[]): void
  reject(error: unknown): void
}

/**
 * Group commit: one append in flight, and whatever is said meanwhile goes out together in the next. An append is
 * frozen when first sent, so the state machine knows a repeat of it.
 */
export class Writer {
  readonly #log: TopicLog
  readonly #replica: Replica
  readonly #follower: Follower
  readonly #retry: RetryPolicy
  readonly #calls = new Denque<Call>()
  #backlogBytes = 0
  #last: MutationId | undefined
  #running: Promise<void> | undefined

  constructor(log: TopicLog, replica: Replica, follower: Follower, retry: RetryPolicy) {
    this.#log = log
    this.#replica = replica
    this.#follower = follower
    this.#retry = retry
  }

  /** Resolves when all that was written so far is settled. */
  get idle(): Promise<void> {
    return this.#running ?? Promise.resolve()
  }

  /** Writes one record, and resolves with the state machine's verdict on it. */
  async say<Name extends OpName>(op: Op<Name>, options?: WriteOptions): Promise<Verdict<Name>> {
    return (await this.write<Name>([{ op }], options))[0] as Verdict<Name>
  }

  /** The drafts go out in one append. A blind write resolves with no verdicts. */
  write<Name extends OpName>(
    drafts: readonly Draft<Name>[],
    options: WriteOptions = {},
  ): Promise<Verdict<Name>[]> {
    return new Promise((resolve, reject) => {
      const {
        signal,
        bytes = drafts.reduce((sum, draft) => sum + RECORD_BYTES + (draft.bodyBytes ?? 0), 0),
      } = options
      this.#log.link.assertOpen()
      if (this.#backlogBytes + bytes > JOB_LIMITS.backlogBytes) {
        throw new BrokerError(
          'overloaded',
          `Over ${JOB_LIMITS.backlogBytes} bytes are waiting for the broker`,
        )
      }
      // Spelt out, since a spread here costs more than all else in this method.
      const { blind, idempotent, once } = options
      const call = { blind, idempotent, once, drafts, bytes, isWithdrawn: false, resolve, reject } as Call
      if (signal) watch(call, signal)
      this.#calls.push(call)
      this.#backlogBytes += bytes
      this.#running ??= this.#run()
    })
  }

  async #run(): Promise<void> {
    do {
      // One turn of the event loop lets those whom the last answer woke have their say.
      await sleep(this.#log.runtime.clock, 0)
      const calls = (await this.#takeCalls()).filter((call) => !call.isWithdrawn)
      if (calls.length > 0) await this.#send(calls)
    } while (this.#calls.length > 0)
    this.#running = undefined
  }

  async #takeCalls(): Promise<Call[]> {
    let calls: Call[] = []
    for (let bytes = 0; this.#calls.length > 0 && bytes < APPEND_BYTES; ) {
      const call = this.#calls.shift() as Call
      bytes += call.bytes
      this.#backlogBytes -= call.bytes
      calls.push(call)
    }
    // A log that cannot be read refuses the write, rather than leaving it in doubt.
    if (!this.#replica.isLoaded && calls.some((call) => !call.blind)) {
      await this.#replica.catchUp().catch((error: unknown) => {
        for (const call of calls) if (!call.blind) call.reject(asRefusal(error))
        calls = calls.filter((call) => call.blind)
      })
    }
    return calls
  }

  async #send(calls: readonly Call[]): Promise<void> {
    const { runtime } = this.#log
    const isBlind = calls.every((call) => call.blind)
    const retry = calls.every((call) => call.once) ? ONE_TRY : this.#retry
    const repeatable = calls.every((call) => call.idempotent) ? 'freely' : 'with-mutation-id'
    const sentAt = runtime.clock.now()
    let isStored = false
    if (!isBlind) this.#follower.ownReads++
    try {
      const { writer, sequence } = this.#last ?? { writer: runtime.uniqueId(), sequence: 0 }
      const messages = pack(
        calls.flatMap((call) => call.drafts),
        { writer, sequence },
      )
      const last = { writer, sequence: sequence + messages.length }
      // Until the append is settled: one that is given up may still arrive, after any successor.
      this.#last = undefined
      const records = messages.map((message) => toRecord(message))
      const appending = this.#log.append(0, records, { repeatable, retry })
      const isPipelined = !isBlind && this.#log.link.broker.pipelinesReads
      const reading = isPipelined ? this.#replica.readTo(0).catch(ignore) : undefined
      const baseOffset = await appending
      isStored = true
      for (const call of calls) if (call.blind) call.resolve([])
      if (!isBlind) {
        if (reading) await reading
        await this.#readBack(last, baseOffset === undefined ? undefined : baseOffset + records.length)
        this.#replica.clock.observe(this.#replica.state.writers.entries.get(writer)?.seenAt ?? sentAt, sentAt)
        for (const call of calls)
          if (!call.blind) call.resolve(call.drafts.map((draft) => this.#verdictOn(draft)))
      }
      if (last.sequence < MAX_COUNTER / 2) this.#last = last
    } catch (error) {
      for (const call of calls) call.reject(isStored ? inDoubt(error) : error)
    } finally {
      if (!isBlind) this.#follower.ownReads--
    }
  }

  async #readBack(last: MutationId, end: number | undefined): Promise<void> {
    const replica = this.#replica
    const read = (): Promise<void> =>
      end === undefined ? replica.catchUp().then(ignore) : replica.readTo(end)
    if (replica.state.writers.hasSeen(last)) return
    // The replica's reads have the client's retries already.
    const retry = this.#retry === this.#log.link.retry ? ONE_TRY : this.#retry
    await this.#log.link.call('freely', read, { retry })
  }

  #verdictOn({ sent }: Draft): Verdict {
    const verdict = sent && this.#replica.state.writers.verdictsOf(sent)?.[sent.index]
    if (verdict !== undefined) return verdict
    throw new BrokerError('aborted', 'The broker confirmed a write that the job log does not hold')
  }
}

function watch(call: Call, signal: AbortSignal): void {
  const { resolve, reject } = call
  const stop = onAbort(signal, () => {
    call.isWithdrawn = true
    const cancelled = new Cancelled(signal)
    reject(
      call.drafts[0]?.sent
        ? new BrokerError('cancelled', cancelled.message, { cause: signal.reason })
        : cancelled,
    )
  })
  call.resolve = (verdicts) => {
    stop()
    resolve(verdicts)
  }
  call.reject = (error) => {
    stop()
    reject(error)
  }
}

function asRefusal(error: unknown): unknown {
  if (!(error instanceof BrokerError)) return error
  return new BrokerError(error.failure, error.message, { cause: error, unconfirmed: false })
}

function inDoubt(error: unknown): unknown {
  if (isUnconfirmed(error)) return error
  const failure = error instanceof BrokerError ? error.failure : 'cancelled'
  const message = `The record was stored, but its verdict could not be read: ${messageOf(error)}`
  return new BrokerError(failure, message, { cause: error, unconfirmed: true })
}
