import type { JobMessage, MutationId } from '../format/message.js'
import type { Verdict } from '../format/ops.js'

/** Twelve times as long as a client repeats a message. */
const WRITER_MEMORY_MS = 2 * 3_600_000

export interface WriterEntry {
  sequence: number
  seenAt: number
  /** For each message of its latest append, which it may still be waiting to hear about. */
  verdicts: [sequence: number, verdicts: Verdict[]][]
}

/** Recognises repeated messages, and keeps the verdicts that their writers may still want. */
export class Writers {
  readonly entries = new Map<string, WriterEntry>()

  hasSeen({ writer, sequence }: MutationId): boolean {
    return sequence <= (this.entries.get(writer)?.sequence ?? 0)
  }

  record(message: JobMessage, verdicts: Verdict[], now: number): void {
    const entry = this.close(message, now)
    if (message.opensAppend) entry.verdicts = []
    entry.verdicts.push([message.sequence, verdicts])
  }

  /** From now on this message, and any earlier one of its writer, counts as a repeat. */
  close({ writer, sequence }: MutationId, now: number): WriterEntry {
    const entry = this.entries.get(writer) ?? { sequence, seenAt: now, verdicts: [] }
    entry.sequence = Math.max(entry.sequence, sequence)
    entry.seenAt = now
    this.entries.set(writer, entry)
    return entry
  }

  verdictsOf({ writer, sequence }: MutationId): Verdict[] | undefined {
    return this.entries.get(writer)?.verdicts.find(([its]) => its === sequence)?.[1]
  }

  sweep(now: number): void {
    for (const [writer, { seenAt }] of this.entries) {
      if (now - seenAt > WRITER_MEMORY_MS) this.entries.delete(writer)
    }
  }
}
