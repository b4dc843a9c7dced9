import type { TopicLog } from '../../topic/log.js'
import { toRecord } from '../../topic/records.js'
import { checkRulesVersion, RULES_VERSION } from '../format/message.js'
import type { EnqueueLimits } from '../format/settings.js'
import type { Queue } from '../state/queue.js'
import { readFrom } from './reading.js'

/** How soon another client's `configure` binds this one. */
const FRESH_MS = 250

interface Entry {
  readonly version: number
  readonly queue: string
  readonly revision: number
  readonly limits: EnqueueLimits
}

/**
 * Each configured queue's enqueue limits, copied to a small topic of their own, so that a client that only
 * enqueues never has to read the job log.
 */
export class PublishedLimits {
  readonly #log: TopicLog
  readonly #entries = new Map<string, Entry>()
  #position = 0
  #readAt = -Infinity
  #reading: Promise<void> | undefined

  constructor(log: TopicLog) {
    this.#log = log
  }

  get isFresh(): boolean {
    return !this.#reading && this.#log.runtime.clock.monotonic() - this.#readAt < FRESH_MS
  }

  /** Undefined for a queue that was never configured. */
  of(queue: string): EnqueueLimits | undefined {
    return this.#entries.get(queue)?.limits
  }

  refresh(): Promise<void> {
    this.#reading ??= this.#read().finally(() => {
      this.#reading = undefined
    })
    return this.#reading
  }

  /** Writes only if something that a client checks has changed. */
  async publish({ name, revision, settings }: Queue): Promise<void> {
    const { maxDepth, horizonMs, maxPayloadBytes, allowedTypes, allowedEncodings } = settings
    const limits = { maxDepth, horizonMs, maxPayloadBytes, allowedTypes, allowedEncodings }
    await this.refresh()
    if (JSON.stringify(limits) === JSON.stringify(this.of(name))) return
    const entry: Entry = { version: RULES_VERSION, queue: name, revision, limits }
    await this.#log.append(0, [toRecord(JSON.stringify(entry))], { repeatable: 'freely' })
    this.#take(entry)
  }

  async #read(): Promise<void> {
    this.#readAt = this.#log.runtime.clock.monotonic()
    const end = await this.#log.end(0)
    if (end < this.#position) this.#position = 0
    while (this.#position < end) {
      const records = await readFrom(this.#log, this.#position)
      if (records.length === 0) return
      for (const { offset, payload } of records) {
        const entry = parse(payload)
        if (entry) this.#take(entry)
        this.#position = offset + 1
      }
    }
  }

  // Two clients may publish in another order than they configured.
  #take(entry: Entry): void {
    if (entry.revision >= (this.#entries.get(entry.queue)?.revision ?? 0))
      this.#entries.set(entry.queue, entry)
  }
}

function parse(payload: Uint8Array): Entry | undefined {
  let entry: Partial<Entry> | null
  try {
    entry = JSON.parse(Buffer.from(payload).toString())
  } catch {
    return undefined
  }
  if (typeof entry?.version !== 'number') return undefined
  checkRulesVersion(entry.version)
  return typeof entry.queue === 'string' && entry.limits ? (entry as Entry) : undefined
}
