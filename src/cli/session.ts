import { createInterface } from 'node:readline/promises'
import { CommanderError } from 'commander'
import { messageOf } from '../base/errors.js'
import { abortable, ignore, sharedController } from '../base/waiting.js'
import { bytes, type Client, connect, type Logger, type Topic } from '../index.js'
import { hasFailure } from '../retry/failures.js'
import { CommandFailed, codeOf, EXIT, exitCodeOf, notFound } from './failures.js'
import { Output, toJson } from './output.js'

const CLOSE_TIMEOUT_MS = 2000
/** How long a command that was told to stop may take to leave things in order. */
const STOP_TIMEOUT_MS = 5000

export interface GlobalOptions {
  readonly url?: string
  readonly json?: boolean
  readonly timeout?: number
  readonly yes?: boolean
  readonly log?: string
}

/** One run of the command: its options, its connection, its output and how it ends. */
export class Session {
  options: GlobalOptions = {}
  readonly output = new Output((error) => this.#onOutputFailure(error))
  readonly logger: Logger = {
    info: ignore,
    warn: (message) => this.output.note(`warning: ${message}`),
    error: (message) => this.output.note(`warning: ${message}`),
  }
  readonly #stop = sharedController()
  /** Fires at Ctrl-C, SIGTERM or a closed pipe. */
  readonly signal: AbortSignal = this.#stop.signal
  #stopCode: number | undefined
  #client: Client | undefined

  /** Runs the command, reports its failure, closes what it opened and gives the exit code. */
  async run(command: () => Promise<unknown>): Promise<number> {
    // Once each, so that a second Ctrl-C ends the process there and then.
    process.once('SIGINT', () => this.#stopWith(EXIT.interrupted))
    process.once('SIGTERM', () => this.#stopWith(EXIT.terminated))
    const code = await command().then(
      () => EXIT.ok,
      (error) => this.#explain(error),
    )
    await this.output.flush().catch(ignore)
    await this.#client?.close({ timeoutMs: CLOSE_TIMEOUT_MS }).catch(ignore)
    await new Promise((resolve) => process.stderr.write('', resolve))
    return code || (this.#stopCode ?? EXIT.ok)
  }

  /** Only a command that adds something passes `create`. */
  async client({ create = false } = {}): Promise<Client> {
    const { url, timeout } = this.options
    if (!url) {
      const advice = 'Give --url or set MILLRACE_URL, as in --url file:data/app.db'
      throw new CommandFailed('USAGE', 'No broker was named', advice)
    }
    this.#client ??= await connect(url, {
      create,
      retry: { maxAttempts: 3 },
      requestTimeoutMs: timeout,
      logger: this.logger,
      signal: this.signal,
    })
    return this.#client
  }

  /** A topic that must exist, with its payloads as bytes. */
  async topic(name: string): Promise<Topic<Uint8Array>> {
    const { signal } = this
    const client = await this.client()
    try {
      return await client.topic(name, { create: false, codec: bytes(), signal })
    } catch (error) {
      throw hasFailure(error, 'not-found') ? await this.missingTopic(name) : error
    }
  }

  async missingTopic(name: string): Promise<CommandFailed> {
    const names = await (await this.client()).topics({ signal: this.signal })
    return notFound(
      'topic',
      name,
      names.filter((each) => !isJobLogTopic(each)),
    )
  }

  /** Prints the data under --json, and else the lines. */
  report(data: unknown, lines: readonly string[]): Promise<void> {
    return this.output.lines(this.options.json ? toJson(data, 2).split('\n') : lines)
  }

  /** Returns only if the user agrees to `action`, which reads like "Delete the topic". */
  async confirm(action: string): Promise<void> {
    if (this.options.yes) return
    if (!process.stdin.isTTY || !process.stderr.isTTY) {
      throw new CommandFailed('USAGE', `${action}? There is no terminal to ask on, so add --yes`)
    }
    this.output.note(`${action}?`)
    const prompt = createInterface({ input: process.stdin, output: process.stderr, terminal: false })
    process.stderr.write('[y/N] ')
    try {
      const answer = await abortable(prompt[Symbol.asyncIterator]().next(), this.signal)
      if (!/^y(es)?$/i.test(answer.value?.trim())) throw new CommandFailed('DECLINED', 'Nothing was changed')
    } finally {
      prompt.close()
    }
  }

  #explain(error: unknown): number {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage
    // What fails because the command was stopped is no news.
    if (this.signal.aborted && !(error instanceof CommandFailed)) return EXIT.ok
    const [code, message] = [codeOf(error), messageOf(error)]
    const advice = error instanceof CommandFailed ? error.advice : []
    if (this.options.json) this.output.noteAsJson({ error: { code, message, advice } })
    else this.output.note(`error: ${message}`, ...advice)
    return exitCodeOf(error)
  }

  #onOutputFailure(error: NodeJS.ErrnoException): void {
    const readerLeft = error.code === 'EPIPE' || error.code === 'ECONNRESET'
    if (!readerLeft && !this.signal.aborted) this.output.note(`error: Cannot write: ${error.message}`)
    this.#stopWith(readerLeft ? EXIT.ok : EXIT.failed)
  }

  #stopWith(code: number): void {
    this.#stopCode ??= code
    this.#stop.abort()
    setTimeout(() => process.exit(this.#stopCode), STOP_TIMEOUT_MS)
  }
}

export function isJobLogTopic(name: string): boolean {
  return name.startsWith('millrace.')
}

/** A stray write or deletion there would damage every queue in the log. */
export function guardJobLogTopic(name: string, force?: boolean): void {
  if (force || !isJobLogTopic(name)) return
  const problem = `Topics named millrace.* belong to job logs, so "${name}" was left alone`
  throw new CommandFailed(
    'USAGE',
    problem,
    'Steer jobs with "millrace jobs". Only delete and produce take --force.',
  )
}
