import type { Runtime } from '../base/runtime.js'

export type Headers = Readonly<Record<string, string>>

export const NO_HEADERS: Headers = Object.freeze({})

/** A message ready to store. It has passed every limit. */
export interface OutgoingRecord {
  readonly key: string | undefined
  readonly headers: Headers | undefined
  /** A string is stored as UTF-8. Passing it on as it is saves a copy. */
  readonly payload: Uint8Array | string
  /** Its bytes in a request, framing included, as `LIMITS` counts them. */
  readonly size: number
}

export interface StoredRecord {
  readonly offset: number
  /** The broker's, in whole milliseconds. It never falls within a partition. */
  readonly timestamp: number
  readonly key: string | undefined
  readonly headers: Headers
  readonly payload: Uint8Array
  /** Set when another program wrote something that we cannot read. The message arrives as invalid. */
  readonly defect?: Error
}

export interface TopicSettings {
  readonly partitions: number
  readonly retentionMs?: number | undefined
  /** For the whole topic. Each partition keeps its share. */
  readonly retentionBytes?: number | undefined
  /** The topic will be trimmed often, so a broker that frees disk in large units should use small ones. */
  readonly trimmed?: boolean | undefined
}

export interface TopicDescription {
  readonly name: string
  /** For each partition, the offset that its next message will get. */
  readonly ends: readonly number[]
  readonly retentionMs: number | undefined
  readonly retentionBytes: number | undefined
  /** What it takes up now, as near as the broker knows. */
  readonly sizeBytes: number
}

export interface AppendRequest {
  readonly topic: string
  readonly partition: number
  readonly records: readonly OutgoingRecord[]
  /** The same on every try of one request. A writer's ids rise, though requests may overlap. */
  readonly mutationId: { readonly writer: string; readonly sequence: number }
  /** Bulk data, which nothing small should wait behind. */
  readonly heavy: boolean
}

export interface ReadRequest {
  readonly topic: string
  readonly partition: number
  /** The read starts at the first message at or after it. */
  readonly offset: number
  readonly maxCount: number
  /** Of payloads. The first message comes whatever its size. */
  readonly maxBytes: number
  /** How long to wait if nothing is there. */
  readonly waitMs: number
}

export interface GroupOffset {
  /** Where the group reads next. */
  readonly next: number
  /** Offsets above `next` that are handled already. Only a broker with `gracefulHandover` keeps them. */
  readonly finishedAhead?: readonly number[] | undefined
}

export interface MemberSettings {
  /** A member that has not synced for this long loses its partitions. */
  readonly sessionTimeoutMs: number
  /** A partition that is asked back moves after this long, released or not. */
  readonly handoverTimeoutMs: number
}

/** One spell of owning one partition. A partition that is lost or released comes back with a new epoch. */
export interface Grant {
  readonly partition: number
  readonly epoch: number
  /** Another member is waiting: finish, commit and release. */
  readonly askedBack: boolean
}

export interface Membership {
  /**
   * Keeps the member alive and tells what it owns. Called in a loop, it paces itself: the first call answers
   * at once, later ones at a change or well within the session timeout. `fenced` means join again.
   */
  sync(signal?: AbortSignal): Promise<readonly Grant[]>
  /** May move the offset backwards. Fails as `fenced` once the grant has ended. */
  commit(grant: Grant, offset: GroupOffset, signal?: AbortSignal): Promise<void>
  /** Does nothing if the grant has ended. */
  release(grant: Grant, signal?: AbortSignal): Promise<void>
  /** Frees what the member holds on our side even if the broker cannot be told. */
  leave(signal?: AbortSignal): Promise<void>
}

/** Where brokers differ. The conformance suite skips by these names, and docs/brokers.md explains each. */
export interface BrokerTraits {
  /** A repeat of an append's mutation id gets the first answer back. */
  readonly deduplicatesAppends: boolean
  /** A partition waits for its owner to release it, and `finishedAhead` is kept. */
  readonly gracefulHandover: boolean
  /** A leave moves only the leaver's partitions. */
  readonly stickyAssignment: boolean
  /** A silent member expires after our `sessionTimeoutMs`, not by the server's own rule. */
  readonly sessionTimeouts: boolean
  /** Retention and trimming act soon, in small units, and whatever offsets groups have stored. */
  readonly promptRetention: boolean
}

