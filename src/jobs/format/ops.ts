import type { QueueChanges } from './settings.js'
import type { JobSpec, Rejection, ScheduleSpec } from './spec.js'

/** Jobs with consecutive ids and one spec. Each has a body in the message: its payload. */
export interface Run {
  readonly id: string
  count: number
  readonly spec: JobSpec
  /** For a bridged job, the timestamp and offset of the message that it was made from. */
  readonly source?: readonly [number, number]
}

/** A body that is copied forward. It is a payload if it has a spec, else a result or an error. */
export interface Move {
  readonly id: string
  readonly from: number
  readonly spec?: JobSpec | undefined
  readonly enqueuedAt?: number | undefined
}

/** The jobs of one queue that a worker can run: of these types, or of any. */
export interface Want {
  readonly queue: string
  readonly types?: readonly string[] | undefined
  /** For types that are handled in batches, how many jobs share a slot. */
  readonly batches?: readonly (readonly [type: string, size: number])[] | undefined
}

/** A place in the log at which every replica hashes its state. */
export interface Mark {
  readonly token: string
  readonly position: number
}

export interface Checkpoint extends Mark {
  readonly hash: string
  /** In the snapshot topic, its parts lie at or after `firstPart`. */
  readonly firstPart: number
  readonly parts: number
  /** The lowest offset of the job log that the snapshot points at. */
  readonly floor: number
}

/** Every kind of record, with its fields. */
export interface Ops {
  enqueue: {
    readonly runs: Run[]
    /** Only a conditional enqueue can be refused. */
    readonly conditional?: true | undefined
    readonly atomic?: true | undefined
    /** Names the partition that a bridge reads. */
    readonly source?: string | undefined
  }
  reserve: {
    readonly worker: string
    readonly wants: readonly Want[]
    slots: number
    readonly leaseMs: number
  }
  ack: {
    readonly lease: string
    readonly ids: string[]
    /** For each of them, how many consecutive ids it stands for. One by default. */
    readonly counts?: number[]
    /** Each job has a body, which is empty if its handler returned nothing. */
    results?: true
  }
  /** Its body is the whole error. Without `retryInMs` the job is dead-lettered. */
  nack: {
    readonly lease: string
    readonly id: string
    readonly error: string
    readonly retryInMs?: number | undefined
    readonly refund?: true | undefined
  }
  extend: {
    readonly lease: string
    readonly ids: readonly string[]
    readonly leaseMs: number
    readonly worker: string
  }
  /** Hands jobs back at no cost in attempts. */
  release: { readonly lease: string; readonly ids: readonly string[] }
  /** Releases whatever a reserve won whose caller has gone, and voids its message if that has yet to arrive. */
  abandon: { readonly lease: string; readonly record: number }
  progress: { readonly lease: string; readonly id: string; readonly json: string }
  /** Only brings the time forward. */
  tick: object
  configure: { readonly queue: string; readonly changes: QueueChanges }
  pause: { readonly queue: string; readonly paused: boolean }
  cancel: { readonly ids: readonly string[] }
  discard: { readonly ids: readonly string[] }
  replay: { readonly runs: readonly [Run]; readonly keep: boolean }
  schedule: { readonly name: string; readonly spec: ScheduleSpec; readonly nextAt: number }
  unschedule: { readonly name: string }
  /** Counts only if the schedule is still at that revision. `nextAt` is null after its last tick. */
  fire: {
    readonly name: string
    readonly revision: number
    readonly runs: readonly Run[]
    readonly nextAt: number | null
  }
  /** Counts only if `after` is the position of the latest mark, so that one of several rivals wins. */
  mark: { readonly after: number }
  checkpoint: Checkpoint
  move: { readonly moves: readonly Move[] }
}

export type OpName = keyof Ops
export type Op<Name extends OpName = OpName> = { [Each in Name]: { readonly op: Each } & Ops[Each] }[Name]

/** What became of a job that was not simply stored. `repeat` means that its source was bridged before. */
export type Exception = { readonly index: number } & (
  | { readonly duplicateOf: string }
  | { readonly rejection: Rejection }
  | { readonly repeat: true }
)

interface SpecialVerdicts {
  enqueue: readonly Exception[]
  /** The ids leased. */
  reserve: readonly string[]
  /** For these three, the ids whose lease had gone. */
  ack: readonly string[]
  extend: readonly string[]
  release: readonly string[]
  nack: 'retry' | 'dead' | 'lost'
  /** For these two, how many jobs it applied to. */
  cancel: number
  discard: number
}

/** What the state machine made of a record. Unless listed above: whether it counted. */
export type Verdict<Name extends OpName = OpName> = Name extends keyof SpecialVerdicts
  ? SpecialVerdicts[Name]
  : boolean

/** Whose a body is. It stands for `count` bodies in a row, or one. */
export interface BodyOwner {
  readonly id: string
  readonly count?: number | undefined
  readonly spec?: JobSpec | undefined
  readonly enqueuedAt?: number | undefined
}

const NO_OWNERS: readonly BodyOwner[] = []

export function bodyOwners(op: Op): readonly BodyOwner[] {
  if ('runs' in op) return op.runs
  if (op.op === 'move') return op.moves
  if (op.op === 'nack') return [op]
  return op.op === 'ack' && op.results
    ? op.ids.map((id, nth) => ({ id, count: op.counts?.[nth] }))
    : NO_OWNERS
}

export function bodyCount(op: Op): number {
  let count = 0
  for (const owner of bodyOwners(op)) count += owner.count ?? 1
  return count
}
