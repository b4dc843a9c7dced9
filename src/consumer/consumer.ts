import { isAwaitedBy } from '../base/callers.js'
import { Emitter } from '../base/emitter.js'
import { Closed, MillraceError } from '../base/errors.js'
import { closeTimeout, onlyKnown, wholeNumber } from '../base/options.js'
import type { Cancellable, CloseOptions } from '../base/waiting.js'
import { abortable } from '../base/waiting.js'
import { partitionLost } from '../brokers/refusals.js'
import type { Codec } from '../topic/codecs.js'
import type { TopicLog } from '../topic/log.js'
import type { Message } from '../topic/messages.js'
import { partitionsOf } from '../topic/positions.js'
import { type Batch, BatchLoop, type BatchOptions, MessageLoop } from './loops.js'
import {
  type ConsumerEvents,
  type ConsumerOptions,
  type ConsumerSettings,
  consumerSettings,
} from './options.js'
import { type MessageHandler, Runner, type RunOptions } from './runner.js'
import { type Controls, Session } from './session.js'
import { observeLag } from './telemetry.js'

/**
 * A member of a group. It joins when a loop or `run` starts, and commits and leaves when that ends, by a
 * `break`, a throw, its signal or `close`. Delivery is at least once.
 */
export class Consumer<Value> extends Emitter<ConsumerEvents<Value>> implements AsyncIterable<Message<Value>> {
  readonly #log: TopicLog
  readonly #codec: Codec<never, Value>
  readonly #settings: ConsumerSettings<Value>
  readonly #controls: Controls<Value> = { events: this, paused: new Set(), seeks: new Map() }
  #session: Session<Value> | undefined
  /** The function that handles this session's messages. */
  #handlerName: string | undefined
  #isClosed = false

  /** @internal */
  constructor(log: TopicLog, codec: Codec<never, Value>, options: ConsumerOptions<Value>) {
    super(log.runtime.logger)
    this.#log = log
    this.#codec = codec
    this.#settings = consumerSettings(log, options)
  }

  /** The partitions that this member owns now. */
  get assignment(): number[] {
    return (this.#session?.claims ?? [])
      .flatMap((claim) => (claim.isAnnounced ? claim.partition : []))
      .sort((a, b) => a - b)
  }

  [Symbol.asyncIterator](): AsyncIterableIterator<Message<Value>> {
    return this.messages()
  }

  /** The same as looping over the consumer, with a signal that ends the loop. */
  messages(options: Cancellable = {}): AsyncIterableIterator<Message<Value>> {
    onlyKnown('messages()', options, ['signal'])
    return new MessageLoop(this.#codec, (looper) => this.#join(looper, options.signal))
  }

  batches(options: BatchOptions = {}): AsyncIterableIterator<Batch<Value>> {
    return new BatchLoop(this.#codec, (looper) => this.#join(looper, options.signal), options)
  }

  /** Resolves when the consumer is closed or the signal fires, and rejects if a failure stops it. */
  async run(handler: MessageHandler<Value>, options: RunOptions<Value> = {}): Promise<void> {
    const runner = new Runner(this.#log, this.#codec, this.#settings, handler, options)
    await runner.run(this.#join(runner.handlerName, options.signal))
  }

  /** Stores that this message or batch, and all before it in its partition, is handled. */
  async commit(
    handled: { partition: number; offset: number } | { partition: number; nextOffset: number },
    { signal }: Cancellable = {},
  ): Promise<void> {
    if (this.#settings.autoCommit) throw new MillraceError('AUTO_COMMIT', "commit() needs commit: 'manual'")
    const partition = this.#log.checkPartition(handled?.partition)
    const next = 'nextOffset' in handled ? handled.nextOffset : wholeNumber('offset', handled.offset, 0) + 1
    wholeNumber('nextOffset', next, 0)
    if (!this.#session && !this.#isClosed) return this.#commitBetweenLoops(partition, next, signal)
    const claim = this.#session?.claimOf(partition)
    if (!claim) throw partitionLost(this.#settings.group, partition)
    await abortable(claim.commit(next), signal)
  }

  /** Stops delivering from these partitions, or from all. Membership goes on. */
  pause(partitions?: readonly number[]): void {
    for (const partition of this.#checked(partitions)) this.#controls.paused.add(partition)
  }

  resume(partitions?: readonly number[]): void {
    for (const partition of this.#checked(partitions)) this.#controls.paused.delete(partition)
    this.#session?.pulse.notify()
  }

  /** Makes this the partition's next message. The stored offset moves only with the next commit. */
  async seek({ partition, offset }: { partition: number; offset: number }): Promise<void> {
    this.#log.checkPartition(partition)
    wholeNumber('offset', offset, 0)
    if (!this.#session?.hasSynced) {
      this.#controls.seeks.set(partition, offset)
      return
    }
    const claim = this.#session.claimOf(partition)
    if (!claim?.isAccepting) throw partitionLost(this.#settings.group, partition)
    claim.seek(offset)
  }

  /** Waits for running handlers, commits and leaves. A handler that awaits it leaves its own message uncommitted. */
  async close(options: CloseOptions = {}): Promise<void> {
    const timeoutMs = closeTimeout(options)
    this.#isClosed = true
    const session = this.#session
    if (!session) return
    const stopped = session.stop(timeoutMs)
    const name = this.#handlerName
    if (name && (await isAwaitedBy(this.#log.runtime.clock, name))) session.excuseOneHandler()
    await stopped
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  /** Outside the group, an offset can move only forward, and only while the group has no members. */
  async #commitBetweenLoops(partition: number, next: number, signal: AbortSignal | undefined): Promise<void> {
    const { group } = this.#settings
    const stored = (await this.#log.groupOffsets(group, { signal }))[partition]
    if (next > (stored?.next ?? 0))
      await this.#log.resetGroup(group, new Map([[partition, next]]), { signal })
  }

  #checked(partitions: readonly number[] | undefined): number[] {
    return (
      partitions?.map((partition) => this.#log.checkPartition(partition)) ??
      partitionsOf(this.#log, undefined)
    )
  }

  #join(handlerName: string | undefined, signal: AbortSignal | undefined): Session<Value> {
    this.#log.link.assertOpen()
    if (this.#isClosed) throw new Closed('consumer')
    if (this.#session) {
      throw new MillraceError(
        'ALREADY_CONSUMING',
        'This consumer is in use. Make another for a second loop or run()',
      )
    }
    const session = new Session(this.#log, this.#settings, this.#controls, signal)
    const forget = this.#log.link.resources.add('handlers', this)
    const stopObserving = observeLag(this.#log, this.#settings.group, () => this.assignment)
    const clear = (): void => {
      forget()
      stopObserving()
      this.#session = undefined
    }
    this.#session = session
    this.#handlerName = handlerName
    session.ended.then(clear, clear)
    return session
  }
}
