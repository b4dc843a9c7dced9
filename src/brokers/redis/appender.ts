import { type Deferred, deferred } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
import { type EncodedBatch, encodeBatches } from '../batch-format.js'
import type { AppendRequest, OutgoingRecord } from '../contract.js'
import type { Argument, Connection } from './connection.js'
import type { Keys } from './keys.js'
import type { Reader } from './reader.js'
import { Receipts, receiptOf } from './receipts.js'
import type { Servers } from './servers.js'
import { APPEND } from './stream-scripts.js'
import type { Topics } from './topics.js'
import type { Watches } from './watches.js'

// A read loads whole entries, so this is what one message at an old offset costs.
const ENTRY_BYTES = 32 * 1024
const LONGEST_REPLICA_WAIT_MS = 2000

export interface AppenderSettings {
  readonly servers: Servers
  readonly keys: Keys
  readonly topics: Topics
  readonly watches: Watches
  readonly reader: Reader
  readonly replicas: number
}

/** Requests for one partition that travel in one script. */
type Party = [AppendRequest, ...AppendRequest[]]

type Partition = Pick<AppendRequest, 'topic' | 'partition'>

type BaseOffsets = (number | Promise<number>)[]

interface Gathering {
  readonly party: Party
  readonly receipts: Set<string>
  readonly baseOffsets: Deferred<BaseOffsets | Promise<BaseOffsets>>
  bytes: number
}

/** Empty if a party held a repeat, so that nothing was done. A lone repeat has no timestamp. */
type Appended = [baseOffset?: number, timestamp?: number]

/** Appends to partitions. A script costs far more than a message, so small appends of one moment share one. */
export class Appender {
  readonly receipts = new Receipts()
  readonly #settings: AppenderSettings
  readonly #gatherings = new Map<string, Gathering>()

  constructor(settings: AppenderSettings) {
    this.#settings = settings
  }

  async append(request: AppendRequest, signal?: AbortSignal): Promise<number> {
    const place = placeOf(request)
    const receipt = receiptOf(request)
    const bytes = request.records.reduce((sum, { size }) => sum + size, 0)
    let gathering = this.#gatherings.get(place)
    // One that can be cancelled goes alone, so that it can be held back alone.
    if (gathering && (signal || gathering.bytes + bytes > ENTRY_BYTES || gathering.receipts.has(receipt))) {
      this.#depart(place)
      gathering = undefined
    }
    if (signal) return (await this.#send([request], signal))[0] as number
    if (gathering) gathering.party.push(request)
    else {
      gathering = { party: [request], receipts: new Set(), baseOffsets: deferred(), bytes: 0 }
      this.#gatherings.set(place, gathering)
      process.nextTick(() => this.#depart(place))
    }
    gathering.bytes += bytes
    const seat = gathering.receipts.add(receipt).size - 1
    return (await gathering.baseOffsets.promise)[seat] as number
  }

  /** Sends at once what is gathered for that partition, so that a read can follow it. */
  sendGathered(partition: Partition): void {
    this.#depart(placeOf(partition))
  }

  #depart(place: string): void {
    const gathering = this.#gatherings.get(place)
    this.#gatherings.delete(place)
    gathering?.baseOffsets.resolve(this.#send(gathering.party))
  }

  async #send(party: Party, signal?: AbortSignal): Promise<BaseOffsets> {
    const { keys, topics, watches, reader } = this.#settings
    const { topic, partition } = party[0]
    const stream = keys.of(topic).stream(partition)
    const batches = encodeEntries(
      party.length === 1 ? party[0].records : party.flatMap(({ records }) => records),
    )
    const appended = await this.#write(party, stream, batches, signal).catch((error: unknown) => {
      for (const request of party) this.receipts.failed(request)
      watches.renewSender()
      reader.noteChange(stream)
      throw error
    })
    if (!appended) return topics.refusePartition(topic, partition, signal)
    const [baseOffset, timestamp] = appended
    if (baseOffset === undefined)
      return party.map(async (request) => (await this.#send([request]))[0] as number)
    if (timestamp === undefined) reader.noteChange(stream)
    else reader.noteAppend(stream, baseOffset, timestamp, batches)
    let next = baseOffset
    return party.map((request) => {
      this.receipts.answered(request)
      next += request.records.length
      return next - request.records.length
    })
  }

  #write(
    party: Party,
    stream: string,
    batches: EncodedBatch[],
    signal?: AbortSignal,
  ): Promise<Appended | null> {
    const { servers, watches, replicas } = this.#settings
    const { topic, partition, heavy } = party[0]
    const keys = this.#settings.keys.of(topic)
    const requests = party.map((request) => `${receiptOf(request)}=${request.records.length}`).join(' ')
    const args: Argument[] = [partition, requests, watches.sender, this.receipts.takeSpent(topic)]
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
    return servers.at(stream, heavy ? 'bulk' : replicas > 0 ? 'replicated' : 'main', write, signal)
  }
}

function placeOf({ topic, partition }: Partition): string {
  return `${partition}/${topic}`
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
