import { truncate } from '../../base/options.js'
import type { Cancellable } from '../../base/waiting.js'
import { isNext } from '../format/ids.js'
import type { Op, Verdict } from '../format/ops.js'
import { DEFAULT_SETTINGS } from '../format/settings.js'
import { JOB_LIMITS } from '../limits.js'
import type { JobLog } from '../log/job-log.js'
import { MESSAGE_BODIES } from '../log/packing.js'
import type { WriteOptions, Writer } from '../log/writer.js'
import { toStoredError } from '../outcomes.js'
import { backoffMs } from './backoff.js'
import type { Lease } from './lease.js'

/** What a history keeps of an error. The whole of the last one is stored beside it. */
const ERROR_SUMMARY_BYTES = 256
/** A larger result gets a record of its own, so that a shared one stays small. */
const SHARED_RESULT_CHARS = 512

export interface Failure {
  readonly error: unknown
  readonly retry: 'default' | 'dead-letter' | { readonly afterMs: number }
  /** The attempt does not count. */
  readonly refund?: boolean
}

/** Acks under one token that will go out as one record. */
export interface AckGroup {
  readonly leases: Lease[]
  /** The ids whose lease had gone. */
  readonly refused: Promise<readonly string[]>
}

/** Writes what becomes of leases. Every record here is fenced by its token, so a repeat does no harm. */
export class Settler {
  readonly log: JobLog
  readonly writer: Writer
  readonly worker: string
  readonly #openAcks = new Map<string, AckGroup & { add(lease: Lease, result: string): void }>()

  constructor(log: JobLog, writer: Writer, worker: string) {
    this.log = log
    this.writer = writer
    this.worker = worker
  }

  /** Joins a group, since a promise and a record for each job would halve the rate of a drain. */
  ack(lease: Lease, result: string): AckGroup {
    const isShared = result.length <= SHARED_RESULT_CHARS
    const group = isShared ? this.#openAcks.get(lease.token) : undefined
    if (!group || group.leases.length >= MESSAGE_BODIES) {
      return this.#openAckGroup(lease, result, isShared)
    }
    group.add(lease, result)
    return group
  }

  async nack(
    lease: Lease,
    { error, retry, refund }: Failure,
    { signal }: Cancellable = {},
  ): Promise<Verdict<'nack'>> {
    const stored = toStoredError(error)
    const body = JSON.stringify(stored)
    const op: Op<'nack'> = {
      op: 'nack',
      lease: lease.token,
      id: lease.id,
      error: truncate(stored.message, ERROR_SUMMARY_BYTES),
      retryInMs: retry === 'dead-letter' ? undefined : this.#delayMs(lease, retry),
      refund: refund || undefined,
    }
    const draft = { op, bodies: [body], bodyBytes: Buffer.byteLength(body) }
    return (await this.writer.write<'nack'>([draft], { signal, idempotent: true }))[0] as Verdict<'nack'>
  }

  /** Resolves with the leases that had gone. */
  async extend(leases: readonly Lease[], leaseMs: number, options?: Cancellable): Promise<Lease[]> {
    const sentAt = this.log.now()
    const lost = await this.#sayOfEach(leases, { op: 'extend', leaseMs, worker: this.worker }, options)
    for (const lease of leases) lease.expiresAt = sentAt + leaseMs
    return lost
  }

  release(leases: readonly Lease[], options?: Cancellable): Promise<Lease[]> {
    return this.#sayOfEach(leases, { op: 'release' }, options)
  }

  progress({ token, id }: Lease, json: string, options?: Cancellable): Promise<boolean> {
    return this.writer.say<'progress'>(
      { op: 'progress', lease: token, id, json },
      { ...options, idempotent: true },
    )
  }

  #openAckGroup(first: Lease, firstResult: string, isShared: boolean): AckGroup {
    const { token } = first
    const leases: Lease[] = []
    const counts: number[] = []
    const op: Op<'ack'> = { op: 'ack', lease: token, ids: [], counts }
    const seal = (): void => {
      if (this.#openAcks.get(token)?.leases === leases) this.#openAcks.delete(token)
    }
    const draft = { op, bodies: [] as string[], bodyBytes: 0, seal }
    const add = (lease: Lease, result: string): void => {
      const previous = leases[leases.length - 1]
      if (previous && isNext(previous.id, lease.id)) counts.push((counts.pop() as number) + 1)
      else {
        op.ids.push(lease.id)
        counts.push(1)
      }
      leases.push(lease)
      if (result === '' && !op.results) return
      op.results = true
      while (draft.bodies.length < leases.length - 1) draft.bodies.push('')
      draft.bodies.push(result)
      draft.bodyBytes += Buffer.byteLength(result)
    }
    add(first, firstResult)
    const written = this.writer.write<'ack'>([draft], { idempotent: true })
    // A write that is refused outright never seals.
    const refused = written.finally(seal).then(([ids]) => ids as readonly string[])
    const group = { leases, refused, add }
    if (isShared) this.#openAcks.set(token, group)
    return group
  }

  async #sayOfEach(
    leases: readonly Lease[],
    fields: { op: 'release' } | Omit<Op<'extend'>, 'lease' | 'ids'>,
    options: WriteOptions | undefined,
  ): Promise<Lease[]> {
    const idsByToken = new Map<string, string[]>()
    for (const { token, id } of leases) idsByToken.get(token)?.push(id) ?? idsByToken.set(token, [id])
    const drafts = Array.from(idsByToken, ([lease, ids]) => ({ op: { ...fields, lease, ids } }))
    // Released jobs go to the front of their queue, so the latest lease goes first.
    drafts.reverse()
    const verdicts = await this.writer.write<'extend' | 'release'>(drafts, { ...options, idempotent: true })
    const lost = new Set(verdicts.flatMap((ids, nth) => ids.map((id) => `${drafts[nth]?.op.lease} ${id}`)))
    return lost.size === 0 ? [] : leases.filter(({ token, id }) => lost.has(`${token} ${id}`))
  }

  #delayMs({ body: { spec }, attempt }: Lease, retry: 'default' | { afterMs: number }): number {
    if (retry !== 'default') return Math.min(Math.ceil(retry.afterMs), JOB_LIMITS.durationMs)
    const { backoff } = this.log.replica.state.queues.get(spec.queue)?.settings ?? DEFAULT_SETTINGS
    return backoffMs(spec.backoff ?? backoff, attempt, this.log.runtime.random())
  }
}
