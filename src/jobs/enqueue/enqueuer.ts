import { InvalidOption, messageOf } from '../../base/errors.js'
import { show, signalOf } from '../../base/options.js'
import { abortable, type Cancellable, throwIfCancelled } from '../../base/waiting.js'
import { BrokerError, isTransient } from '../../retry/failures.js'
import { type Enqueued, EnqueueFailed, type EnqueueResult, JobRejected } from '../errors.js'
import type { Run } from '../format/ops.js'
import type { Rejection } from '../format/spec.js'
import { JOB_LIMITS } from '../limits.js'
import type { JobLog } from '../log/job-log.js'
import { measureEnqueue, withActiveTrace } from '../telemetry.js'
import { isRejection, overLimit, type Prepared, prepare } from './prepare.js'
import { checkAgainstQueue } from './queue-limits.js'
import type { JobRequest } from './request.js'
import { Shipment } from './shipment.js'

/** A larger batch goes in several appends, one after the other, so that it never holds the event loop long. */
const SLICE = { jobs: 10_000, bytes: 8 * 2 ** 20 }

type Checked = Prepared | Rejection

/** Turns requests into records, and verdicts into answers. */
export class Enqueuer {
  readonly #log: JobLog
  readonly #isStrict: boolean
  /** Calls that wait for the limits to be read. While there are any, a new call waits too, or it would overtake them. */
  #waiting = 0

  constructor(log: JobLog, isStrict: boolean) {
    this.#log = log
    this.#isStrict = isStrict
  }

  async one(request: JobRequest, options: Cancellable | undefined): Promise<Enqueued> {
    const result = (await this.batch([request], options))[0] as EnqueueResult
    if (!result.ok) throw new JobRejected([{ index: 0, rejection: result.rejection }])
    return { id: result.id, deduplicated: result.deduplicated }
  }

  async batch(given: readonly JobRequest[], options: Cancellable | undefined): Promise<EnqueueResult[]> {
    const signal = signalOf('an enqueue', options)
    const requests = copyOf(given)
    const results: EnqueueResult[] = []
    for (let start = 0; start < requests.length; start += SLICE.jobs) {
      const checked = await this.check(requests.slice(start, start + SLICE.jobs), signal).catch(
        (error: unknown) => {
          throw enqueueFailure(error, [], results)
        },
      )
      for (let next = 0; next < checked.length; ) {
        const shipment = new Shipment()
        const settled = results.length
        for (; next < checked.length && shipment.bytes < SLICE.bytes; next++) {
          this.#load(shipment, checked[next] as Checked, results)
        }
        await this.#ship(shipment, results, settled, signal)
      }
    }
    return results
  }

  async atomic(given: readonly JobRequest[], options: Cancellable | undefined): Promise<Enqueued[]> {
    const signal = signalOf('an enqueue', options)
    const requests = copyOf(given)
    const refuseWhole = (actual: number, limit: number, unit: string): void => {
      const rejection = overLimit('BatchTooLarge', 'the atomic batch', actual, limit, unit)
      if (actual > limit) throw new JobRejected([{ index: 0, rejection }], requests.length)
    }
    refuseWhole(requests.length, JOB_LIMITS.atomicJobs, 'jobs')
    const results: EnqueueResult[] = []
    const shipment = new Shipment({ atomic: true })
    for (const job of await this.check(requests, signal))
      this.#load(shipment, job, results, { hasSiblings: true })
    throwAnyRejections(results)
    refuseWhole(shipment.bytes, JOB_LIMITS.messageBytes, 'bytes')
    await this.#ship(shipment, results, 0, signal)
    throwAnyRejections(results)
    return (results as Enqueued[]).map(({ id, deduplicated }) => ({ id, deduplicated }))
  }

  /**
   * Stores a partition's jobs in order, as many as fit one record, and none that was stored before. The answers
   * end at the first refusal.
   */
  async bridged(
    source: string,
    jobs: readonly { request: JobRequest; source: Run['source'] }[],
    signal: AbortSignal,
  ): Promise<EnqueueResult[]> {
    const results: EnqueueResult[] = []
    const shipment = new Shipment({ source })
    const checked = await this.check(
      jobs.map(({ request }) => request),
      signal,
    )
    for (const [index, job] of checked.entries()) {
      this.#load(shipment, job, results, { source: jobs[index]?.source })
      if (!results.at(-1)?.ok || shipment.bytes >= SLICE.bytes) break
    }
    await this.#ship(shipment, results, 0, signal)
    return results.slice(0, results.findIndex((result) => !result.ok) + 1 || undefined)
  }

