import type { Socket } from 'node:net'
import { DriverUnusable } from '../../base/errors.js'
import { loadDriver } from '../driver.js'
import type { Credentials } from './url.js'

// Only what we call of `apache-iggy` is described here, so that our types do not depend on it.

export interface TopicAddress {
  readonly streamId: string
  readonly topicId: string
}

export interface GroupAddress extends TopicAddress {
  /** A name, or a number that is never given to another group of the topic. */
  readonly groupId: string | number
}

export interface SdkConsumer {
  readonly kind: number
  readonly id: string | number
}

export interface OffsetAddress extends TopicAddress {
  readonly consumer: SdkConsumer
  readonly partitionId: number
}

export interface SdkPartition {
  readonly currentOffset: bigint
  readonly messagesCount: bigint
  readonly sizeBytes: bigint
}

export interface SdkTopic {
  readonly id: number
  readonly name: string
  /** In microseconds. */
  readonly messageExpiry: bigint
  readonly maxTopicSize: bigint
  readonly sizeBytes: bigint
  readonly options: Readonly<Record<string, unknown>>
  readonly derivedOptions: Readonly<Record<string, unknown>>
  readonly partitions: readonly SdkPartition[]
}

export interface SdkGroup {
  readonly id: number
  readonly name: string
  readonly membersCount: number
  readonly partitionsCount: number
}

export interface SdkHeader {
  readonly key: { readonly kind: number; readonly value: unknown }
  readonly value: { readonly kind: number; readonly value: unknown }
}

export interface SdkMessage {
  readonly headers: { readonly offset: bigint; readonly timestamp: Date }
  readonly payload: Uint8Array
  readonly userHeaders: readonly SdkHeader[]
}

export interface SdkClient {
  readonly system: { ping(): Promise<unknown> }
  readonly cluster: { getClusterMetadata(): Promise<{ nodes: { ip: string; endpoints: { tcp: number } }[] }> }
  readonly client: { list(): Promise<{ clientId: number; consumerGroupCount: number }[]> }
  readonly stream: {
    get(request: { streamId: string }): Promise<{ id: number } | null>
    create(request: { name: string }): Promise<unknown>
  }
  readonly topic: {
    get(request: TopicAddress): Promise<SdkTopic | null>
    list(request: { streamId: string }): Promise<SdkTopic[]>
    create(request: { streamId: string; name: string; partitionCount: number }): Promise<unknown>
    delete(request: TopicAddress & { partitionsCount: number }): Promise<unknown>
  }
  readonly segment: {
    delete(request: TopicAddress & { partitionId: number; segmentsCount: number }): Promise<unknown>
  }
  readonly group: {
    get(request: GroupAddress): Promise<SdkGroup | null>
    list(request: TopicAddress): Promise<SdkGroup[]>
    create(request: TopicAddress & { name: string }): Promise<unknown>
    delete(request: GroupAddress): Promise<unknown>
    join(request: GroupAddress): Promise<unknown>
    leave(request: GroupAddress): Promise<unknown>
  }
  readonly offset: {
    get(request: OffsetAddress): Promise<{ storedOffset: bigint } | null>
    store(request: OffsetAddress & { offset: bigint }): Promise<unknown>
    delete(request: OffsetAddress): Promise<unknown>
  }
  /** As SDK 0.11 has them. */
  readonly message: {
    send(
      request: TopicAddress & {
        partition: unknown
        messages: { payload: Buffer | string; headers: SdkHeader[] }[]
      },
    ): Promise<{ confirmations: { baseOffset: bigint }[] }>
    poll(
      request: OffsetAddress & {
        strategy: unknown
        options: { count: number; maxWait: number }
      },
    ): Promise<{ currentOffset: bigint; messages: SdkMessage[] }>
  }
  sendBinaryRequest(code: number, body: Buffer): Promise<Buffer>
}

export interface SdkRawClient {
  authenticate(credentials: Credentials): Promise<unknown>
  sendCommand(code: number, body: Buffer): Promise<{ data: Buffer }>
  once(event: 'sessionReset', listener: () => void): void
  /** Where the client is one socket, as before 0.11. */
  getReadStream?(): Socket
  destroy(): void
}

export interface Sdk {
  getRawClient(config: {
    transport: 'TCP' | 'TLS'
    options: object
    credentials: Credentials
    reconnect: { enabled: boolean; interval: number; maxRetries: number }
  }): SdkRawClient
  readonly SimpleClient: new (raw: SdkRawClient) => SdkClient
  readonly Partitioning: { PartitionId(partition: number): unknown }
  readonly PollingStrategy: { Offset(offset: bigint): unknown; Timestamp(microseconds: bigint): unknown }
  /** From 0.10 on. */
  readonly VsrEvictionError?: unknown
  /** From 0.11 on. */
  readonly CommitPolicy?: unknown
}

export const plainConsumer = (id: string | number): SdkConsumer => ({ kind: 1, id })
export const groupConsumer = (id: string | number): SdkConsumer => ({ kind: 2, id })

const PACKAGE = 'apache-iggy'

export function wrongSdk(problem: string, cause?: unknown): DriverUnusable {
  const advice = `For server 0.10 run: npm install ${PACKAGE}@0.11. For server 0.9: npm install ${PACKAGE}@0.10`
  return new DriverUnusable(PACKAGE, `${problem}. ${advice}`, { cause })
}

export async function loadSdk(): Promise<Sdk> {
  const sdk = await loadDriver<Sdk>(
    PACKAGE,
    `${PACKAGE}@0.11 for server 0.10, or ${PACKAGE}@0.10 for server 0.9`,
  )
  if (!sdk.VsrEvictionError) throw wrongSdk(`The installed ${PACKAGE} is older than 0.10`)
  return sdk
}
