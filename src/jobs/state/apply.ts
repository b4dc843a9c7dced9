import type { StoredRecord } from '../../brokers/contract.js'
import { JobMessage, landmarkOf, tokenOf } from '../format/message.js'
import { bodyCount, type Op, type OpName, type Verdict } from '../format/ops.js'
import { enqueue, store } from './admission.js'
import { Context } from './context.js'
import { abandon, ack, extend, nack, progress, release } from './leases.js'
import { reserve } from './picking.js'
import { move } from './pointers.js'
import type { JobState } from './state.js'
import { cancel, configure, discard, pause, replay } from './steering.js'
import { passTime, tidy } from './time.js'

type Rule<Name extends OpName> = (state: JobState, op: Op<Name>, context: Context) => Verdict<Name>

const RULES: { readonly [Name in OpName]: Rule<Name> } = {
  enqueue,
  reserve,
  ack,
  nack,
  extend,
  release,
  abandon,
  progress,
  tick: () => true,
  configure,
  pause,
  cancel,
  discard,
  replay,
  move,
  schedule: (state, op, { offset }) => state.schedules.register(op, offset),
  unschedule: (state, { name }) => state.schedules.remove(name),
  fire(state, op, context) {
    const isNew = state.schedules.fire(op, context.offset, state.now)
    for (const [nth, run] of op.runs.entries()) if (isNew?.(run)) store(state, run, context, nth)
    return isNew !== undefined
  },
  mark: (state, { after }, { message, offset }) =>
    state.ledger.mark(after, { token: tokenOf(message), position: offset }),
  checkpoint: (state, op, { offset }) => state.ledger.accept(op, offset),
}

// These apply before the message's time has its effects, so a late answer is not beaten by its own timestamp.
const SETTLING: ReadonlySet<OpName> = new Set(['ack', 'nack', 'extend', 'release', 'abandon'])

/**
 * The state machine: applies the next message of the log, with no I/O, clock or randomness. Returns it decoded,
 * or undefined if it is no job message and was skipped.
 */
export function applyMessage(state: JobState, record: StoredRecord): JobMessage | undefined {
  const { offset, timestamp, payload } = record
  const message = JobMessage.decode(payload)
  state.last = landmarkOf(record)
  state.ledger.count(offset, payload.length)
  if (!message || !isWellFormed(message)) {
    state.skipped++
    return undefined
  }
  if (state.writers.hasSeen(message)) return message
  state.now = Math.max(state.now, timestamp)
  const verdicts: Verdict[] = message.ops.map(() => false)
  applyOps(state, message, offset, verdicts, true)
  passTime(state)
  applyOps(state, message, offset, verdicts, false)
  state.writers.record(message, verdicts, state.now)
  return message
}

function applyOps(
  state: JobState,
  message: JobMessage,
  offset: number,
  verdicts: Verdict[],
  settling: boolean,
): void {
  let firstBody = 0
  for (const [index, op] of message.ops.entries()) {
    if (SETTLING.has(op.op) === settling) {
      verdicts[index] = (RULES[op.op] as Rule<OpName>)(state, op, new Context(message, offset, firstBody))
      tidy(state)
    }
    if (message.bodyCount > 0) firstBody += bodyCount(op)
  }
}

function isWellFormed({ ops }: JobMessage): boolean {
  return Array.isArray(ops) && ops.every((op) => Object.hasOwn(RULES, op?.op))
}