  /** Each request as it would be stored, or why it would not be. */
  async check(requests: readonly JobRequest[], signal: AbortSignal | undefined): Promise<Checked[]> {
    throwIfCancelled(signal)
    const { limits } = this.#log
    const pending = requests.map(prepare)
    const prepared = pending.some((job) => job instanceof Promise)
      ? await Promise.all(pending)
      : (pending as Checked[])
    const isFresh = limits.isFresh && this.#waiting === 0
    if (!isFresh) {
      this.#waiting++
      try {
        await this.#refreshLimits(signal)
      } finally {
        this.#waiting--
      }
    }
    const checked = this.#againstQueues(prepared)
    if (!isFresh || checked.every((job, index) => job === prepared[index])) return checked
    // The limit that refused it may just have been raised.
    await this.#refreshLimits(signal)
    return this.#againstQueues(prepared)
  }

  #againstQueues(prepared: readonly Checked[]): Checked[] {
    const conditions = { isStrict: this.#isStrict, now: this.#log.now() }
    return prepared.map((job) =>
      isRejection(job)
        ? job
        : (checkAgainstQueue(job, this.#log.limits.of(job.spec.queue), conditions) ?? job),
    )
  }

  async #refreshLimits(signal: AbortSignal | undefined): Promise<void> {
    try {
      await abortable(this.#log.limits.refresh(), signal)
    } catch (error) {
      // The limits last read will do. If the broker is down, the append will say so.
      if (!isTransient(error)) throw error
    }
  }

  /** Adds the job's answer as it will be unless the state machine finds otherwise. */
  #load(
    shipment: Shipment,
    checked: Checked,
    results: EnqueueResult[],
    options?: { hasSiblings?: true; source?: Run['source'] },
  ): void {
    const job =
      !isRejection(checked) && checked.spec.after
        ? withParentIds(checked, options?.hasSiblings ? results : [])
        : checked
    if (isRejection(job)) {
      results.push({ ok: false, rejection: job })
      return
    }
    const id = this.#log.mintId()
    const isCapped = this.#log.limits.of(job.spec.queue)?.maxDepth !== undefined
    shipment.add(results.length, id, job, isCapped, options?.source)
    results.push({ ok: true, id, deduplicated: false })
  }

  async #ship(
    shipment: Shipment,
    results: EnqueueResult[],
    settled: number,
    signal: AbortSignal | undefined,
  ): Promise<void> {
    const { drafts, bytes, isConditional, allHaveKeys } = shipment
    if (drafts.length === 0) return
    try {
      const options = { signal, bytes, blind: !isConditional, idempotent: allHaveKeys }
      const verdicts = await measureEnqueue(
        this.#log,
        () => drafts.flatMap(({ op }) => op.runs),
        () => this.#log.writer.write<'enqueue'>(drafts, options),
      )
      for (const [nth, exceptions] of verdicts.entries()) {
        for (const exception of exceptions) {
          const index = drafts[nth]?.indexes[exception.index] as number
          if ('rejection' in exception) results[index] = { ok: false, rejection: { ...exception.rejection } }
          else if ('duplicateOf' in exception)
            results[index] = { ok: true, id: exception.duplicateOf, deduplicated: true }
        }
      }
    } catch (error) {
      throw enqueueFailure(error, shipment.ids, results.slice(0, settled))
    }
  }
}

/** Any error gets wrapped once part of a batch is stored, since the caller must learn which part. */
function enqueueFailure(error: unknown, ids: readonly string[], settled: readonly EnqueueResult[]): unknown {
  if (error instanceof BrokerError) return new EnqueueFailed(error, ids, settled)
  if (settled.length === 0) return error
  return new EnqueueFailed(
    new BrokerError('cancelled', messageOf(error), { cause: error, unconfirmed: false }),
    [],
    settled,
  )
}

function copyOf(requests: readonly JobRequest[]): JobRequest[] {
  if (Array.isArray(requests)) return withActiveTrace(Array.from(requests))
  throw new InvalidOption('requests', `must be an array, not ${show(requests)}`)
}

function withParentIds(job: Prepared, siblings: readonly EnqueueResult[]): Checked {
  const after: string[] = []
  for (const parent of job.spec.after as readonly (string | number)[]) {
    const sibling = typeof parent === 'number' ? siblings[parent] : { ok: true as const, id: parent }
    if (!sibling) {
      const message = `after names request ${parent}, which is not an earlier one of the same enqueueAtomic`
      return { kind: 'UnknownParent', message, field: 'after', actual: parent }
    }
    if (sibling.ok) after.push(sibling.id)
  }
  return { ...job, spec: { ...job.spec, after } }
}

function throwAnyRejections(results: readonly EnqueueResult[]): void {
  const rejections = results.flatMap((result, index) =>
    result.ok ? [] : [{ index, rejection: result.rejection }],
  )
  if (rejections.length > 0) throw new JobRejected(rejections, results.length)
}