/**
 * A log, in a log's words. A broker tries each call once and never waits without limit. It fails with a
 * `BrokerError` whose class is true to what happened, and it reconnects by itself for a later call. When the
 * signal fires it stops waiting: with `Cancelled` if nothing was sent, else with the class `cancelled`.
 */
export interface Broker {
  readonly kind: string
  /** Where it is, without credentials. */
  readonly address: string
  readonly traits: BrokerTraits
  /** A read made just after an append usually travels with it and finds it, which saves a round trip. */
  readonly pipelinesReads?: boolean
  /** Creates the topic if it is missing. An existing one is described as it is. */
  ensureTopic(name: string, settings: TopicSettings, signal?: AbortSignal): Promise<TopicDescription>
  describeTopic(name: string, signal?: AbortSignal): Promise<TopicDescription>
  listTopics(signal?: AbortSignal): Promise<string[]>
  /** Deletes its messages and groups too. */
  deleteTopic(name: string, signal?: AbortSignal): Promise<void>
  /** Atomic and contiguous. Answers with the base offset where the broker gives one. */
  append(request: AppendRequest, signal?: AbortSignal): Promise<number | undefined>
  /** An empty answer does not prove that the reader has caught up: the described end does. */
  read(request: ReadRequest, signal?: AbortSignal): Promise<StoredRecord[]>
  /** The first offset stored at or after the time, else the end. Time 0 finds the oldest message. */
  offsetForTime(topic: string, partition: number, timestamp: number, signal?: AbortSignal): Promise<number>
  /** May keep more than asked, never less. */
  trim(topic: string, partition: number, belowOffset: number, signal?: AbortSignal): Promise<void>
  listGroups(topic: string, signal?: AbortSignal): Promise<string[]>
  /** One entry for each partition, also for a group never seen, which this does not create. */
  groupOffsets(topic: string, group: string, signal?: AbortSignal): Promise<(GroupOffset | undefined)[]>
  /** Sets where the given partitions are read next. Fails as `fenced` while the group has members. */
  resetGroup(
    topic: string,
    group: string,
    next: ReadonlyMap<number, number>,
    signal?: AbortSignal,
  ): Promise<void>
  join(topic: string, group: string, settings: MemberSettings, signal?: AbortSignal): Promise<Membership>
  /** Makes a round trip, and answers with the broker's time if it tells it. */
  ping(signal?: AbortSignal): Promise<number | undefined>
  /** Sends a command that we do not model, where the broker has numbered commands. */
  raw?(code: number, body: Uint8Array, heavy: boolean, signal?: AbortSignal): Promise<Uint8Array>
  /** Lends the driver's own client, logged in, until `use` settles. */
  withSdk?<T>(use: (sdk: unknown) => T | Promise<T>, signal?: AbortSignal): Promise<T>
  /** Ends every call in progress and leaves nothing that keeps the process alive. */
  close(): Promise<void>
}

/** Passed to `tls.connect`. */
export interface TlsOptions {
  readonly ca?: string | Uint8Array | readonly (string | Uint8Array)[]
  readonly cert?: string | Uint8Array
  readonly key?: string | Uint8Array
  readonly passphrase?: string
  readonly servername?: string
  readonly rejectUnauthorized?: boolean
}

export interface BrokerSettings {
  readonly runtime: Runtime
  readonly durability: 'durable' | 'relaxed'
  /** Whether a missing file or stream is made. If not, opening fails as `not-found`. */
  readonly create: boolean
  readonly tls: boolean | TlsOptions | undefined
  readonly connectTimeoutMs: number
  /** The longest wait for an answer, or for a busy file. */
  readonly requestTimeoutMs: number
  /** Hosts that we may dial when a server names them, besides those in the configured host's domain. */
  readonly allowedHosts: readonly string[]
  readonly signal: AbortSignal | undefined
}

export type OpenBroker = (url: string, settings: BrokerSettings) => Promise<Broker>
