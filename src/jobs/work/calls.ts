import { messageOf, TimedOut } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { isObserved } from '../../telemetry/operations.js'
import { SchemaMismatch, validate } from '../../topic/codecs.js'
import { PermanentFailure } from '../errors.js'
import type { JobLog } from '../log/job-log.js'
import { traceHandler } from '../telemetry.js'
import type { BatchHandler, HandlerParts, JobHandler, Routes } from './handlers.js'
import { Call, type Held } from './held.js'
import type { Holdings } from './holdings.js'

const always = (): boolean => true

/** Groups jobs the way the state machine counted slots when it picked them. */
export function toCalls(jobs: readonly Held[], routes: Routes): Call[] {
  const calls: Call[] = []
  const open = new Map<string, Call>()
  for (const held of jobs) {
    const { queue, type } = held.job
    const handling = routes.for(held.job)
    const name = handling.batchSize === undefined ? undefined : JSON.stringify([queue, type])
    const batch = name === undefined ? undefined : open.get(name)
    if (batch && batch.members.length < (handling.batchSize as number)) batch.members.push(held)
    else {
      const call = new Call(handling, held)
      calls.push(call)
      if (name !== undefined) open.set(name, call)
    }
  }
  return calls
}

/** Runs handlers, and turns how each call ends into an outcome for each of its jobs. */
export class Caller {
  readonly #log: JobLog
  readonly #holdings: Holdings
  readonly #defaultTimeoutMs: number | undefined
  readonly #onEnded: () => void

  constructor(log: JobLog, holdings: Holdings, timeoutMs: number | undefined, onEnded: () => void) {
    this.#log = log
    this.#holdings = holdings
    this.#defaultTimeoutMs = timeoutMs
    this.#onEnded = onEnded
    // The name reaches stored stack traces, so it comes from the runtime, which a seed can repeat.
    Object.defineProperty(this.run, 'name', { value: `worker#${log.runtime.uniqueId()}` })
  }

  /**
   * `onEnded` follows once: when the handler ends, or at its timeout, since it may never end. Never rejects.
   * Each worker's has a name of its own, for `isAwaitedBy`.
   */
  readonly run = async (call: Call): Promise<void> => {
    // Whatever this function holds is allocated for every job, so all that is rare happens elsewhere.
    const endsInTime = this.#startTimer(call.members)
    try {
      if (call.handling.schema) await this.#parseAll(call.handling.schema, call.members)
      if (call.handling.batchSize !== undefined) await this.#runBatch(call)
      else if (!call.members[0].isOver) this.#holdings.complete(call.members[0], await this.#runOne(call))
    } catch (error) {
      this.#failAll(call.members, error)
    }
    if (endsInTime()) this.#onEnded()
  }

  /** The returned function stops it, and says whether that was in time. */
  #startTimer(members: Call['members']): () => boolean {
    const timeoutMs = this.#timeoutFor(members)
    return timeoutMs === Infinity ? always : this.#timeOutAfter(timeoutMs, members)
  }

  #timeOutAfter(timeoutMs: number, members: Call['members']): () => boolean {
    let isInTime = true
    const cancel = this.#log.runtime.clock.setTimer(timeoutMs, () => {
      isInTime = false
      const error = new TimedOut(`The handler of type ${show(members[0].job.type)}`, timeoutMs)
      this.#failAll(members, error)
      for (const { lease } of members) lease.abort(error)
      this.#onEnded()
    })
    return () => {
      cancel()
      return isInTime
    }
  }

  #failAll(members: readonly Held[], error: unknown): void {
    for (const held of members) this.#holdings.fail(held, error)
  }

  #runOne({ handling, members }: Call): unknown {
    return this.#invoke(handling.run as JobHandler, members[0].job, members)
  }

  #invoke<Input>(handler: (input: Input) => unknown, input: Input, members: readonly Held[]): unknown {
    if (!isObserved()) return handler(input)
    const leases = members.map(({ lease }) => lease)
    return traceHandler(this.#log, leases, handler.bind(undefined, input))
  }

  async #runBatch({ handling, members }: Call): Promise<void> {
    const live = members.filter((held) => !held.isOver)
    if (live.length === 0) return
    const outcomes = await this.#invoke(
      handling.run as BatchHandler,
      live.map(({ job }) => job),
      live,
    )
    if (outcomes !== undefined && (!Array.isArray(outcomes) || outcomes.length !== live.length)) {
      throw new TypeError(
        `A batch handler must return nothing or ${live.length} outcomes, not ${show(outcomes)}`,
      )
    }
    await Promise.all(live.map((held, index) => this.#record(held, outcomes?.[index])).filter(Boolean))
  }

  #record(held: Held, outcome: unknown): Promise<void> | undefined {
    if (outcome instanceof Promise) {
      return outcome.then(
        (value: unknown) => this.#record(held, value),
        (error: unknown) => this.#holdings.fail(held, error),
      )
    }
    if (outcome instanceof Error) this.#holdings.fail(held, outcome)
    else this.#holdings.complete(held, outcome)
    return undefined
  }

  async #parseAll(schema: NonNullable<HandlerParts['schema']>, members: readonly Held[]): Promise<void> {
    for (const held of members) {
      try {
        held.job.payload = await validate(schema, held.job.payload)
      } catch (cause) {
        // Another try would meet the same payload. A schema that throws for its own reasons may do better.
        const message = `The payload does not match the schema: ${messageOf(cause)}`
        const error = cause instanceof SchemaMismatch ? new PermanentFailure(message, { cause }) : cause
        this.#holdings.fail(held, error)
      }
    }
  }

  /** A batch has as long as its most patient job. */
  #timeoutFor(members: readonly Held[]): number {
    const { queues } = this.#log.replica.state
    let longestMs = 0
    for (const { lease } of members) {
      const { timeoutMs, queue } = lease.body.spec
      longestMs = Math.max(
        longestMs,
        timeoutMs ?? queues.get(queue)?.settings.timeoutMs ?? this.#defaultTimeoutMs ?? Infinity,
      )
    }
    return longestMs
  }
}
