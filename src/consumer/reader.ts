import { Cancelled } from '../base/errors.js'
import { callable, oneOf, onlyKnown } from '../base/options.js'
import { Breather, type Cancellable, ignore, onAbort, Pulse } from '../base/waiting.js'
import type { Codec } from '../topic/codecs.js'
import { Cursor, OffsetOutOfRange, type OutOfRangePolicy } from '../topic/cursor.js'
import type { TopicLog } from '../topic/log.js'
import {
  decodeOne,
  isUndecodable,
  type Message,
  MessageFailed,
  type UndecodableMessage,
} from '../topic/messages.js'
import { checkPosition, offsetAt, type Position, partitionsOf } from '../topic/positions.js'
import { DEFAULT_READ_AHEAD_BYTES, ReadAhead } from './read-ahead.js'

export interface ReadOptions extends Cancellable {
  /** @default 'earliest' */
  readonly from?: Position | undefined
  /** All of them by default. */
  readonly partition?: number | undefined
  /** Whether to wait for new messages, or end with those stored when reading began. @default false */
  readonly follow?: boolean | undefined
  /** @default 'earliest' */
  readonly onOutOfRange?: OutOfRangePolicy | undefined
  /** Takes each message that cannot be decoded. Without it, such a message ends the loop with an error. */
  readonly onInvalid?: ((message: UndecodableMessage) => void) | undefined
}

const ALL_PARTITIONS_BYTES = 32 * 2 ** 20

/**
 * Reads a topic with no group and stores nothing. The signal, or closing the client, ends a loop that
 * follows and fails one that does not.
 */
export class TopicReader<Value> implements AsyncIterableIterator<Message<Value>> {
  readonly #log: TopicLog
  readonly #codec: Codec<never, Value>
  readonly #options: ReadOptions
  readonly #partitions: number[]
  readonly #pulse: Pulse
  readonly #breather: Breather
  readonly #feeds: ReadAhead[] = []
  // Thrown once the messages read before it have been delivered.
  readonly #feedFailures = new Map<number, unknown>()
  #opening: Promise<void> | undefined
  #cleanUp: (() => void)[] = []
  #failure: { error: unknown } | undefined
  #hasEnded = false
  #turn = 0

  constructor(log: TopicLog, codec: Codec<never, Value>, options: ReadOptions) {
    onlyKnown('read()', options, ['from', 'partition', 'follow', 'onOutOfRange', 'onInvalid', 'signal'])
    oneOf('onOutOfRange', options.onOutOfRange ?? 'earliest', ['earliest', 'latest', 'fail'])
    oneOf('follow', options.follow ?? false, [true, false])
    callable('onInvalid', options.onInvalid ?? ignore)
    this.#log = log
    this.#codec = codec
    this.#options = options
    this.#partitions = partitionsOf(
      log,
      checkPosition(log, 'from', options.from ?? 'earliest', options.partition),
    )
    this.#pulse = new Pulse(log.runtime.clock)
    this.#breather = new Breather(log.runtime.clock)
  }

  [Symbol.asyncIterator](): this {
    return this
  }

  async next(): Promise<IteratorResult<Message<Value>, undefined>> {
    try {
      this.#opening ??= this.#open()
      if (this.#feeds.length === 0) await this.#opening
      for (let idle = 0; !this.#hasEnded; ) {
        const index = this.#turn++ % this.#feeds.length
        const record = this.#feeds[index]?.take()
        if (record) {
          idle = 0
          const pause = this.#breather.pause()
          if (pause) await pause
          const decoding = decodeOne(this.#codec, this.#partitions[index] as number, record)
          const message = decoding instanceof Promise ? await decoding : decoding
          if (!isUndecodable(message)) return { value: message, done: false }
          if (!this.#options.onInvalid) throw new MessageFailed(this.#log.name, message)
          this.#options.onInvalid(message)
        } else if (this.#feedFailures.has(index)) {
          throw this.#feedFailures.get(index)
        } else if (++idle >= this.#feeds.length) {
          if (this.#failure) throw this.#failure.error
          if (this.#feeds.every((feed) => feed.isFinished)) break
          idle = 0
          await this.#pulse.wait()
        }
      }
    } catch (error) {
      if (!this.#hasEnded) {
        this.#end()
        throw error
      }
    }
    return this.return()
  }

  async return(): Promise<IteratorReturnResult<undefined>> {
    this.#end()
    return { value: undefined, done: true }
  }

  async #open(): Promise<void> {
    const log = this.#log
    const { from = 'earliest', follow = false, onOutOfRange = 'earliest', signal } = this.#options
    log.link.assertOpen()
    // A read that should have reached the end must not look complete when it was cut short.
    const interrupt = (error: unknown): void => (follow ? this.#end() : this.#fail(error))
    this.#cleanUp = [
      onAbort(signal, (fired) => interrupt(new Cancelled(fired))),
      onAbort(log.link.closed, ({ reason }) => interrupt(reason)),
    ]
    const starts = await Promise.all(
      this.#partitions.map((partition) => offsetAt(log, partition, from, { signal })),
    )
    const { ends } = await log.describe({ signal })
    if (this.#hasEnded || this.#failure) return
    for (const [index, partition] of this.#partitions.entries()) {
      const [requested, end] = [starts[index] as number, ends[partition] as number]
      const cursor = new Cursor(log, partition, requested, { onOutOfRange })
      if (requested > end && onOutOfRange === 'fail') {
        const start = await log.start(partition, { signal })
        throw new OffsetOutOfRange(log.name, { partition, requested, start, end })
      }
      const feed = new ReadAhead(log.runtime, cursor, {
        maxBytes: Math.min(DEFAULT_READ_AHEAD_BYTES, ALL_PARTITIONS_BYTES / this.#partitions.length),
        until: follow ? undefined : end,
        onChange: () => this.#pulse.notify(),
        onFailure: (error) => {
          this.#feedFailures.set(index, error)
          this.#pulse.notify()
        },
      })
      this.#feeds.push(feed)
    }
  }

  #fail(error: unknown): void {
    this.#failure ??= { error }
    for (const feed of this.#feeds) feed.stop()
    this.#pulse.notify()
  }

  #end(): void {
    this.#hasEnded = true
    for (const stop of this.#cleanUp.splice(0)) stop()
    for (const feed of this.#feeds) feed.stop()
    this.#pulse.notify()
  }
}
