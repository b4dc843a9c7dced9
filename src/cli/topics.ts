import type { Command } from 'commander'
import { showDuration } from '../base/durations.js'
import type { TopicInfo } from '../index.js'
import { parseDuration, parsePositive, parseSize } from './arguments.js'
import { CommandFailed, written } from './failures.js'
import { lagsOf } from './groups.js'
import { guardJobLogTopic, isJobLogTopic, type Session } from './session.js'
import { fields, section, table } from './table.js'
import { count, number, size } from './text.js'

interface CreateOptions {
  readonly partitions?: number
  readonly retention?: number
  readonly retentionBytes?: number
}

export function addTopics(program: Command, session: Session): void {
  const topics = program.command('topics').description('list, create, describe and delete topics')
  topics
    .command('list')
    .description('list topics with their sizes')
    .option('--all', 'include the topics of job logs')
    .action((options) => list(session, options))
  topics
    .command('create <topic>')
    .description('create a topic, unless it exists')
    .option('--partitions <count>', 'how many partitions (default: 1)', parsePositive)
    .option('--retention <duration>', 'remove messages older than this', parseDuration)
    .option('--retention-bytes <size>', 'remove the oldest messages past this size', parseSize)
    .action((name, options) => create(session, name, options))
  topics
    .command('describe <topic>')
    .description("show a topic's partitions and groups")
    .action((name) => describe(session, name))
  topics
    .command('delete <topic>')
    .description('delete a topic with its messages and groups')
    .option('--force', "allow a job log's topic")
    .action((name, options) => remove(session, name, options))
}

async function list(session: Session, { all }: { all?: boolean }): Promise<void> {
  const names = await (await session.client()).topics({ signal: session.signal })
  const topics: Summary[] = []
  for (const name of names) if (all || !isJobLogTopic(name)) topics.push(await summarise(session, name))
  const lines = table(topics, {
    topic: ({ name }) => name,
    partitions: ({ partitions }) => partitions.length,
    messages: ({ messages }) => messages,
    size: ({ sizeBytes }) => size(sizeBytes),
    retention: retentionOf,
  })
  await session.report(topics, topics.length > 0 ? lines : ['There are no topics.'])
}

async function create(session: Session, name: string, options: CreateOptions): Promise<void> {
  const { signal } = session
  const { partitions, retention: retentionMs, retentionBytes } = options
  guardJobLogTopic(name)
  const client = await session.client({ create: true })
  const created = !(await client.topics({ signal })).includes(name)
  await client.topic(name, { partitions, retentionMs, retentionBytes, signal })
  const topic = await summarise(session, name)
  const shape = `${count(topic.partitions.length, 'partition')} and ${retentionOf(topic)} retention`
  const differs = (asked: number | undefined, actual: number | undefined): boolean =>
    asked !== undefined && asked !== actual
  if (
    !created &&
    (differs(retentionMs, topic.retentionMs) || differs(retentionBytes, topic.retentionBytes))
  ) {
    throw new CommandFailed('USAGE', `"${name}" exists with ${shape}, which cannot be changed`)
  }
  const outcome = created ? `Created "${name}"` : `"${name}" already exists,`
  await session.report({ ...topic, created }, [`${outcome} with ${shape}.`])
}

async function describe(session: Session, name: string): Promise<void> {
  const summary = await summarise(session, name)
  const groups = await lagsOf(session, await session.topic(name))
  const partitions = table(summary.partitions, {
    partition: ({ partition }) => partition,
    start: ({ start }) => start,
    end: ({ end }) => end,
    messages: ({ start, end }) => end - start,
  })
  const lags = table(groups, { group: ({ group }) => group, lag: ({ lag }) => lag })
  await session.report({ ...summary, groups }, [
    ...fields({
      Topic: name,
      Messages: number(summary.messages),
      Size: size(summary.sizeBytes),
      Retention: retentionOf(summary),
    }),
    ...section('Partitions', partitions),
    ...section('Groups', groups.length > 0 ? lags : []),
  ])
}

async function remove(session: Session, name: string, { force }: { force?: boolean }): Promise<void> {
  guardJobLogTopic(name, force)
  const { messages } = await summarise(session, name)
  const what = `the topic "${name}" with its ${count(messages, 'message')}`
  await session.confirm(`Delete ${what}`)
  await written((await session.client()).deleteTopic(name, { signal: session.signal }))
  await session.report({ name, deleted: true, messages }, [`Deleted ${what}.`])
}

type Summary = TopicInfo & { readonly messages: number }

async function summarise(session: Session, name: string): Promise<Summary> {
  const info = await (await session.topic(name)).describe({ signal: session.signal })
  return { ...info, messages: info.partitions.reduce((sum, { start, end }) => sum + end - start, 0) }
}

function retentionOf({ retentionMs, retentionBytes }: TopicInfo): string {
  const limits = [retentionMs && showDuration(retentionMs), retentionBytes && size(retentionBytes)]
  return limits.filter(Boolean).join(' or ') || 'unlimited'
}
