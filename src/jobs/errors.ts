import { MillraceError, messageOf } from '../base/errors.js'
import { duration, onlyKnown, show } from '../base/options.js'
import { BrokerError } from '../retry/failures.js'
import type { Rejection } from './format/spec.js'
import type { DeadCause } from './state/details.js'

export interface Enqueued {
  readonly id: string
  /** An earlier job had the same idempotency key, and `id` is that job's. */
  readonly deduplicated: boolean
}

export type EnqueueResult =
  ({ readonly ok: true } & Enqueued) | { readonly ok: false; readonly rejection: Rejection }

export interface IndexedRejection {
  /** The request's place in the call. */
  readonly index: number
  readonly rejection: Rejection
}

/** A job was refused. Nothing from its call was stored. */
export class JobRejected extends MillraceError {
  /** The first refusal. */
  readonly rejection: Rejection
  readonly rejections: readonly IndexedRejection[]

  constructor(rejections: readonly IndexedRejection[], requests = 1) {
    const { index, rejection } = rejections[0] as IndexedRejection
    const who = requests === 1 ? 'The job' : `None of the ${requests} jobs was stored, since job ${index}`
    const more = rejections.length > 1 ? ` (and ${rejections.length - 1} more)` : ''
    super('JOB_REJECTED', `${who} was refused: ${rejection.message}${more}`, { cause: rejection.cause })
    this.rejection = rejection
    this.rejections = rejections
  }
}

/** The broker failed during an enqueue. `unconfirmed` says whether it may have stored jobs all the same. */
export class EnqueueFailed extends BrokerError {
  /** The answers for the first requests of a large batch, which were settled before the failure. */
  readonly settled: readonly EnqueueResult[]
  /** The ids that the jobs in doubt have if they were stored. Ask `get`. */
  readonly unconfirmedIds: readonly string[]

  constructor(cause: BrokerError, ids: readonly string[], settled: readonly EnqueueResult[]) {
    const fate = cause.unconfirmed ? 'may or may not have been stored' : 'was not stored'
    const what = settled.length > 0 ? `The batch from request ${settled.length} on` : 'The enqueue'
    super(cause.failure, `${what} ${fate}: ${cause.message}`, { cause, unconfirmed: cause.unconfirmed })
    this.settled = settled
    this.unconfirmedIds = cause.unconfirmed ? ids : []
  }
}

const LOSSES = {
  expired: 'it expired, and the job has moved on',
  cancelled: 'the job was cancelled',
  settled: 'the job was already acked, nacked or handed back',
} as const

/** A lease no longer counts, so what was said with it changed nothing. */
export class LeaseLost extends MillraceError {
  readonly jobId: string
  readonly reason: keyof typeof LOSSES

  constructor(jobId: string, reason: LeaseLost['reason'], hint = '') {
    super('LEASE_LOST', `The lease on job ${jobId} is gone: ${LOSSES[reason]}${hint}`)
    this.jobId = jobId
    this.reason = reason
  }
}

/** No such job, or it has passed its retention. */
export class JobNotFound extends MillraceError {
  readonly jobId: string

  constructor(jobId: string, what = 'job') {
    super('JOB_NOT_FOUND', `There is no ${what} ${show(jobId)}`)
    this.jobId = jobId
  }
}

/** What is kept of a handler's error. */
export interface StoredError {
  readonly name: string
  readonly message: string
  readonly stack?: string | undefined
}

/** The job has no result to give, because it died or was cancelled. */
export class JobFailed extends MillraceError {
  readonly jobId: string
  readonly state: 'dead' | 'cancelled'
  readonly deadCause: DeadCause | undefined
  readonly lastError: StoredError | undefined

  constructor(jobId: string, deadCause: DeadCause | undefined, lastError: StoredError | undefined) {
    const fate = deadCause
      ? `is dead (${deadCause})${lastError ? `: ${lastError.message}` : ''}`
      : 'was cancelled'
    super(deadCause ? 'JOB_DEAD' : 'JOB_CANCELLED', `Job ${jobId} ${fate}`)
    this.jobId = jobId
    this.state = deadCause ? 'dead' : 'cancelled'
    this.deadCause = deadCause
    this.lastError = lastError
  }
}

export interface RetryLaterOptions {
  /** The job's backoff by default. */
  readonly afterMs?: number | undefined
  /** @default true */
  readonly countAttempt?: boolean | undefined
  readonly reason?: string | undefined
  readonly cause?: unknown
}

/** Throw it from a handler to choose when the job runs again. */
export class RetryLater extends MillraceError {
  readonly afterMs: number | undefined
  readonly countAttempt: boolean

  constructor(options: RetryLaterOptions = {}) {
    onlyKnown('RetryLater', options, ['afterMs', 'countAttempt', 'reason', 'cause'])
    const { afterMs, countAttempt = true, reason, cause } = options
    const why = reason ?? (cause === undefined ? 'The handler asked for a later try' : messageOf(cause))
    super('RETRY_LATER', why, { cause })
    this.afterMs = afterMs === undefined ? undefined : duration('afterMs', afterMs)
    this.countAttempt = countAttempt
  }
}

/** Throw it from a handler to dead-letter the job, whatever attempts it has left. */
export class PermanentFailure extends MillraceError {
  constructor(message: string, options?: { cause?: unknown }) {
    super('PERMANENT_FAILURE', message, options)
  }
}
