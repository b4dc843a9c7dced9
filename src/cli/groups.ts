import type { Command } from 'commander'
import type { PartitionLag, Position, Topic } from '../index.js'
import { POSITIONS, parseCount, parsePosition } from './arguments.js'
import { checkPartition, notFound, written } from './failures.js'
import { guardJobLogTopic, isJobLogTopic, type Session } from './session.js'
import { table } from './table.js'
import { count, time } from './text.js'

interface GroupLag {
  readonly topic: string
  readonly group: string
  readonly lag: number
  readonly partitions: readonly PartitionLag[]
}

interface ResetOptions {
  readonly to: Position
  readonly partition?: number
  readonly create?: boolean
}

export function addGroups(program: Command, session: Session): void {
  const groups = program
    .command('groups')
    .description('see how far behind consumer groups are, and move them')
  groups
    .command('list [topic]')
    .description('list the groups of one topic or of all, with their lag')
    .action((topic) => list(session, topic))
  groups
    .command('lag <topic> [group]')
    .description('show the lag of one group or of all, by partition')
    .action((topic, group) => lag(session, topic, group))
  groups
    .command('reset <topic> <group>')
    .description('move a group that has no members')
    .requiredOption('--to <position>', POSITIONS, parsePosition)
    .option('--partition <number>', 'move only this partition', parseCount)
    .option('--create', 'allow a group that has never read')
    .action((topic, group, options) => reset(session, topic, group, options))
}

/** Of every group, in order of name. */
export async function lagsOf(session: Session, topic: Topic<Uint8Array>): Promise<GroupLag[]> {
  const groups = await topic.groups({ signal: session.signal })
  return Promise.all(groups.sort().map((group) => lagOf(session, topic, group)))
}

async function lagOf({ signal }: Session, topic: Topic<Uint8Array>, group: string): Promise<GroupLag> {
  const partitions = await topic.lag(group, { signal })
  return { topic: topic.name, group, lag: partitions.reduce((sum, { lag }) => sum + lag, 0), partitions }
}

async function checkGroup({ signal }: Session, topic: Topic<Uint8Array>, group: string): Promise<void> {
  const known = await topic.groups({ signal })
  if (!known.includes(group)) throw notFound('group', group, known, ` on the topic "${topic.name}"`)
}

async function list(session: Session, only: string | undefined): Promise<void> {
  const client = await session.client()
  const names =
    only === undefined
      ? (await client.topics({ signal: session.signal })).filter((name) => !isJobLogTopic(name))
      : [only]
  const groups: GroupLag[] = []
  for (const name of names) groups.push(...(await lagsOf(session, await session.topic(name))))
  const lines = table(groups, {
    topic: ({ topic }) => topic,
    group: ({ group }) => group,
    lag: ({ lag }) => lag,
  })
  await session.report(groups, groups.length > 0 ? lines : ['There are no groups.'])
}

async function lag(session: Session, name: string, only: string | undefined): Promise<void> {
  const topic = await session.topic(name)
  if (only !== undefined) await checkGroup(session, topic, only)
  const groups = only === undefined ? await lagsOf(session, topic) : [await lagOf(session, topic, only)]
  const rows = groups.flatMap(({ group, partitions }) => partitions.map((each) => ({ group, ...each })))
  const lines = table(rows, {
    group: ({ group }) => group,
    partition: ({ partition }) => partition,
    committed: ({ committed }) => committed,
    end: ({ end }) => end,
    lag: ({ lag }) => lag,
  })
  const totals = groups.map(({ group, lag }) => `"${group}" is ${count(lag, 'message')} behind.`)
  await session.report(
    only === undefined ? groups : groups[0],
    groups.length > 0 ? [...lines, '', ...totals] : ['There are no groups.'],
  )
}

async function reset(session: Session, name: string, group: string, options: ResetOptions): Promise<void> {
  const { to, partition, create } = options
  guardJobLogTopic(name)
  const topic = await session.topic(name)
  checkPartition(topic, partition)
  if (!create) await checkGroup(session, topic, group)
  const before = await lagOf(session, topic, group)
  const where = partition === undefined ? `"${name}"` : `partition ${partition} of "${name}"`
  await session.confirm(
    `Move the group "${group}", now ${count(before.lag, 'message')} behind, to ${nameOf(to)} in ${where}`,
  )
  const moved = await written(topic.resetGroup(group, { to, partition, signal: session.signal }))
  const partitions = moved.map((each) => ({
    ...each,
    previous: before.partitions[each.partition]?.committed,
  }))
  const { lag } = await lagOf(session, topic, group)
  await session.report({ topic: name, group, lag, partitions }, [
    ...table(partitions, {
      partition: ({ partition }) => partition,
      was: ({ previous }) => previous,
      now: ({ offset }) => offset,
    }),
    '',
    `"${group}" is now ${count(lag, 'message')} behind.`,
  ])
}

function nameOf(position: Position): string {
  if (typeof position === 'string') return position === 'earliest' ? 'the start' : 'the end'
  return 'offset' in position ? `offset ${position.offset}` : time(Number(position.timestamp))
}
