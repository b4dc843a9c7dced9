import { setTimeout as sleep } from 'node:timers/promises'
import { type Command, Option } from 'commander'
import { ignore } from '../base/waiting.js'
import type { Position, Topic } from '../index.js'
import { hasFailure } from '../retry/failures.js'
import { POSITIONS, parseCount, parsePosition, parsePositive } from './arguments.js'
import { CommandFailed, checkPartition } from './failures.js'
import {
  type Print,
  type PrintOptions,
  printerFor,
  warnOfDamage,
  withPrintOptions,
} from './message-printer.js'
import { guardJobLogTopic, type Session } from './session.js'

const LAG_CHECK_MS = 100

interface ConsumeOptions extends PrintOptions {
  readonly from?: Position
  readonly partition?: number
  readonly limit?: number
  readonly follow?: boolean
  readonly group?: string
}

export function addConsume(program: Command, session: Session): void {
  const consume = program
    .command('consume <topic>')
    .description("print a topic's messages, one on each line")
    .option('--from <position>', `${POSITIONS} (default: earliest)`, parsePosition)
    .option('--partition <number>', 'read only this partition', parseCount)
    .option('-n, --limit <count>', 'stop after this many', parsePositive)
    .option('-f, --follow', 'wait for new messages')
    .addOption(
      new Option('--group <name>', 'read as a member of this group, and commit what is printed').conflicts([
        'from',
        'partition',
      ]),
    )
  withPrintOptions(consume).action(async (name: string, options: ConsumeOptions) => {
    const print = printerFor(session, options)
    if (options.group !== undefined) guardJobLogTopic(name)
    const topic = await session.topic(name)
    if (options.group === undefined) await read(session, topic, print, options)
    else await readAsMember(session, topic, print, options.group, options)
  })
}

async function read(
  session: Session,
  topic: Topic<Uint8Array>,
  print: Print,
  { from, partition, follow, limit = Infinity }: ConsumeOptions,
): Promise<void> {
  checkPartition(topic, partition)
  const messages = topic.read({
    from,
    partition,
    follow,
    onInvalid: (message) => warnOfDamage(session, message),
    signal: session.signal,
  })
  if (typeof from === 'object' && 'offset' in from) await checkOffset(session, topic, from.offset, partition)
  let printed = 0
  for await (const message of messages) {
    await print(message)
    if (++printed === limit || session.signal.aborted) break
  }
}

/** The reader would take an offset past the end for a log that lost its tail, and start over. */
async function checkOffset(
  { signal }: Session,
  topic: Topic<Uint8Array>,
  offset: number,
  partition = 0,
): Promise<void> {
  const end = (await topic.describe({ signal })).partitions[partition]?.end ?? 0
  if (offset <= end) return
  throw new CommandFailed('USAGE', `Offset ${offset} is past the end of partition ${partition}, ${end}`)
}

/** Commits a batch only once standard output has taken it. */
async function readAsMember(
  session: Session,
  topic: Topic<Uint8Array>,
  print: Print,
  group: string,
  { follow, limit = Infinity }: ConsumeOptions,
): Promise<void> {
  const consumer = topic.consumer({ group, commit: 'manual' })
  const done = new AbortController()
  const signal = AbortSignal.any([session.signal, done.signal])
  const watching = follow ? undefined : caughtUp(topic, group, signal).finally(() => done.abort())
  watching?.catch(ignore)
  let left = limit
  for await (const batch of consumer.batches({ signal })) {
    const messages = batch.messages.slice(0, left)
    for (const message of batch.invalid) warnOfDamage(session, message)
    for (const message of messages) await print(message)
    await session.output.flush()
    left -= messages.length
    await consumer.commit((left === 0 && messages.at(-1)) || batch).catch((error) => {
      // The member that has the partition now reads these again, as after any handover.
      if (!hasFailure(error, 'fenced')) throw error
    })
    if (left === 0) return done.abort()
  }
  await watching
}

/** Resolves once the group, through this member or others, has committed all that the topic holds now. */
async function caughtUp(topic: Topic<Uint8Array>, group: string, signal: AbortSignal): Promise<void> {
  const atStart = await topic.lag(group, { signal })
  let lags = atStart
  while (lags.some(({ partition, end, lag }) => end - lag < (atStart[partition]?.end ?? 0))) {
    await sleep(LAG_CHECK_MS, undefined, { signal })
    lags = await topic.lag(group, { signal })
  }
}
