import type { Client } from '../../client/client.js'
import type { TopicInfo } from '../../client/topic.js'
import { bytes } from '../../topic/codecs.js'
import type { PartitionLag } from '../../topic/group-offsets.js'
import type { Message } from '../../topic/messages.js'
import { DASHBOARD_LIMITS } from '../limits.js'
import { type Preview, previewBytes } from './previews.js'
import type { Query } from './query.js'

export interface GroupView {
  readonly name: string
  readonly lag: number
  readonly partitions: readonly PartitionLag[]
}

export interface TopicView extends TopicInfo {
  readonly groups: readonly GroupView[]
  readonly groupsOmitted: number
}

export interface MessagePage {
  readonly partition: number
  /** The newest first. */
  readonly messages: readonly Message<Preview>[]
  /** The `upTo` of the pages on either side, where there are any. */
  readonly older: number | undefined
  readonly newer: number | undefined
}

export async function describeTopic(client: Client, name: string, signal: AbortSignal): Promise<TopicView> {
  const topic = await client.topic(name, { create: false, signal })
  const [info, names] = await Promise.all([topic.describe({ signal }), topic.groups({ signal })])
  const describeGroup = async (name: string): Promise<GroupView> => {
    const partitions = await topic.lag(name, { signal })
    return { name, lag: partitions.reduce((sum, { lag }) => sum + lag, 0), partitions }
  }
  const groups = await Promise.all(names.toSorted().slice(0, DASHBOARD_LIMITS.groups).map(describeGroup))
  return { ...info, groups, groupsOmitted: names.length - groups.length }
}

export function readTopic(client: Client, query: Query, signal: AbortSignal): Promise<TopicView> {
  return describeTopic(client, query.required('topic'), signal)
}

/** One partition's messages up to an offset. By default, the latest of the first partition that has any. */
export async function readMessages(client: Client, query: Query, signal: AbortSignal): Promise<MessagePage> {
  const { pageRows } = DASHBOARD_LIMITS
  const topic = await client.topic(query.required('topic'), { create: false, codec: bytes(), signal })
  const { partitions } = await topic.describe({ signal })
  const chosen =
    query.number('partition', partitions.length - 1) ??
    partitions.find(({ start, end }) => end > start)?.partition
  const { partition, start, end } = partitions[chosen ?? 0] as TopicInfo['partitions'][number]
  const last = Math.min(Math.max(query.number('upTo') ?? end, start), end - 1)
  const first = Math.max(start, last + 1 - pageRows)
  const messages: Message<Preview>[] = []
  for await (const message of topic.read({ partition, from: { offset: first }, signal })) {
    if (message.offset <= last) messages.unshift(viewOf(message))
    if (message.offset >= last) break
  }
  return {
    partition,
    messages,
    older: first > start ? first - 1 : undefined,
    newer: last < end - 1 ? Math.min(last + pageRows, end - 1) : undefined,
  }
}

function viewOf({
  key,
  headers,
  partition,
  offset,
  timestamp,
  value,
}: Message<Uint8Array>): Message<Preview> {
  return { key, headers, partition, offset, timestamp, value: previewBytes(value) }
}
