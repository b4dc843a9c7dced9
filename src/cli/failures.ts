import { MillraceError } from '../base/errors.js'
import { BrokerError } from '../retry/failures.js'
import { count, firstOf } from './text.js'

export const EXIT = {
  ok: 0,
  failed: 1,
  usage: 2,
  notFound: 3,
  unreachable: 4,
  badInput: 5,
  inDoubt: 6,
  interrupted: 130,
  terminated: 143,
} as const

const EXIT_OF_CODE: Readonly<Record<string, number>> = {
  USAGE: EXIT.usage,
  INVALID_OPTION: EXIT.usage,
  NOT_FOUND: EXIT.notFound,
  JOB_NOT_FOUND: EXIT.notFound,
  UNAVAILABLE: EXIT.unreachable,
  OVERLOADED: EXIT.unreachable,
  DEADLINE_EXCEEDED: EXIT.unreachable,
  ABORTED: EXIT.unreachable,
  TIMED_OUT: EXIT.unreachable,
  UNAUTHORIZED: EXIT.unreachable,
  BAD_INPUT: EXIT.badInput,
  JOB_REJECTED: EXIT.badInput,
  IN_DOUBT: EXIT.inDoubt,
}

/** A failure that the command found itself. `advice` is printed below the message, a line each. */
export class CommandFailed extends MillraceError {
  readonly advice: readonly string[]

  constructor(code: string, message: string, ...advice: string[]) {
    super(code, message)
    this.advice = advice
  }
}

export function codeOf(error: unknown): string {
  return error instanceof MillraceError ? error.code : 'FAILED'
}

export function exitCodeOf(error: unknown): number {
  return EXIT_OF_CODE[codeOf(error)] ?? EXIT.failed
}

const NAMES_SHOWN = 10

/** Names what was asked for and what there is, since the usual cause is a slip of the finger. */
export function notFound(kind: string, name: string, known: readonly string[], where = ''): CommandFailed {
  const advice =
    known.length === 0 ? `There are no ${kind}s.` : `The ${kind}s are: ${firstOf(known, NAMES_SHOWN)}`
  return new CommandFailed('NOT_FOUND', `There is no ${kind} "${name}"${where}`, advice)
}

export function checkPartition(topic: { name: string; partitions: number }, partition = 0): void {
  if (partition < topic.partitions) return
  const advice = `It has ${count(topic.partitions, 'partition')}, numbered from 0.`
  throw new CommandFailed('NOT_FOUND', `The topic "${topic.name}" has no partition ${partition}`, advice)
}

/** Awaits a write, and tells a broker that refused it from one that never answered. */
export async function written<T>(write: Promise<T>): Promise<T> {
  try {
    return await write
  } catch (error) {
    if (!(error instanceof BrokerError && error.unconfirmed)) throw error
    const advice = 'The broker may have applied the change. Look before you repeat it.'
    throw new CommandFailed('IN_DOUBT', error.message, advice)
  }
}
