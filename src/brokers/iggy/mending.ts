import { isDeepStrictEqual } from 'node:util'
import { show } from '../../base/options.js'
import { sleep } from '../../base/waiting.js'
import { hasCode, tolerate } from './failures.js'
import { endOf } from './generations.js'
import type { Group, GroupView } from './group.js'
import type { SdkGroup } from './sdk.js'
import type { Topics } from './topics.js'
import { COMMANDS, decodeClientGroups, encodeGetClient } from './wire.js'

// After a restart, a 0.9 server keeps the old connections as members, and their partitions go unread. Only
// deleting the group gets rid of them, and that drops its offsets. So they are saved under a plain consumer
// first, `Group.next` falls back on them, and each partition's next owner puts them back. Every step may be
// repeated, by several processes at once, and a crash after any of them loses nothing.

// A member that has just disconnected is still counted for a moment.
const CONFIRMATIONS = 4
const CONFIRMATION_PAUSE_MS = 100

/** Deletes the group if it has dead members. Returns false if this user is not allowed to find out. */
export async function dropIfHaunted(group: Group, topics: Topics, signal?: AbortSignal): Promise<boolean> {
  const { server, topic } = group
  let haunted: SdkGroup | undefined
  try {
    for (let look = 0; look < CONFIRMATIONS; look++) {
      if (haunted) await sleep(server.runtime.clock, CONFIRMATION_PAUSE_MS, { signal })
      const found = await withDeadMembers(group, topics, signal)
      if (!found || (haunted && found.id !== haunted.id)) return true
      haunted = found
    }
  } catch (error) {
    if (hasCode(error, 'forbidden')) return false
    throw error
  }
  if (haunted) await saveAndDelete(group, haunted.id, topics, signal)
  server.runtime.logger.info(
    `Group ${show(group.name)} of ${show(topic.topicId)} had dead members, and is made anew`,
  )
  return true
}

export function cannotMend({ name, topic }: Group): string {
  return (
    `Group ${show(name)} of ${show(topic.topicId)} has other members, and this user may not check that they are ` +
    'alive. After a restart Iggy 0.9 keeps dead members, and their partitions go unread. Give the user the ' +
    'permissions read_servers and read_streams, so that Millrace can mend the group'
  )
}

async function withDeadMembers(
  group: Group,
  topics: Topics,
  signal?: AbortSignal,
): Promise<SdkGroup | undefined> {
  const { server, topic } = group
  const count = (): Promise<SdkGroup | null> =>
    server.admin((iggy) => iggy.group.get({ ...topic, groupId: group.name }), signal)
  const before = await count()
  if (!before?.membersCount) return undefined
  const clients = await server.admin((iggy) => iggy.client.list(), signal)
  const stream = await server.admin((iggy) => iggy.stream.get(topic), signal)
  const ids = [stream?.id, (await topics.get(topic.topicId, signal)).id, before.id]
  let alive = 0
  for (const { clientId } of clients.filter((client) => client.consumerGroupCount > 0)) {
    const body = encodeGetClient(clientId)
    const reply = await server.lanes.admin.call(
      (connection) => connection.send(COMMANDS.getClient, body),
      signal,
    )
    if (decodeClientGroups(reply).some((joined) => isDeepStrictEqual(joined, ids))) alive++
  }
  // Members that came or went while we counted are in only one of the two.
  const after = await count()
  return after?.id === before.id && Math.min(before.membersCount, after.membersCount) > alive
    ? after
    : undefined
}

async function saveAndDelete(group: Group, id: number, topics: Topics, signal?: AbortSignal): Promise<void> {
  const { server, topic } = group
  const ends = (await topics.get(topic.topicId, signal)).partitions.map(endOf)
  const offsets = await group.offsets(ends.length, signal)
  if ((await group.view(signal)).group?.id !== id) return
  for (const [partitionId, end] of ends.entries()) {
    // A topic that is not durable may have lost what the offset points to.
    const next = Math.min(offsets[partitionId] ?? 0, end)
    const request = { ...topic, partitionId, consumer: group.savedAs(id), offset: BigInt(next - 1) }
    if (next > 0) await server.admin((iggy) => iggy.offset.store(request), signal)
  }
  await group.mark('saved', id, signal)
  // By its id, so that a slow mender cannot delete the group that a quicker one has made.
  await group.delete(id, signal)
}

/** Deletes the saved offsets of a partition that has its own again. They would hold back retention. */
export async function dropSaved(
  group: Group,
  view: GroupView,
  partitionId: number,
  signal?: AbortSignal,
): Promise<void> {
  for (const id of view.saved) {
    const request = { ...group.topic, partitionId, consumer: group.savedAs(id) }
    await group.server.admin((iggy) => iggy.offset.delete(request), signal).catch(tolerate('offsetMissing'))
  }
}

/** Removes the markers under which nothing is saved any more. */
export async function dropSpentMarkers(group: Group, view: GroupView, signal?: AbortSignal): Promise<void> {
  for (const id of view.saved) {
    let isSpent = true
    for (let partition = 0; isSpent && partition < (view.group?.partitionsCount ?? 0); partition++) {
      isSpent = (await group.storedBy(group.savedAs(id), partition, signal)) === undefined
    }
    if (isSpent) await group.unmark('saved', id, signal)
  }
}
