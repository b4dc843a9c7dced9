import { BatchReader, type EncodedBatch } from '../batch-format.js'
import type { ReadRequest, StoredRecord } from '../contract.js'

const KEPT_BYTES = 128 * 1024

/**
 * The end of a partition as last seen, and what this client has appended there since. While nobody else writes,
 * a reader gets these without asking the server, so writing a message and reading it back is one round trip.
 */
export class Tail {
  /** The version of the partition's news at which this was true. */
  version: number
  readonly seenAt: number
  #start: number
  #end: number
  #bytes = 0
  readonly #batches: (EncodedBatch & { timestamp: number })[] = []

  constructor(end: number, version: number, seenAt: number) {
    this.#start = end
    this.#end = end
    this.version = version
    this.seenAt = seenAt
  }

  /** Returns whether the batches follow on, and there was room for them. */
  extend(baseOffset: number, timestamp: number, batches: readonly EncodedBatch[]): boolean {
    const bytes = batches.reduce((sum, batch) => sum + batch.bytes.length, this.#bytes)
    if (baseOffset !== this.#end || bytes > KEPT_BYTES) return false
    this.#bytes = bytes
    for (const { count, bytes } of batches) {
      this.#batches.push({ count, bytes, timestamp })
      this.#end += count
    }
    return true
  }

  /** Undefined if only the server can tell. A batch is given out once, since payloads share its memory. */
  take(request: ReadRequest): StoredRecord[] | undefined {
    if (request.offset === this.#end) return []
    if (request.offset !== this.#start) return undefined
    const reader = new BatchReader(request)
    for (let batch = this.#batches.shift(); batch; batch = this.#batches.shift()) {
      const hasRoom = reader.add(batch.bytes, this.#start, batch.timestamp)
      this.#start += batch.count
      this.#bytes -= batch.bytes.length
      if (!hasRoom) break
    }
    return reader.records
  }
}
