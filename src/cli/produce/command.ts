import { type Command, Option } from 'commander'
import { messageOf } from '../../base/errors.js'
import { type Topic, text } from '../../index.js'
import { hasFailure } from '../../retry/failures.js'
import { toRecord } from '../../topic/records.js'
import { collectPair, parseCount, parsePositive } from '../arguments.js'
import { CommandFailed, checkPartition, codeOf } from '../failures.js'
import { guardJobLogTopic, type Session } from '../session.js'
import { count } from '../text.js'
import { parseStored, ranges } from './bookmark.js'
import { type Input, openInput } from './input.js'
import { Progress } from './progress.js'
import { Upload, type UploadOptions } from './upload.js'

const RANGES_SHOWN = 12

interface ProduceOptions extends UploadOptions {
  readonly partitions?: number
  readonly create: boolean
  readonly progress: boolean
  readonly force?: boolean
}

export function addProduce(program: Command, session: Session): void {
  program
    .command('produce <topic> [file]')
    .description('send each line of a file or of standard input as a message')
    .option('--lines', 'read plain text in place of JSON Lines')
    .addOption(new Option('--key <field>', "take each message's key from this field").conflicts('lines'))
    .option('--header <name=value>', 'add a header to each message; may be repeated', collectPair)
    .addOption(
      new Option('--partition <number>', 'send all to this partition').argParser(parseCount).conflicts('key'),
    )
    .option('--from-line <number>', 'resume at this line', parsePositive)
    .option('--stored <list>', 'skip what a failed run says that some partitions hold', parseStored)
    .option('--partitions <count>', 'how many partitions a new topic gets (default: 1)', parsePositive)
    .option('--no-create', 'fail if the topic is missing')
    .option('--no-progress', 'draw no progress bar')
    .option('--force', "allow a job log's topic")
    .action((topic, file, options) => produce(session, topic, file, options))
}

async function produce(
  session: Session,
  name: string,
  file: string | undefined,
  options: ProduceOptions,
): Promise<void> {
  checkOptions(name, options)
  const input = await openInput(file, session.signal)
  const topic = await openTopic(session, name, options)
  checkPartition(topic, options.partition)
  if (input.isTyped) session.output.note('Type a message on each line, and Ctrl-D to end.')
  const upload = new Upload(topic, options, session.signal)
  const showsProgress = options.progress && process.stderr.isTTY && !input.isTyped
  try {
    await upload.run(showsProgress ? withProgress(input, upload) : input.chunks)
  } catch (error) {
    // A wrong --from-line leaves nothing to resume.
    if (codeOf(error) === 'USAGE') throw error
    return reportStop(session, name, upload, error)
  }
  await session.report({ topic: name, sent: upload.sent, complete: true }, [sentLine(name, upload)])
}

function checkOptions(name: string, { force, stored, key, fromLine, header }: ProduceOptions): void {
  guardJobLogTopic(name, force)
  if (stored && (key === undefined || fromLine === undefined)) {
    throw new CommandFailed('USAGE', '--stored needs the --from-line that came with it, and the same --key')
  }
  try {
    toRecord('', undefined, header)
  } catch (error) {
    throw new CommandFailed('USAGE', `--header does not suit a message. ${messageOf(error)}`)
  }
}

async function openTopic(session: Session, name: string, options: ProduceOptions): Promise<Topic<string>> {
  // The rest of a file belongs in a topic that holds its start.
  const create = options.create && (options.fromLine ?? 1) === 1
  const client = await session.client({ create })
  const settings = { codec: text(), partitions: options.partitions, signal: session.signal }
  try {
    return await client.topic(name, { ...settings, create: false })
  } catch (error) {
    if (!hasFailure(error, 'not-found')) throw error
    if (!create) throw await session.missingTopic(name)
  }
  const topic = await client.topic(name, settings)
  session.output.note(`Created the topic "${name}" with ${count(topic.partitions, 'partition')}.`)
  return topic
}

async function* withProgress({ chunks, totalBytes }: Input, upload: Upload): AsyncGenerator<Buffer> {
  const progress = new Progress(totalBytes)
  let bytes = 0
  try {
    for await (const chunk of chunks) {
      yield chunk
      bytes += chunk.length
      progress.update(bytes, upload.sent)
    }
  } finally {
    progress.clear()
  }
}

async function reportStop(session: Session, topic: string, upload: Upload, error: unknown): Promise<void> {
  const { sent, inDoubt, bookmark } = upload
  const resume = { line: bookmark.line, arguments: bookmark.arguments }
  await session.report({ topic, sent, complete: false, resume, inDoubt }, [])
  const advice = [
    sentLine(topic, upload),
    ...doubtLines(inDoubt),
    `To resume from line ${resume.line}, repeat the command with: ${resume.arguments.join(' ')}`,
  ]
  if (session.signal.aborted) return session.output.note(...advice)
  const own = error instanceof CommandFailed ? error.advice : []
  throw new CommandFailed(
    inDoubt.length > 0 ? 'IN_DOUBT' : codeOf(error),
    messageOf(error),
    ...own,
    ...advice,
  )
}

function sentLine(topic: string, { sent }: Upload): string {
  return `Sent ${count(sent, 'message')} to "${topic}".`
}

function doubtLines(lines: readonly number[]): string[] {
  if (lines.length === 0) return []
  const all = ranges(lines)
  const shown = all.length > RANGES_SHOWN ? [...all.slice(0, RANGES_SHOWN - 1), '…', all.at(-1)] : all
  return [
    `In doubt: ${count(lines.length, 'line')} (${shown.join(', ')}).`,
    'The broker stored all of these or none, so resuming may store them twice.',
  ]
}
