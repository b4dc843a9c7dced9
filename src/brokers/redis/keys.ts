import { crc32 } from 'node:zlib'

// A topic's keys share a cluster slot, so that one script can change them together. Topics fall into a fixed set
// of slots, each with a list of its own, so that they can be listed without scanning the server.
const BUCKETS = 256

/** The names of all that is stored. A user's text comes last in each, so none needs escaping. */
export class Keys {
  readonly layout: string
  readonly #prefix: string

  constructor(prefix: string) {
    this.#prefix = prefix
    this.layout = `${prefix}:layout`
  }

  get allLists(): string[] {
    return Array.from({ length: BUCKETS }, (_, bucket) => `${this.#prefix}:{${bucket}}:topics`)
  }

  of(topic: string): TopicKeys {
    return new TopicKeys(`${this.#prefix}:{${crc32(topic) % BUCKETS}}`, topic)
  }
}

export class TopicKeys {
  readonly #bucket: string
  readonly #topic: string

  constructor(bucket: string, topic: string) {
    this.#bucket = bucket
    this.#topic = topic
  }

  get list(): string {
    return `${this.#bucket}:topics`
  }

  get topic(): string {
    return this.#key('topic')
  }

  get groups(): string {
    return this.#key('groups')
  }

  get offsets(): string {
    return this.#key('offsets')
  }

  get receipts(): string[] {
    return [this.#key('receipts:0'), this.#key('receipts:1')]
  }

  /** Also the channel on which its changes are announced. */
  stream(partition: number): string {
    return this.#key(`stream:${partition}`)
  }

  streams(partitions: number): string[] {
    return Array.from({ length: partitions }, (_, partition) => this.stream(partition))
  }

  groupChannel(group: string): string {
    return this.#key(`group:${crc32(group)}`)
  }

  #key(kind: string): string {
    return `${this.#bucket}:${kind}:${this.#topic}`
  }
}
