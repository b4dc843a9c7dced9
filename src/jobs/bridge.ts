import { Emitter } from '../base/emitter.js'
import { Closed, MillraceError, messageOf } from '../base/errors.js'
import { callable, oneOf, onlyKnown, show } from '../base/options.js'
import { type CloseOptions, ignore, sharedController, sleep, withAnySignal } from '../base/waiting.js'
import type { Consumer } from '../consumer/consumer.js'
import type { Batch } from '../consumer/loops.js'
import type { ConsumerOptions } from '../consumer/options.js'
import { persist } from '../retry/with-retry.js'
import { isUndecodable, type Message, type UndecodableMessage } from '../topic/messages.js'
import type { Position } from '../topic/positions.js'
import type { Enqueuer } from './enqueue/enqueuer.js'
import type { JobRequest } from './enqueue/request.js'
import { JobRejected } from './errors.js'
import type { JobLog } from './log/job-log.js'
import { withTrace } from './telemetry.js'

/** While the queue is full, how often the bridge looks again even if the log is still. */
const FULL_RECHECK_MS = 5000
const FULL_PAUSE_MS = 10

/** A `Topic` is one. */
export interface BridgeSource<Value> {
  readonly name: string
  consumer(options: ConsumerOptions<Value>): Consumer<Value>
}

export interface BridgeOptions<Value> {
  readonly group: string
  /** Undefined makes no job. It may be called again for a message after a crash. */
  readonly map: (message: Message<Value>) => JobRequest | undefined | Promise<JobRequest | undefined>
  /** Where a new group starts. @default 'earliest' */
  readonly from?: Position | undefined
  /** For a message that cannot be decoded, that `map` throws on or whose job is refused. @default 'stop' */
  readonly onFailure?: 'stop' | 'skip' | undefined
  /** How soon a killed bridge's partitions are taken over. @default 10000 */
  readonly sessionTimeoutMs?: number | undefined
}

export interface BridgeEvents {
  skipped: [message: { partition: number; offset: number; error: unknown }]
  /** The bridge has stopped. Started again, it goes on from the message at fault. */
  error: [error: unknown]
}

interface Mapped {
  readonly request: JobRequest
  readonly source: readonly [timestamp: number, offset: number]
}

/**
 * Makes one job of each message. The job log remembers how far each partition has come, in the record that stores
 * the jobs, so a message that the group delivers again makes no second job.
 */
export class Bridge<Value = unknown> extends Emitter<BridgeEvents> {
  /** Resolves when the bridge is closed, and rejects if a failure stops it. */
  readonly ended: Promise<void>
  readonly #log: JobLog
  readonly #enqueuer: Enqueuer
  readonly #topic: string
  readonly #options: BridgeOptions<Value>
  readonly #consumer: Consumer<Value>
  readonly #closing = sharedController()

  /** @internal */
  constructor(
    log: JobLog,
    enqueuer: Enqueuer,
    topic: BridgeSource<Value>,
    options: BridgeOptions<Value>,
    register: (bridge: Bridge<Value>) => () => void,
  ) {
    super(log.runtime.logger)
    onlyKnown('bridge()', options, ['group', 'map', 'from', 'onFailure', 'sessionTimeoutMs'])
    const { map, onFailure = 'stop', ...membership } = options
    callable('map', map)
    callable("the topic's consumer()", topic?.consumer)
    oneOf('onFailure', onFailure, ['stop', 'skip'])
    this.#log = log
    this.#enqueuer = enqueuer
    this.#topic = topic.name
    this.#options = options
    this.#consumer = topic.consumer(membership)
    this.ended = this.#run().finally(register(this))
    this.ended.catch((error: unknown) => {
      if (this.emit('error', error)) return
      log.runtime.logger.error(`The bridge from ${show(topic.name)} has stopped: ${messageOf(error)}`, {
        error,
      })
    })
  }

  async close(options?: CloseOptions): Promise<void> {
    const closed = this.#consumer.close(options)
    this.#closing.abort(new Closed('bridge'))
    await closed
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #run(): Promise<void> {
    for await (const batch of this.#consumer.batches()) {
      try {
        await withAnySignal([batch.signal, this.#closing.signal], (signal) => this.#cross(batch, signal))
      } catch (error) {
        // Leaving the loop keeps the batch uncommitted. A lost partition's cannot be committed anyway.
        if (this.#closing.signal.aborted) return
        if (!batch.signal.aborted) throw error
      }
    }
  }

  async #cross({ partition, messages, invalid }: Batch<Value>, signal: AbortSignal): Promise<void> {
    const inOrder: (Message<Value> | UndecodableMessage)[] = [...messages, ...invalid].sort(
      (a, b) => a.offset - b.offset,
    )
    const mapped: Mapped[] = []
    for (const message of inOrder) {
      try {
        if (isUndecodable(message)) throw message.error
        const request = await this.#options.map(message)
        if (request !== undefined) {
          const source = [message.timestamp, message.offset] as const
          mapped.push({ request: withTrace(request, message.headers), source })
        }
      } catch (error) {
        await this.#store(partition, mapped.splice(0), signal)
        this.#failed(partition, message.offset, error)
      }
    }
    await this.#store(partition, mapped, signal)
  }

  async #store(partition: number, jobs: Mapped[], signal: AbortSignal): Promise<void> {
    const source = JSON.stringify([this.#topic, this.#options.group, partition])
    for (let count = jobs.length; jobs.length > 0; ) {
      const next = jobs.slice(0, count)
      const results = await persist(this.#log.runtime, () => this.#enqueuer.bridged(source, next, signal), {
        signal,
      })
      const refusal = results.find((result) => !result.ok)?.rejection
      jobs.splice(0, refusal ? results.length - 1 : results.length)
      const { request, source: [, offset] = [0, 0] } = jobs[0] ?? {}
      // Refused jobs are written too, so no more are offered than there is room for.
      if (refusal?.kind === 'QueueFull') count = await this.#awaitRoom((request as JobRequest).queue, signal)
      else if (refusal) {
        this.#failed(partition, offset, new JobRejected([{ index: 0, rejection: refusal }]))
        jobs.shift()
      } else count *= 2
    }
  }

  async #awaitRoom(name: string, signal: AbortSignal): Promise<number> {
    const { replica, follower, runtime } = this.#log
    const stop = follower.follow(ignore)
    try {
      await sleep(runtime.clock, FULL_PAUSE_MS, { signal, pacing: true })
      for (;;) {
        const queue = replica.state.queues.get(name)
        const room = (queue?.settings.maxDepth ?? Infinity) - (queue?.depth ?? 0)
        if (room > 0 || !follower.isFollowing) return Math.max(room, 1)
        await replica.changed.wait({ signal, timeoutMs: FULL_RECHECK_MS })
      }
    } finally {
      stop()
    }
  }

  #failed(partition: number, offset: number, error: unknown): void {
    const where = `offset ${offset} of partition ${partition} of ${show(this.#topic)}`
    if (this.#options.onFailure !== 'skip') {
      throw new MillraceError('BRIDGE_FAILED', `No job could be made of ${where}: ${messageOf(error)}`, {
        cause: error,
      })
    }
    if (!this.emit('skipped', { partition, offset, error })) {
      this.#log.runtime.logger.warn(`The bridge skipped ${where}: ${messageOf(error)}`, { error })
    }
  }
}
