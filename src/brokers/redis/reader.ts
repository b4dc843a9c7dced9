import type { Clock } from '../../base/runtime.js'
import { throwIfCancelled } from '../../base/waiting.js'
import { BatchReader, type EncodedBatch } from '../batch-format.js'
import type { ReadRequest, StoredRecord } from '../contract.js'
import type { Keys } from './keys.js'
import { READ } from './stream-scripts.js'
import { Tail } from './tail.js'
import type { Topics } from './topics.js'
import type { Watch, Watches } from './watches.js'

// A waiting read asks the server this often even without news, in case its subscription has died in silence.
const TRUST_NEWS_MS = 5000

export interface ReaderSettings {
  readonly keys: Keys
  readonly topics: Topics
  readonly watches: Watches
  readonly clock: Clock
}

/** Reads partitions, and waits for news of them. */
export class Reader {
  readonly #settings: ReaderSettings
  readonly #tails = new WeakMap<Watch, Tail>()

  constructor(settings: ReaderSettings) {
    this.#settings = settings
  }

  async read(request: ReadRequest, signal?: AbortSignal): Promise<StoredRecord[]> {
    if (request.waitMs === 0) return (await this.#fetch(request, signal)).records
    throwIfCancelled(signal)
    const { keys, watches, clock } = this.#settings
    const stream = keys.of(request.topic).stream(request.partition)
    const deadline = clock.monotonic() + request.waitMs
    for (let hasWaited = false; ; hasWaited = true) {
      const watch = watches.of(stream)
      const since = watch.pulse.version
      let records = this.#trustedTail(watch)?.take(request)
      if (!records) {
        const fetched = await this.#fetch(request, signal)
        this.#tails.set(watch, new Tail(fetched.end, since, clock.monotonic()))
        // A failover has cost the log its tail. The caller must look before new messages cover the loss.
        if (hasWaited && fetched.end < request.offset) return []
        records = fetched.records
      }
      const leftMs = deadline - clock.monotonic()
      if (records.length > 0 || leftMs <= 0) return records
      await watches.wait(watch, since, Math.min(leftMs, TRUST_NEWS_MS), signal)
    }
  }

  /** This client has appended these batches. */
  noteAppend(stream: string, baseOffset: number, timestamp: number, batches: readonly EncodedBatch[]): void {
    const watch = this.#settings.watches.find(stream)
    if (!watch) return
    const tail = this.#trustedTail(watch)
    watch.pulse.notify()
    if (tail?.extend(baseOffset, timestamp, batches)) tail.version = watch.pulse.version
  }

  /** This client may have changed the stream, in a way that only the server knows. */
  noteChange(stream: string): void {
    this.#settings.watches.find(stream)?.pulse.notify()
  }

  async #fetch(
    request: ReadRequest,
    signal?: AbortSignal,
  ): Promise<{ end: number; records: StoredRecord[] }> {
    const limits = [request.maxCount, request.maxBytes].map((most) => Math.min(Math.max(most, 1), 2 ** 40))
    const reply = await this.#settings.topics.onPartition<(number | Buffer)[]>(
      READ,
      request,
      [request.offset, ...limits],
      signal,
    )
    const reader = new BatchReader(request)
    for (let at = 1; at < reply.length; at += 3) {
      if (!reader.add(reply[at + 2] as Buffer, reply[at] as number, reply[at + 1] as number)) break
    }
    return { end: reply[0] as number, records: reader.records }
  }

  #trustedTail(watch: Watch): Tail | undefined {
    const tail = this.#tails.get(watch)
    const isCurrent = watch.subscribedOn && tail?.version === watch.pulse.version
    return isCurrent && this.#settings.clock.monotonic() - tail.seenAt < TRUST_NEWS_MS ? tail : undefined
  }
}
