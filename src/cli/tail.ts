import type { Command } from 'commander'
import { wholeNumber } from '../base/options.js'
import type { Message, Topic, TopicInfo } from '../index.js'
import { parseCount } from './arguments.js'
import { checkPartition } from './failures.js'
import { type PrintOptions, printerFor, warnOfDamage, withPrintOptions } from './message-printer.js'
import type { Session } from './session.js'

const MOST_RECENT = 10_000

interface TailOptions extends PrintOptions {
  readonly last: number
  readonly partition?: number
  readonly follow: boolean
}

type Extent = TopicInfo['partitions'][number]

export function addTail(program: Command, session: Session): void {
  const command = program
    .command('tail <topic>')
    .description("print a topic's latest messages, then new ones as they come")
    .option('-n, --last <count>', 'how many stored messages to begin with', parseCount, 10)
    .option('--partition <number>', 'read only this partition', parseCount)
    .option('--no-follow', 'do not wait for new messages')
  withPrintOptions(command).action((name, options) => tail(session, name, options))
}

async function tail(session: Session, name: string, options: TailOptions): Promise<void> {
  const last = wholeNumber('--last', options.last, 0, MOST_RECENT)
  const print = printerFor(session, options)
  const topic = await session.topic(name)
  checkPartition(topic, options.partition)
  const { partitions } = await topic.describe({ signal: session.signal })
  const extents = partitions.filter(({ partition }) => partition === (options.partition ?? partition))
  let recent: Message<Uint8Array>[] = []
  for (const extent of last > 0 ? extents : []) {
    const latest = await latestOf(session, topic, extent, last)
    recent = [...recent, ...latest].sort((a, b) => a.timestamp - b.timestamp).slice(-last)
  }
  for (const message of recent) await print(message)
  if (!options.follow) return
  // Each partition goes on from the end that was described, so nothing is missed or shown twice.
  const follow = async ({ partition, end }: Extent): Promise<void> => {
    for await (const message of readFrom(session, topic, partition, end, true)) await print(message)
  }
  await Promise.all(extents.map(follow))
}

async function latestOf(
  session: Session,
  topic: Topic<Uint8Array>,
  { partition, start, end }: Extent,
  count: number,
): Promise<Message<Uint8Array>[]> {
  const messages: Message<Uint8Array>[] = []
  for await (const message of readFrom(session, topic, partition, Math.max(start, end - count), false)) {
    if (message.offset >= end) break
    messages.push(message)
  }
  return messages
}

function readFrom(
  session: Session,
  topic: Topic<Uint8Array>,
  partition: number,
  offset: number,
  follow: boolean,
): AsyncIterable<Message<Uint8Array>> {
  return topic.read({
    from: { offset, partition },
    follow,
    onInvalid: (message) => warnOfDamage(session, message),
    signal: session.signal,
  })
}
