import xxhash from 'xxhash-wasm'
import { InvalidOption } from '../base/errors.js'
import { show, wholeNumber } from '../base/options.js'
import type { Runtime } from '../base/runtime.js'
import type { Cancellable } from '../base/waiting.js'
import type {
  GroupOffset,
  MemberSettings,
  Membership,
  OutgoingRecord,
  ReadRequest,
  StoredRecord,
  TopicDescription,
  TopicSettings,
} from '../brokers/contract.js'
import type { Repeatable } from '../retry/failures.js'
import type { CallOptions, Link } from './link.js'
import { checkName } from './records.js'

const HEAVY_REQUEST_BYTES = 512 * 1024

let hashing: ReturnType<typeof xxhash> | undefined

export interface OpenOptions extends Partial<Omit<TopicSettings, 'partitions'>>, Cancellable {
  readonly partitions?: number | undefined
  readonly create?: boolean | undefined
}

export interface AppendOptions extends CallOptions {
  /** For a caller that would recognise a repeat itself, or accepts one. */
  readonly repeatable?: 'with-mutation-id' | 'freely' | undefined
}

/** One topic as raw records. Producers, consumers and job logs all stand on it, and on nothing below it. */
export class TopicLog {
  readonly link: Link
  readonly runtime: Runtime
  readonly name: string
  readonly partitions: number
  readonly #hash: (key: string) => number
  readonly #writer: string
  #sequence = 0
  #turn = 0

  private constructor(link: Link, description: TopicDescription, hash: (key: string) => number) {
    this.link = link
    this.runtime = link.runtime
    this.name = description.name
    this.partitions = description.ends.length
    this.#hash = hash
    this.#writer = link.runtime.uniqueId()
  }

  static async open(link: Link, name: string, options: OpenOptions = {}): Promise<TopicLog> {
    checkName('topic name', name)
    const { create = true, signal, ...settings } = options
    const { partitions = 1 } = settings
    const description = await link.call(
      'freely',
      (broker) =>
        create
          ? broker.ensureTopic(name, { ...settings, partitions }, signal)
          : broker.describeTopic(name, signal),
      { signal },
    )
    if (settings.partitions !== undefined && partitions !== description.ends.length) {
      const problem = `is ${partitions}, but topic ${show(name)} exists with ${description.ends.length}`
      throw new InvalidOption('partitions', problem)
    }
    for (const option of ['retentionMs', 'retentionBytes'] as const) {
      if (settings[option] === undefined || settings[option] === description[option]) continue
      const kept = `${option} ${description[option] ?? 'unlimited'}`
      link.runtime.logger.warn(
        `Topic ${show(name)} keeps the ${kept} that it was made with, not ${settings[option]}`,
      )
    }
    hashing ??= xxhash()
    return new TopicLog(link, description, (await hashing).h32)
  }

  partitionFor(key: string): number {
    return this.partitions === 1 ? 0 : this.#hash(key) % this.partitions
  }

  /** The partition whose turn it is to take unkeyed messages. */
  nextPartition(): number {
    return this.#turn++ % this.partitions
  }

  checkPartition(partition: unknown): number {
    return wholeNumber('partition', partition, 0, this.partitions - 1)
  }

  append(
    partition: number,
    records: readonly OutgoingRecord[],
    options: AppendOptions = {},
  ): Promise<number | undefined> {
    let bytes = 0
    for (const { size } of records) bytes += size
    const heavy = bytes > HEAVY_REQUEST_BYTES
    const mutationId = { writer: this.#writer, sequence: ++this.#sequence }
    const request = { topic: this.name, partition, records, mutationId, heavy }
    const unrecognised: Repeatable = heavy ? 'heavy' : 'never'
    const repeatable =
      options.repeatable ?? (this.link.broker.traits.deduplicatesAppends ? 'with-mutation-id' : unrecognised)
    return this.link.call(repeatable, (broker) => broker.append(request, options.signal), options)
  }

  read(range: Omit<ReadRequest, 'topic'>, options: CallOptions = {}): Promise<StoredRecord[]> {
    const request = { topic: this.name, ...range }
    return this.link.call('freely', (broker) => broker.read(request, options.signal), options)
  }

  describe(options: CallOptions = {}): Promise<TopicDescription> {
    return this.link.call('freely', (broker) => broker.describeTopic(this.name, options.signal), options)
  }

  /** The offset that the partition's next message will get. */
  async end(partition: number, options?: CallOptions): Promise<number> {
    return (await this.describe(options)).ends[partition] ?? 0
  }

  /** The offset of the oldest message kept, or the end if there is none. */
  start(partition: number, options?: CallOptions): Promise<number> {
    return this.offsetForTime(partition, 0, options)
  }

  offsetForTime(partition: number, timestamp: number, options: CallOptions = {}): Promise<number> {
    const { name } = this
    return this.link.call(
      'freely',
      (broker) => broker.offsetForTime(name, partition, timestamp, options.signal),
      options,
    )
  }

  trim(partition: number, belowOffset: number, options: CallOptions = {}): Promise<void> {
    return this.link.call(
      'freely',
      (broker) => broker.trim(this.name, partition, belowOffset, options.signal),
      options,
    )
  }

  async groups(options: CallOptions = {}): Promise<string[]> {
    return (
      await this.link.call('freely', (broker) => broker.listGroups(this.name, options.signal), options)
    ).sort()
  }

  groupOffsets(group: string, options: CallOptions = {}): Promise<(GroupOffset | undefined)[]> {
    return this.link.call(
      'freely',
      (broker) => broker.groupOffsets(this.name, group, options.signal),
      options,
    )
  }

  /** A repeat can be refused although the first try worked, if a member joins in between. */
  resetGroup(group: string, next: ReadonlyMap<number, number>, options: CallOptions = {}): Promise<void> {
    return this.link.call(
      'freely',
      (broker) => broker.resetGroup(this.name, group, next, options.signal),
      options,
    )
  }

  /** A repeat can leave a first, silent member behind, which expires as a killed one does. */
  async join(group: string, settings: MemberSettings, signal?: AbortSignal): Promise<Membership> {
    const { link } = this
    const member = await link.call('freely', (broker) => broker.join(this.name, group, settings, signal), {
      signal,
    })
    return {
      sync: (signal) => link.call('freely', () => member.sync(signal), { signal }),
      // A repeat is fenced if the partition moved after the first try had worked.
      commit: (grant, offset, signal) =>
        link.call('freely', () => member.commit(grant, offset, signal), { signal }),
      release: (grant, signal) => link.call('freely', () => member.release(grant, signal), { signal }),
      leave: (signal) => member.leave(signal),
    }
  }
}
