import { UnreadableData } from '../../base/errors.js'
import { abortable, ignore, sleep, throwIfCancelled } from '../../base/waiting.js'
import { isUnconfirmed } from '../../retry/failures.js'
import { persist } from '../../retry/with-retry.js'
import { tokenOf } from '../format/message.js'
import type { Want } from '../format/ops.js'
import type { JobLog } from '../log/job-log.js'
import type { Draft } from '../log/packing.js'
import type { WriteOptions } from '../log/writer.js'
import { heldBy } from '../state/leases.js'
import { NONE } from '../state/rows.js'
import { Lease } from './lease.js'
import { outlookFor } from './outlook.js'
import type { Settler } from './settler.js'

export interface Claim {
  readonly wants: readonly Want[]
  readonly leaseMs: number
  /** Asked as late as can be, so that slots freed meanwhile are filled by the same append. */
  readonly slots: () => number
}

/** Waits for jobs, leases them and fetches their payloads. */
export class Reserver {
  readonly #log: JobLog
  readonly #settler: Settler
  #turn: number

  constructor(settler: Settler) {
    this.#log = settler.log
    this.#settler = settler
    this.#turn = Math.floor(this.#log.runtime.random() * 2 ** 30)
  }

  /** Whether a reserve is worth writing now, whoever else may be waiting. */
  isWorthIt(wants: readonly Want[]): boolean {
    return outlookFor(this.#log.replica.state, wants, this.#settler.worker, this.#log.now()).isWorthIt
  }

  /**
   * Resolves with true when it is this worker's turn to write a reserve, or with false at `until` on the monotonic
   * clock. Someone must be following the log.
   */
  async awaitTurn(wants: readonly Want[], until: number, signal: AbortSignal): Promise<boolean> {
    const { replica, runtime } = this.#log
    for (let deferredFor: string | undefined; ; ) {
      throwIfCancelled(signal)
      const now = this.#log.now()
      const leftMs = until - runtime.clock.monotonic()
      const outlook = replica.isLoaded
        ? outlookFor(replica.state, wants, this.#settler.worker, now)
        : undefined
      if (outlook?.isWorthIt) {
        if (outlook.deferMs === 0 || outlook.occasion === deferredFor || leftMs <= 0) return true
        deferredFor = outlook.occasion
        await sleep(runtime.clock, Math.min(outlook.deferMs, leftMs), { signal, pacing: true })
        // Under load the follower lags, and a read is cheaper than a reserve for a job that has gone.
        if (this.isWorthIt(wants)) await abortable(replica.catchUp().catch(ignore), signal)
      } else {
        if (leftMs <= 0) return false
        await replica.changed.wait({
          signal,
          timeoutMs: Math.min(leftMs, (outlook?.recheckAt ?? Infinity) - now),
        })
      }
    }
  }

  /** Writes one reserve. The leases have no bodies yet. */
  async lease(
    { wants, leaseMs, slots }: Claim,
    { once, signal }: Pick<WriteOptions, 'once' | 'signal'>,
  ): Promise<Lease[]> {
    const first = this.#turn++ % wants.length
    const rotated = [...wants.slice(first), ...wants.slice(0, first)]
    const op = { op: 'reserve' as const, worker: this.#settler.worker, wants: rotated, slots: 0, leaseMs }
    const seal = (): void => {
      op.slots = slots()
    }
    const draft: Draft<'reserve'> = { op, seal }
    try {
      const [ids = []] = await this.#settler.writer.write([draft], { once, signal, idempotent: true })
      const token = tokenOf(draft.sent as NonNullable<Draft['sent']>)
      const { state } = this.#log.replica
      const leases: Lease[] = []
      for (const id of ids) {
        const slot = heldBy(state, id, token)
        if (slot !== NONE) leases.push(new Lease(state, slot, id, token))
      }
      return leases
    } catch (error) {
      if (draft.sent && isUnconfirmed(error)) this.#abandon(draft.sent)
      throw error
    }
  }

  /** Resolves with the leases whose job is still there. One whose payload is lost is dead-lettered. */
  async fetchBodies(leases: readonly Lease[]): Promise<Lease[]> {
    const { bodies, runtime } = this.#log
    const whole: Lease[] = []
    for (const lease of leases) {
      try {
        const body =
          bodies.peek(lease.offset, lease.index, lease.id) ?? (await bodies.of(lease.id, 'payload'))
        if (!body) continue
        lease.body = body
        whole.push(lease)
      } catch (error) {
        if (!(error instanceof UnreadableData && error.reason === 'damaged')) throw error
        runtime.logger.error(`Job ${lease.id} is dead-lettered: ${error.message}`, { error })
        await this.#settler.nack(lease, { error, retry: 'dead-letter' })
      }
    }
    return whole
  }

  /** If this fails too, the leases expire, which costs an attempt. */
  #abandon(sent: NonNullable<Draft['sent']>): void {
    const { runtime, closing } = this.#log
    const say = (): Promise<boolean> =>
      this.#settler.writer.say<'abandon'>(
        { op: 'abandon', lease: tokenOf(sent), record: sent.index },
        { idempotent: true },
      )
    say()
      .catch(() => persist(runtime, say, { signal: closing }))
      .catch(ignore)
  }
}
