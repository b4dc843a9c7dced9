import { type Body, encodeMessage, type MutationId } from '../format/message.js'
import type { Op, OpName } from '../format/ops.js'

// A payload is read with its whole message, so messages are kept small however large the append.
export const MESSAGE_BODIES = 100
export const MESSAGE_BYTES = 64 * 1024

/** A record on its way out. Its maker may add to it until `seal` is called. */
export interface Draft<Name extends OpName = OpName> {
  readonly op: Op<Name>
  readonly bodies?: Body[]
  bodyBytes?: number
  /** Called just before the record is frozen. */
  readonly seal?: () => void
  /** Set then: the message that carries it, and its place among that message's records. */
  sent?: MutationId & { readonly index: number }
}

/** Freezes drafts into the messages of one append, in order. They take the sequences after `last`. */
export function pack(drafts: readonly Draft[], last: MutationId): Uint8Array[] {
  const messages: Uint8Array[] = []
  const nextId = (): MutationId => ({ writer: last.writer, sequence: last.sequence + messages.length + 1 })
  let open = { records: [] as string[], bodies: [] as Body[], bodyBytes: 0, chars: 0 }
  const close = (): void => {
    messages.push(encodeMessage(nextId(), messages.length === 0, open))
    open = { records: [], bodies: [], bodyBytes: 0, chars: 0 }
  }
  for (const draft of drafts) {
    draft.seal?.()
    const { bodies = [], bodyBytes = 0 } = draft
    const json = JSON.stringify(draft.op)
    const isTooMuch =
      open.bodies.length + bodies.length > MESSAGE_BODIES ||
      open.chars + open.bodyBytes + json.length + bodyBytes > MESSAGE_BYTES
    if (isTooMuch && open.records.length > 0) close()
    const { writer, sequence } = nextId()
    draft.sent = { writer, sequence, index: open.records.length }
    open.records.push(json)
    for (const body of bodies) open.bodies.push(body)
    open.bodyBytes += bodyBytes
    open.chars += json.length
  }
  close()
  return messages
}
