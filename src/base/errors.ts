import { inspect } from 'node:util'

/** The root of every error that Millrace throws. `code` is stable; the message is for people. */
export class MillraceError extends Error {
  readonly code: string

  constructor(code: string, message: string, options?: { cause?: unknown }) {
    super(message, options?.cause === undefined ? undefined : options)
    this.name = new.target.name
    this.code = code
  }
}

/** An option or argument that cannot be used. Nothing was done. */
export class InvalidOption extends MillraceError {
  readonly option: string

  constructor(option: string, problem: string, options?: { cause?: unknown }) {
    super('INVALID_OPTION', `${option} ${problem}`, options)
    this.option = option
  }
}

/** A call on something that is closed or closing. Nothing was done. */
export class Closed extends MillraceError {
  constructor(what: string) {
    super('CLOSED', `The ${what} is closed`)
  }
}

/** The caller's signal ended a wait. `cause` is the signal's reason. */
export class Cancelled extends MillraceError {
  constructor(signal: AbortSignal) {
    super('CANCELLED', `Cancelled: ${messageOf(signal.reason)}`, { cause: signal.reason })
  }
}

/** Something did not finish in the time it was given. */
export class TimedOut extends MillraceError {
  readonly timeoutMs: number

  constructor(what: string, timeoutMs: number, options?: { cause?: unknown }) {
    const lastFailure = options?.cause === undefined ? '' : `; last failure: ${messageOf(options.cause)}`
    super('TIMED_OUT', `${what} did not finish within ${timeoutMs} ms${lastFailure}`, options)
    this.timeoutMs = timeoutMs
  }
}

/** Stored data that this version cannot read. It is left as it was found. */
export class UnreadableData extends MillraceError {
  readonly reason: 'newer' | 'foreign' | 'damaged'

  constructor(reason: UnreadableData['reason'], message: string, options?: { cause?: unknown }) {
    super(`DATA_${reason.toUpperCase()}`, message, options)
    this.reason = reason
  }
}

/** A broker's driver is not installed, or does not suit the server. The message says what to install. */
export class DriverUnusable extends MillraceError {
  readonly driver: string

  constructor(driver: string, message: string, options?: { cause?: unknown }) {
    super('DRIVER_UNUSABLE', message, options)
    this.driver = driver
  }
}

/** The text of anything that was thrown. */
export function messageOf(error: unknown): string {
  if (error instanceof Error) return String(error.message) || error.name
  return typeof error === 'string' ? error : inspect(error, { depth: 1, breakLength: Infinity })
}

/** Stops at a broken invariant, which is a bug in Millrace and never the caller's doing. */
export function invariant(holds: unknown, expectation: string): asserts holds {
  if (!holds) throw new MillraceError('INTERNAL', `Bug in Millrace: expected ${expectation}`)
}
