import type { Clock } from '../../base/runtime.js'
import { throwIfCancelled } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
import { BatchReader, type EncodedBatch, encodeBatches } from '../batch-format.js'
import type { AppendRequest, OutgoingRecord, ReadRequest, StoredRecord } from '../contract.js'
import { partitionNotFound } from '../refusals.js'
import type { Argument, Connection } from './connection.js'
import type { Keys } from './keys.js'
import type { Script } from './lua.js'
import { Receipts, receiptOf } from './receipts.js'
import type { Servers } from './servers.js'
import { APPEND, READ } from './stream-scripts.js'
import { Tail } from './tail.js'
import type { Topics } from './topics.js'
import type { Watch, Watches } from './watches.js'

// A read loads whole entries, so this is what one message at an old offset costs.
const ENTRY_BYTES = 32 * 1024
// A waiting read asks the server this often even without news, in case its subscription has died in silence.
const TRUST_NEWS_MS = 5000
const LONGEST_REPLICA_WAIT_MS = 2000

export interface StreamsSettings {
  readonly servers: Servers
  readonly keys: Keys
  readonly topics: Topics
  readonly watches: Watches
  readonly clock: Clock
  readonly replicas: number
}

type Appended = [baseOffset: number, timestamp?: number]

/** Appends to and reads from partitions. */
export class Streams {
  readonly receipts = new Receipts()
  readonly #settings: StreamsSettings
  readonly #tails = new WeakMap<Watch, Tail>()

  constructor(settings: StreamsSettings) {
    this.#settings = settings
  }

  async append(request: AppendRequest, signal?: AbortSignal): Promise<number> {
    const { servers, watches, replicas } = this.#settings
    const { topic, partition } = request
    const keys = this.#settings.keys.of(topic)
    const stream = keys.stream(partition)
    const batches = encodeEntries(request.records)
    const args: Argument[] = [partition, receiptOf(request), watches.sender, this.receipts.takeSpent(topic)]
    for (const { count, bytes } of batches) args.push(count, bytes as Buffer)
    const write = async (connection: Connection): Promise<Appended | null> => {
      const appended = await connection.run<Appended | null>(
        APPEND,
        [keys.topic, stream, ...keys.receipts],
        args,
      )
      if (appended && replicas > 0) await awaitReplicas(connection, replicas)
      return appended
    }
    const lane = request.heavy ? 'bulk' : replicas > 0 ? 'replicated' : 'main'
    let appended: Appended | null
    try {
      appended = await servers.at(stream, lane, write, signal)
    } catch (error) {
      this.receipts.failed(request)
      watches.renewSender()
      watches.find(stream)?.pulse.notify()
      throw error
    }
    if (!appended) return this.#notFound(topic, partition, signal)
    this.receipts.answered(request)
    this.#tellReaders(stream, appended, batches)
    return appended[0]
  }

  async read(request: ReadRequest, signal?: AbortSignal): Promise<StoredRecord[]> {
    if (request.waitMs === 0) return (await this.#fetch(request, signal)).records
    throwIfCancelled(signal)
    const { keys, watches, clock } = this.#settings
    const stream = keys.of(request.topic).stream(request.partition)
    const deadline = clock.monotonic() + request.waitMs
    for (;;) {
      const watch = watches.of(stream)
      const since = watch.pulse.version
      let records = this.#trustedTail(watch)?.take(request)
      if (!records) {
        const fetched = await this.#fetch(request, signal)
        this.#tails.set(watch, new Tail(fetched.end, since, clock.monotonic()))
        records = fetched.records
      }
      const leftMs = deadline - clock.monotonic()
      if (records.length > 0 || leftMs <= 0) return records
      await watches.wait(watch, since, Math.min(leftMs, TRUST_NEWS_MS), signal)
    }
  }

  /** Runs a script that takes a topic, a stream and a partition number, and answers nil if there is none. */
  async run<Reply>(
    script: Script,
    { topic, partition }: { topic: string; partition: number },
    args: Argument[],
    signal?: AbortSignal,
  ): Promise<Reply> {
    const keys = this.#settings.keys.of(topic)
    const touched = [keys.topic, keys.stream(partition)]
    const reply = await this.#settings.servers.run<Reply | null>(
      script,
      touched,
      [partition, ...args],
      signal,
    )
    return reply ?? this.#notFound(topic, partition, signal)
  }

  async #fetch(
    request: ReadRequest,
    signal?: AbortSignal,
  ): Promise<{ end: number; records: StoredRecord[] }> {
    const limits = [request.maxCount, request.maxBytes].map((most) => Math.min(Math.max(most, 1), 2 ** 40))
    const reply = await this.run<(number | Buffer)[]>(READ, request, [request.offset, ...limits], signal)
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

  #tellReaders(stream: string, [baseOffset, timestamp]: Appended, batches: readonly EncodedBatch[]): void {
    const watch = this.#settings.watches.find(stream)
    if (!watch) return
    const tail = this.#trustedTail(watch)
    watch.pulse.notify()
    if (timestamp !== undefined && tail?.extend(baseOffset, timestamp, batches))
      tail.version = watch.pulse.version
  }

  async #notFound(topic: string, partition: number, signal: AbortSignal | undefined): Promise<never> {
    await this.#settings.topics.require(topic, signal)
    throw partitionNotFound(topic, partition)
  }
}

function encodeEntries(records: readonly OutgoingRecord[]): EncodedBatch[] {
  const batches: EncodedBatch[] = []
  let start = 0
  let size = 0
  for (let index = 0; index < records.length; index++) {
    size += (records[index] as OutgoingRecord).size
    if (size + (records[index + 1]?.size ?? Infinity) <= ENTRY_BYTES) continue
    batches.push(...encodeBatches(records.slice(start, index + 1)))
    start = index + 1
    size = 0
  }
  return batches
}

/** The append is on the primary by now, so whatever goes wrong here leaves it unconfirmed. */
async function awaitReplicas(connection: Connection, wanted: number): Promise<void> {
  const reached = await connection
    .send<number>('wait', [wanted, LONGEST_REPLICA_WAIT_MS])
    .catch((cause: Error) => {
      throw new BrokerError('aborted', `Appended, but could not wait for replicas: ${cause.message}`, {
        cause,
      })
    })
  if (reached >= wanted) return
  const shortfall = `only ${reached} of ${wanted} replicas had it within ${LONGEST_REPLICA_WAIT_MS} ms`
  throw new BrokerError('deadline-exceeded', `Appended, but ${shortfall}`)
}
