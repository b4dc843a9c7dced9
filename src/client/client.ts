import { Emitter } from '../base/emitter.js'
import { callable, closeTimeout, onlyKnown, wholeNumber } from '../base/options.js'
import type { Cancellable, CloseOptions } from '../base/waiting.js'
import { LIMITS } from '../brokers/limits.js'
import type { Jobs } from '../jobs/jobs.js'
import { JOB_TOPIC_PREFIX } from '../jobs/log/job-log.js'
import { JobLogs, type JobsOptions } from '../jobs/open.js'
import { ProducerSendFailed } from '../producer/outcomes.js'
import { type Codec, json } from '../topic/codecs.js'
import type { ConnectionEvents, Link } from '../topic/link.js'
import { TopicLog } from '../topic/log.js'
import { checkName } from '../topic/records.js'
import { type IggySdkClient, lendSdk, type RawOptions, sendRaw } from './escape-hatches.js'
import { type Health, type HealthOptions, healthOf } from './health.js'
import { Topic } from './topic.js'

export interface TopicOptions<Input, Output = Input> extends Cancellable {
  /** 1 for a new topic by default. A number that differs from an existing topic's is an error. */
  readonly partitions?: number | undefined
  /** @default json() */
  readonly codec?: Codec<Input, Output> | undefined
  /** Older messages are removed. Fixed when the topic is made; unlimited by default. */
  readonly retentionMs?: number | undefined
  /** The oldest messages are removed past this size. Fixed when the topic is made; unlimited by default. */
  readonly retentionBytes?: number | undefined
  /** Whether a missing topic is made. @default true */
  readonly create?: boolean | undefined
}

/** A connection to one broker. It closes whatever was made through it. */
export class Client extends Emitter<ConnectionEvents> {
  readonly #link: Link
  readonly #jobLogs: JobLogs
  #closing: Promise<void> | undefined

  /** @internal */
  constructor(link: Link) {
    super(link.runtime.logger)
    this.#link = link
    this.#jobLogs = new JobLogs(link)
    link.relayEvents(this)
  }

  async topic<Input = unknown, Output = Input>(
    name: string,
    options: TopicOptions<Input, Output> = {},
  ): Promise<Topic<Input, Output>> {
    onlyKnown('topic()', options, [
      'partitions',
      'codec',
      'retentionMs',
      'retentionBytes',
      'create',
      'signal',
    ])
    const { codec = json() as Codec<Input, Output>, ...settings } = options
    callable('codec.encode', codec?.encode)
    callable('codec.decode', codec.decode)
    wholeNumber('partitions', settings.partitions ?? 1, 1, LIMITS.partitions)
    wholeNumber('retentionMs', settings.retentionMs ?? 1, 1)
    wholeNumber('retentionBytes', settings.retentionBytes ?? 1, 1)
    return new Topic(await TopicLog.open(this.#link, name, settings), codec)
  }

  /** Opens a job log. Each name is another, independent one. */
  jobs(options?: JobsOptions): Promise<Jobs>
  jobs(name: string | undefined, options?: JobsOptions): Promise<Jobs>
  jobs(first?: string | JobsOptions, options: JobsOptions = {}): Promise<Jobs> {
    if (typeof first === 'object') return this.#jobLogs.open('default', first)
    return this.#jobLogs.open(first ?? 'default', options)
  }

  /** The names of all job logs, sorted. */
  async jobLogs(options?: Cancellable): Promise<string[]> {
    const topics = (await this.topics(options)).filter((name) => name.startsWith(JOB_TOPIC_PREFIX))
    return topics.map((name) => name.slice(JOB_TOPIC_PREFIX.length))
  }

  /** The names of all topics, sorted. */
  async topics({ signal }: Cancellable = {}): Promise<string[]> {
    return (await this.#link.call('freely', (broker) => broker.listTopics(signal), { signal })).sort()
  }

  /** Deletes a topic with its messages and groups. A retry can fail as not found although the first try worked. */
  async deleteTopic(name: string, { signal }: Cancellable = {}): Promise<void> {
    checkName('topic name', name)
    await this.#link.call('freely', (broker) => broker.deleteTopic(name, signal), { signal })
  }

  /** Makes one round trip to the broker. A failure is an answer, not a rejection. */
  health(options: HealthOptions = {}): Promise<Health> {
    return healthOf(this.#link, options)
  }

  /** Iggy only: sends a command that Millrace does not model, and resolves with the body of the answer. */
  raw(code: number, body: Uint8Array, options: RawOptions = {}): Promise<Uint8Array> {
    return sendRaw(this.#link, code, body, options)
  }

  /** Iggy only: lends the official SDK's client, logged in. Name its type to use all of it. */
  withSdk<T, Sdk = IggySdkClient>(use: (iggy: Sdk) => T | Promise<T>, options: Cancellable = {}): Promise<T> {
    return lendSdk(this.#link, use, options)
  }

  /**
   * Stops consumers and workers, flushes producers, then disconnects. If a background producer is left with
   * messages, it still disconnects, and then rejects with `ProducerSendFailed`.
   */
  async close(options: CloseOptions = {}): Promise<void> {
    const timeoutMs = closeTimeout(options)
    // Only the first caller hears of undelivered messages, so that they are handed back once.
    if (this.#closing) return this.#closing.catch(() => {})
    this.#closing = this.#close(timeoutMs)
    return this.#closing
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  async #close(timeoutMs: number): Promise<void> {
    const errors = await this.#link.resources.closeAll(timeoutMs)
    await this.#link.close()
    const sendFailures = errors.filter((error) => error instanceof ProducerSendFailed)
    if (sendFailures.length > 1) {
      throw new ProducerSendFailed({
        committed: [],
        failed: sendFailures.flatMap(({ failed }) => failed),
        unconfirmed: sendFailures.flatMap(({ unconfirmed }) => unconfirmed),
        omitted: sendFailures.reduce((sum, { omitted }) => sum + omitted, 0),
        cause: sendFailures[0]?.cause,
      })
    }
    if (errors.length > 0) throw sendFailures[0] ?? errors[0]
  }
}
