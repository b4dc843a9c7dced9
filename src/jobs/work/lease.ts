import { LeaseLost } from '../errors.js'
import type { StoredBody } from '../log/bodies.js'
import { Place } from '../state/job-table.js'
import { NONE } from '../state/rows.js'
import type { JobState } from '../state/state.js'

/** This process's hold on one job. */
export class Lease {
  readonly id: string
  readonly token: string
  readonly attempt: number
  readonly priority: number
  readonly maxAttempts: number
  readonly parents: readonly string[] | undefined

  /** Where its payload lay when it was leased. */
  readonly offset: number
  readonly index: number
  /** On the broker's clock, as last confirmed. */
  expiresAt: number
  /** Set before anyone but the reserver sees the lease. */
  body!: StoredBody
  #controller: AbortController | undefined
  #abortReason: unknown

  constructor(state: JobState, slot: number, id: string, token: string) {
    const { attempt, family } = state.jobs.details(slot)
    this.id = id
    this.token = token
    this.attempt = attempt
    this.parents = family?.parents
    this.priority = state.jobs.priority(slot)
    this.maxAttempts = state.profileOf(slot).maxAttempts
    this.offset = state.jobs.payloadOffset(slot)
    this.index = state.jobs.payloadIndex(slot)
    this.expiresAt = state.jobs.time(slot)
  }

  /** Made when first asked for, since a signal costs as much as the rest of a job. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController()
    if (this.#abortReason !== undefined) this.#controller.abort(this.#abortReason)
    return this.#controller.signal
  }

  get abortReason(): unknown {
    return this.#abortReason
  }

  abort(reason: unknown): void {
    this.#abortReason ??= reason
    this.#controller?.abort(this.#abortReason)
  }

  /** The error for a lease that the state no longer honours. */
  lost(state: JobState, hint?: string): LeaseLost {
    const slot = state.jobs.slotOf(this.id)
    const details = slot === NONE ? undefined : state.jobs.attachment(slot)
    if (details && state.jobs.place(slot) === Place.cancelled) return new LeaseLost(this.id, 'cancelled')
    const isSettled =
      details?.lease === this.token && details.leaseEnd !== undefined && details.leaseEnd !== 'expired'
    return new LeaseLost(this.id, isSettled ? 'settled' : 'expired', hint)
  }
}
