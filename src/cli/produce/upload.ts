import { onAbort } from '../../base/waiting.js'
import { type DirectProducer, ProducerSendFailed, type Topic } from '../../index.js'
import { CommandFailed } from '../failures.js'
import { count } from '../text.js'
import { Bookmark, type Stored } from './bookmark.js'
import { type Line, splitLines } from './lines.js'
import { type LineFormat, type LineMessage, toMessage } from './messages.js'

/** After Ctrl-C, how long the batch in flight may take to be confirmed. */
const LAST_BATCH_MS = 3000

export interface UploadOptions extends LineFormat {
  readonly fromLine?: number
  readonly stored?: Stored
}

/** Sends lines a batch at a time, and knows at every moment which are stored. */
export class Upload {
  sent = 0
  /** The lines of a request that got no answer. The broker has all of them or none. */
  inDoubt: readonly number[] = []
  readonly bookmark: Bookmark
  readonly #producer: DirectProducer<string>
  readonly #format: LineFormat
  readonly #giveUp = new AbortController()

  constructor(topic: Topic<string>, options: UploadOptions, signal: AbortSignal) {
    this.bookmark = new Bookmark(options.fromLine ?? 1, options.stored, (key) => topic.partitionFor(key))
    this.#producer = topic.producer({ batchLength: 0 })
    this.#format = options
    onAbort(signal, () => setTimeout(() => this.#giveUp.abort(), LAST_BATCH_MS))
  }

  /** Rejects at the first line that is bad or not stored, once all before it are stored. */
  async run(chunks: AsyncIterable<Buffer>): Promise<void> {
    let lastLine = 0
    for await (const lines of splitLines(chunks)) {
      lastLine += lines.length
      await this.#sendLines(lines.filter(({ number }) => number >= this.bookmark.line))
    }
    if (this.bookmark.line > lastLine + 1) {
      throw new CommandFailed(
        'USAGE',
        `--from-line is past the end: the input has ${count(lastLine, 'line')}`,
      )
    }
  }

  async #sendLines(lines: readonly Line[]): Promise<void> {
    const messages: LineMessage[] = []
    let next = this.bookmark.line
    let refusal: unknown
    try {
      for (const line of lines) {
        const message = toMessage(line, this.#format)
        if (message && !this.bookmark.holds(message)) messages.push(message)
        next = line.number + 1
      }
    } catch (error) {
      refusal = error
    }
    await this.#send(messages)
    this.bookmark.line = next
    if (refusal) throw refusal
  }

  async #send(messages: readonly LineMessage[]): Promise<void> {
    const { failed, unconfirmed, error } = await this.#producer.trySend(messages, {
      signal: this.#giveUp.signal,
    })
    this.sent += messages.length - failed.length
    if (!error) return
    this.bookmark.stopAt(messages, failed as LineMessage[])
    this.inDoubt = (unconfirmed as LineMessage[]).map(({ line }) => line)
    throw error instanceof ProducerSendFailed ? error.cause : error
  }
}
