import { isUtf8 } from 'node:buffer'
import { type Command, Option } from 'commander'
import { messageOf } from '../../base/errors.js'
import { JOB_LIMITS } from '../../index.js'
import { collectPair, parseCount, parseDuration, parseNames, parsePositive, parseTime } from '../arguments.js'
import { findInexactNumber } from '../exact-numbers.js'
import { CommandFailed, written } from '../failures.js'
import { openInput } from '../produce/input.js'
import type { Session } from '../session.js'
import { size } from '../text.js'
import { openJobs } from './open.js'

/** Leaves room for the indentation that is dropped before the payload's own limit applies. */
const MOST_FILE_BYTES = 8 * JOB_LIMITS.payloadBytes

interface EnqueueOptions {
  readonly file?: string
  readonly priority?: number
  readonly maxAttempts?: number
  readonly delay?: number
  readonly at?: number
  readonly jobTimeout?: number
  readonly idempotencyKey?: string
  readonly orderingKey?: string
  readonly limitKey?: string
  readonly after?: string[]
  readonly custom?: Record<string, string>
}

export function addEnqueue(jobs: Command, session: Session): void {
  jobs
    .command('enqueue <queue> <type> [payload]')
    .description('add a job with a JSON payload, and print its id')
    .option('--file <path>', 'read the payload from a file, or from standard input for -')
    .option('--priority <0-9>', '9 goes first', parseCount)
    .option('--max-attempts <count>', 'how often it may be tried', parsePositive)
    .option('--delay <duration>', 'run it no sooner than this from now', parseDuration)
    .addOption(
      new Option('--at <time>', 'run it no sooner than this').argParser(parseTime).conflicts('delay'),
    )
    .option('--job-timeout <duration>', 'how long its handler may run', parseDuration)
    .option('--idempotency-key <key>', 'a repeat with this key makes no second job')
    .option('--ordering-key <key>', 'jobs with one key run one at a time, in order')
    .option('--limit-key <key>', "what the queue's limits for each key count by")
    .option('--after <ids>', 'jobs that must complete first, with commas between', parseNames)
    .option('--custom <name=value>', 'a field of your own; may be repeated', collectPair)
    .action((queue, type, payload, options) => enqueue(session, queue, type, payload, options))
}

async function enqueue(
  session: Session,
  queue: string,
  type: string,
  given: string | undefined,
  { file, delay, at, jobTimeout, ...options }: EnqueueOptions,
): Promise<void> {
  const { signal } = session
  if (file !== undefined && given !== undefined) {
    throw new CommandFailed('USAGE', 'Give a payload or --file, not both')
  }
  const json = file === undefined ? given : await readText(file, signal)
  const payload = json === undefined ? undefined : parsePayload(json)
  const jobs = await openJobs(session, { create: true })
  const isNew = !(await jobs.queues({ signal })).some(({ name }) => name === queue)
  const request = { queue, type, payload, delayMs: delay, scheduledAt: at, timeoutMs: jobTimeout, ...options }
  const enqueued = await written(jobs.enqueue(request, { signal }))
  if (isNew) session.output.note(`The queue "${queue}" is new.`)
  if (enqueued.deduplicated)
    session.output.note('An earlier job has this idempotency key, so none was added.')
  await session.report(enqueued, [enqueued.id])
}

async function readText(path: string, signal: AbortSignal): Promise<string> {
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of (await openInput(path, signal)).chunks) {
    chunks.push(chunk)
    bytes += chunk.length
    if (bytes > MOST_FILE_BYTES) {
      throw new CommandFailed('BAD_INPUT', `A payload may take ${size(JOB_LIMITS.payloadBytes)} at most`)
    }
  }
  const whole = Buffer.concat(chunks)
  if (!isUtf8(whole)) throw new CommandFailed('BAD_INPUT', 'The payload is not UTF-8 text')
  return new TextDecoder().decode(whole)
}

function parsePayload(json: string): unknown {
  let payload: unknown
  try {
    payload = JSON.parse(json)
  } catch (error) {
    const advice = `Quote it for the shell, as in '{"userId":42}' or '"some text"'.`
    throw new CommandFailed('BAD_INPUT', `The payload is not JSON (${messageOf(error)})`, advice)
  }
  const inexact = findInexactNumber(json)
  if (inexact === undefined) return payload
  const problem = `The payload holds ${inexact}, which a handler would read as ${Number(inexact)}`
  throw new CommandFailed('BAD_INPUT', problem, 'Write it as a string.')
}
