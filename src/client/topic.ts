import type { Cancellable } from '../base/waiting.js'
import type { TopicDescription } from '../brokers/contract.js'
import { Consumer } from '../consumer/consumer.js'
import type { ConsumerOptions } from '../consumer/options.js'
import { type ReadOptions, TopicReader } from '../consumer/reader.js'
import type { BackgroundProducerOptions } from '../producer/background/options.js'
import { BackgroundProducer } from '../producer/background/producer.js'
import { DirectProducer, type DirectProducerOptions } from '../producer/direct.js'
import type { Codec } from '../topic/codecs.js'
import { lagOf, type PartitionLag, type ResetOptions, resetGroup } from '../topic/group-offsets.js'
import type { TopicLog } from '../topic/log.js'
import type { Message } from '../topic/messages.js'
import { checkName } from '../topic/records.js'

export interface TopicInfo extends Omit<TopicDescription, 'ends'> {
  /** Each holds the offsets from `start` up to, not including, `end`. */
  readonly partitions: readonly { partition: number; start: number; end: number }[]
}

/** A topic and its codec. Producers take `Input`; readers get `Output`. */
export class Topic<Input, Output = Input> {
  readonly name: string
  readonly partitions: number
  readonly #log: TopicLog
  readonly #codec: Codec<Input, Output>

  /** @internal */
  constructor(log: TopicLog, codec: Codec<Input, Output>) {
    this.name = log.name
    this.partitions = log.partitions
    this.#log = log
    this.#codec = codec
  }

  producer(options: DirectProducerOptions = {}): DirectProducer<Input> {
    return new DirectProducer(this.#log, this.#codec, options)
  }

  backgroundProducer(options: BackgroundProducerOptions = {}): BackgroundProducer<Input> {
    return new BackgroundProducer(this.#log, this.#codec, options)
  }

  consumer(options: ConsumerOptions<Output>): Consumer<Output> {
    return new Consumer(this.#log, this.#codec, options)
  }

  /** Reads with no group and stores nothing. Each partition comes in order. */
  read(options: ReadOptions = {}): AsyncIterableIterator<Message<Output>> {
    return new TopicReader(this.#log, this.#codec, options)
  }

  /** How far behind a group is, also one that was never seen. */
  lag(group: string, options: Cancellable = {}): Promise<PartitionLag[]> {
    return lagOf(this.#log, group, options)
  }

  groups(options?: Cancellable): Promise<string[]> {
    return this.#log.groups(options)
  }

  /** Moves a group that has no members, and returns where it will read next. */
  resetGroup(group: string, options: ResetOptions): Promise<{ partition: number; offset: number }[]> {
    return resetGroup(this.#log, group, options)
  }

  partitionFor(key: string): number {
    return this.#log.partitionFor(checkName('key', key))
  }

  async describe(options?: Cancellable): Promise<TopicInfo> {
    const { ends, ...rest } = await this.#log.describe(options)
    const describe = async (end: number, partition: number): Promise<TopicInfo['partitions'][number]> => {
      return { partition, start: Math.min(await this.#log.start(partition, options), end), end }
    }
    return { ...rest, partitions: await Promise.all(ends.map(describe)) }
  }
}
