import { LRUCache } from 'lru-cache'
import { UnreadableData } from '../../base/errors.js'
import type { StoredRecord } from '../../brokers/contract.js'
import type { TopicLog } from '../../topic/log.js'
import { counterOf, prefixOf } from '../format/ids.js'
import { JobMessage } from '../format/message.js'
import { type BodyOwner, bodyOwners } from '../format/ops.js'
import type { JobSpec } from '../format/spec.js'
import type { Part } from '../state/pointers.js'
import { NONE } from '../state/rows.js'
import type { JobState } from '../state/state.js'
import { readAt } from './reading.js'
import type { Replica } from './replica.js'

const CACHE_BYTES = 32 * 2 ** 20
/** Roughly what a message takes once decoded, besides its bytes. */
const ENTRY_BYTES = 1024
const READ_AHEAD = { count: 16, bytes: 256 * 1024 }

/** A payload, result or error, where it lies in a message. */
export interface StoredBody {
  readonly message: JobMessage
  readonly offset: number
  readonly index: number
  /** For a payload. */
  readonly spec: JobSpec
  readonly enqueuedAt: number
}

/** A stored message, decoded when it is first needed. */
class Contents {
  readonly #record: StoredRecord
  #message: JobMessage | undefined
  readonly #owners: { owner: BodyOwner; prefix: string; counterOfBodyZero: number }[] = []

  constructor(record: StoredRecord) {
    // A view would keep the whole read alive.
    this.#record = { ...record, payload: Buffer.from(record.payload) }
  }

  /** Undefined unless that body is there and belongs to that job. */
  body(index: number, id: string): StoredBody | undefined {
    const message = this.#message ?? this.#decode()
    const found = this.#owners[index]
    if (!message || !found || !id.startsWith(found.prefix)) return undefined
    if (counterOf(id) !== found.counterOfBodyZero + index) return undefined
    const { offset, timestamp } = this.#record
    return {
      message,
      offset,
      index,
      spec: found.owner.spec as JobSpec,
      enqueuedAt: found.owner.enqueuedAt ?? timestamp,
    }
  }

  #decode(): JobMessage | undefined {
    this.#message = JobMessage.decode(this.#record.payload)
    for (const owner of this.#message?.ops.flatMap(bodyOwners) ?? []) {
      const counterOfBodyZero = counterOf(owner.id) - this.#owners.length
      const entry = { owner, prefix: prefixOf(owner.id), counterOfBodyZero }
      for (let nth = 0; nth < (owner.count ?? 1); nth++) this.#owners.push(entry)
    }
    return this.#message
  }
}

/** Reads what the state points at, through a bounded cache of messages. */
export class Bodies {
  readonly #log: TopicLog
  readonly #replica: Replica
  readonly #cache = new LRUCache<number, Contents>({ maxSize: CACHE_BYTES })

  constructor(log: TopicLog, replica: Replica) {
    this.#log = log
    this.#replica = replica
    replica.on('loaded', () => this.#cache.clear())
  }

  keep(record: StoredRecord): Contents {
    const contents = new Contents(record)
    this.#cache.set(record.offset, contents, { size: record.payload.length + ENTRY_BYTES })
    return contents
  }

  /** Only what is cached. */
  peek(offset: number, index: number, id: string): StoredBody | undefined {
    return this.#cache.get(offset)?.body(index, id)
  }

  /** Undefined if that job's body is not at that place, or no longer. */
  async at(offset: number, index: number, id: string): Promise<StoredBody | undefined> {
    const cached = this.peek(offset, index, id)
    if (cached) return cached
    const [first, ...next] = (await readAt(this.#log, offset, READ_AHEAD.count, READ_AHEAD.bytes)) ?? []
    for (const record of next) if (!this.#cache.has(record.offset)) this.keep(record)
    return first && this.keep(first).body(index, id)
  }

  /** Undefined if the job has gone, or has no such part. It follows a body that is copied forward meanwhile. */
  async of(id: string, part: Part): Promise<StoredBody | undefined> {
    for (let tried: { state: JobState; offset: number } | undefined; ; ) {
      const { state } = this.#replica
      const pointer = this.#pointer(id, part)
      if (!pointer) return undefined
      // After a reload, the same offset may hold another message.
      if (tried?.state === state && tried.offset === pointer.offset) {
        throw new UnreadableData(
          'damaged',
          `The ${part} of job ${id} is not at offset ${tried.offset} of ${this.#log.name}`,
        )
      }
      const body = await this.at(pointer.offset, pointer.index, id)
      if (body && (body.spec !== undefined) === (part === 'payload')) return body
      tried = { state, offset: pointer.offset }
      await this.#replica.catchUp()
    }
  }

  #pointer(id: string, part: Part): { offset: number; index: number } | undefined {
    const { jobs } = this.#replica.state
    const slot = jobs.slotOf(id)
    if (slot === NONE) return undefined
    if (part === 'outcome') return jobs.attachment(slot)?.outcome
    return { offset: jobs.payloadOffset(slot), index: jobs.payloadIndex(slot) }
  }
}
