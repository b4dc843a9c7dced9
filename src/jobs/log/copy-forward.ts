import type { Body } from '../format/message.js'
import type { Move } from '../format/ops.js'
import { bestCut, bodiesBelow } from '../state/pointers.js'
import type { JobLog } from './job-log.js'
import { MESSAGE_BODIES, MESSAGE_BYTES } from './packing.js'

const APPEND_BYTES = 2 * 2 ** 20

interface MoveDraft {
  readonly op: { op: 'move'; moves: Move[] }
  readonly bodies: Body[]
  bodyBytes: number
}

/** Copies old bodies from below `limit` to the log's end, if that would let a trim free over `leastGain` bytes. */
export async function copyForward(log: JobLog, limit: number, leastGain: number): Promise<void> {
  const { replica, bodies, choreWriter } = log
  const { cut, gain } = bestCut(replica.state, limit)
  if (gain <= leastGain) return
  let drafts: MoveDraft[] = []
  let bytes = 0
  for (const { id, part } of bodiesBelow(replica.state, cut)) {
    const body = await bodies.of(id, part)
    if (!body || body.offset >= cut) continue
    let draft = drafts.at(-1)
    if (!draft || draft.bodies.length >= MESSAGE_BODIES || draft.bodyBytes >= MESSAGE_BYTES) {
      draft = { op: { op: 'move', moves: [] }, bodies: [], bodyBytes: 0 }
      drafts.push(draft)
    }
    const copy = body.message.bytes(body.index)
    const { offset: from, spec, enqueuedAt } = body
    draft.op.moves.push(part === 'payload' ? { id, from, spec, enqueuedAt } : { id, from })
    draft.bodies.push(copy)
    draft.bodyBytes += copy.length
    bytes += body.message.weight(body.index)
    if (bytes < APPEND_BYTES) continue
    await choreWriter.write<'move'>(drafts)
    drafts = []
    bytes = 0
  }
  if (drafts.length > 0) await choreWriter.write<'move'>(drafts)
}
