import { MillraceError } from '../base/errors.js'

/** Every class of failure: whether the request may have been applied, and whether it can pass. */
const FAILURES = {
  unavailable: { mayHaveApplied: false, transient: true },
  overloaded: { mayHaveApplied: false, transient: true },
  'deadline-exceeded': { mayHaveApplied: true, transient: true },
  aborted: { mayHaveApplied: true, transient: true },
  cancelled: { mayHaveApplied: true, transient: false },
  'not-found': { mayHaveApplied: false, transient: false },
  invalid: { mayHaveApplied: false, transient: false },
  unauthorized: { mayHaveApplied: false, transient: false },
  fenced: { mayHaveApplied: false, transient: false },
} as const

export type FailureClass = keyof typeof FAILURES

/** How long a repeat of a mutation id is sure to be recognised. */
export const MUTATION_WINDOW_MS = 600_000

/** For how long after its first try a request that may have been applied can be sent again. */
const REPEAT_WINDOWS_MS = {
  freely: Infinity,
  'with-mutation-id': MUTATION_WINDOW_MS,
  never: 0,
  heavy: 0,
} as const

/** How an operation may be repeated. More kinds may be added. */
export type Repeatable = keyof typeof REPEAT_WINDOWS_MS

/** A request to the broker failed. */
export class BrokerError extends MillraceError {
  readonly failure: FailureClass
  /** Whether the broker may have applied the request, in this try or an earlier one. */
  readonly unconfirmed: boolean

  constructor(
    failure: FailureClass,
    message: string,
    options: { cause?: unknown; unconfirmed?: boolean } = {},
  ) {
    super(failure.toUpperCase().replace('-', '_'), message, options)
    this.failure = failure
    this.unconfirmed = options.unconfirmed ?? FAILURES[failure].mayHaveApplied
  }
}

export function hasFailure(error: unknown, failure: FailureClass): error is BrokerError {
  return error instanceof BrokerError && error.failure === failure
}

export function isTransient(error: unknown): error is BrokerError {
  return error instanceof BrokerError && FAILURES[error.failure].transient
}

/** An error that we did not classify proves nothing, so it counts as unconfirmed. */
export function isUnconfirmed(error: unknown): boolean {
  return error instanceof BrokerError ? error.unconfirmed : !(error instanceof MillraceError)
}

export function mayRepeat(repeatable: Repeatable, unconfirmed: boolean, elapsedMs: number): boolean {
  return !unconfirmed || elapsedMs < REPEAT_WINDOWS_MS[repeatable]
}
