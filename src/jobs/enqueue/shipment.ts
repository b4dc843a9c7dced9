import { counterOf } from '../format/ids.js'
import type { Body } from '../format/message.js'
import type { Op, Run } from '../format/ops.js'
import type { JobSpec } from '../format/spec.js'
import { MESSAGE_BODIES, MESSAGE_BYTES } from '../log/packing.js'
import type { Prepared } from './prepare.js'

/** A run's id, count and punctuation, and a body's place in its message. */
const RUN_BYTES = 96
const BODY_BYTES = 4

export interface EnqueueDraft {
  readonly op: { -readonly [Field in keyof Op<'enqueue'>]: Op<'enqueue'>[Field] }
  readonly bodies: Body[]
  bodyBytes: number
  /** For each of its jobs, the request's index. */
  readonly indexes: number[]
}

/** Gathers jobs into the records of one append. */
export class Shipment {
  readonly drafts: EnqueueDraft[] = []
  readonly ids: string[] = []
  bytes = 0
  /** Whether the state machine has anything to decide. */
  isConditional = false
  allHaveKeys = true
  readonly #asOne: Pick<Op<'enqueue'>, 'atomic' | 'source'> | undefined

  /** With `asOne`, all its jobs go into one record with those fields. */
  constructor(asOne?: Pick<Op<'enqueue'>, 'atomic' | 'source'>) {
    this.#asOne = asOne
  }

  add(index: number, id: string, job: Prepared, isCapped: boolean, source?: Run['source']): void {
    const { spec, body, bytes } = job
    const draft = this.#draftWithRoom(bytes)
    const run = draft.op.runs.at(-1)
    if (run && !source && counterOf(id) === counterOf(run.id) + run.count && isSame(run.spec, spec))
      run.count++
    else {
      draft.op.runs.push({ id, count: 1, spec, source })
      this.bytes += RUN_BYTES + Buffer.byteLength(JSON.stringify(spec))
    }
    draft.bodies.push(body)
    draft.bodyBytes += bytes
    draft.indexes.push(index)
    this.ids.push(id)
    this.bytes += BODY_BYTES + bytes
    if (spec.idempotencyKey === undefined) this.allHaveKeys = false
    if (isCapped || source || spec.idempotencyKey !== undefined || spec.after) {
      draft.op.conditional = true
      this.isConditional = true
    }
  }

  #draftWithRoom(bytes: number): EnqueueDraft {
    const last = this.drafts.at(-1)
    const hasRoom = last && last.bodies.length < MESSAGE_BODIES && last.bodyBytes + bytes <= MESSAGE_BYTES
    if (last && (hasRoom || this.#asOne)) return last
    const draft: EnqueueDraft = {
      op: { op: 'enqueue', runs: [], ...this.#asOne },
      bodies: [],
      bodyBytes: 0,
      indexes: [],
    }
    this.drafts.push(draft)
    return draft
  }
}

/** Fields that hold objects never match, which only costs a run. */
function isSame(a: JobSpec, b: JobSpec): boolean {
  for (const field in a) if (a[field as keyof JobSpec] !== b[field as keyof JobSpec]) return false
  for (const field in b) if (!(field in a)) return false
  return true
}
