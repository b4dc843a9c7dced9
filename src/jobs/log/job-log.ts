import { Closed } from '../../base/errors.js'
import { closeTimeout } from '../../base/options.js'
import type { Runtime } from '../../base/runtime.js'
import { type CloseOptions, endsWithin, Pulse, sharedController } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
import { RetryPolicy } from '../../retry/policy.js'
import type { Link } from '../../topic/link.js'
import { TopicLog } from '../../topic/log.js'
import { MAX_COUNTER } from '../format/ids.js'
import type { JobState } from '../state/state.js'
import { Bodies } from './bodies.js'
import { Follower } from './follower.js'
import { PublishedLimits } from './published-limits.js'
import { Replica } from './replica.js'
import { SnapshotStore } from './snapshot-store.js'
import { Upkeep } from './upkeep.js'
import { Writer } from './writer.js'

const UNTIL_CLOSED = new RetryPolicy({ maxAttempts: Infinity, maxBackoffMs: 3200 })
// Each tick deals with tens of thousands of due jobs. A reader does not wait for more than these.
const MOST_TICKS = 100

export const JOB_TOPIC_PREFIX = 'millrace.jobs.'

/** One job log as this client sees it: its topics, its replica and its writers. All who use it share them. */
export class JobLog {
  readonly name: string
  readonly runtime: Runtime
  readonly topic: TopicLog
  readonly snapshots: SnapshotStore
  readonly limits: PublishedLimits
  readonly replica: Replica
  readonly follower: Follower
  readonly bodies: Bodies
  readonly upkeep = new Upkeep(this)
  /** Enqueues and operators' records. The writers are apart so that nothing urgent waits behind these. */
  readonly writer: Writer
  /** For `reserve` and its jobs. */
  readonly leaseWriter: Writer
  /** For workers, which have no caller to tell and so keep trying. */
  readonly workerWriter: Writer
  readonly choreWriter: Writer
  readonly #closing = sharedController()
  readonly #callsEnded: Pulse
  #calls = 0
  #idPrefix = ''
  #minted = MAX_COUNTER

  private constructor(name: string, topic: TopicLog, snapshots: TopicLog, limits: TopicLog) {
    this.name = name
    this.runtime = topic.runtime
    this.topic = topic
    this.#callsEnded = new Pulse(topic.runtime.clock)
    this.snapshots = new SnapshotStore(snapshots)
    this.replica = new Replica(topic, this.snapshots)
    this.limits = new PublishedLimits(limits, this.replica)
    this.follower = new Follower(topic, this.replica)
    this.bodies = new Bodies(topic, this.replica)
    const writer = (retry: RetryPolicy): Writer => new Writer(topic, this.replica, this.follower, retry)
    this.writer = writer(topic.link.retry)
    this.leaseWriter = writer(topic.link.retry)
    this.workerWriter = writer(UNTIL_CLOSED)
    this.choreWriter = writer(topic.link.retry)
    // Whoever waits on the log is about to want what arrives.
    this.replica.on('bodies', (record) => this.follower.isFollowing && this.bodies.keep(record))
  }

  static async open(link: Link, name: string, create: boolean): Promise<JobLog> {
    const open = (topic: string, trimmed: boolean): Promise<TopicLog> =>
      TopicLog.open(link, topic, { create, partitions: 1, trimmed })
    // The main topic is made last, so that whoever finds it finds them all.
    const main = create ? undefined : await open(JOB_TOPIC_PREFIX + name, true)
    const limits = await open(`millrace.limits.${name}`, false)
    const snapshots = await open(`millrace.snapshots.${name}`, true)
    const log = new JobLog(name, main ?? (await open(JOB_TOPIC_PREFIX + name, true)), snapshots, limits)
    await Promise.all([log.limits.refresh(), log.ping()])
    link.resources.add('writers', log)
    return log
  }

  /** Fires when the client starts to close its writers, which ends every wait on the log. */
  get closing(): AbortSignal {
    return this.#closing.signal
  }

  /** The broker's time, as near as is known. */
  now(): number {
    return this.replica.clock.now()
  }

  async ping(signal?: AbortSignal): Promise<void> {
    const since = this.runtime.clock.now()
    const time = await this.topic.link.call('freely', (broker) => broker.ping(signal), { signal })
    if (time !== undefined) this.replica.clock.observe(Math.floor(time), since)
  }

  mintId(): string {
    if (this.#minted === MAX_COUNTER) {
      this.#idPrefix = `${this.runtime.uniqueId()}-`
      this.#minted = 0
    }
    return this.#idPrefix + ++this.#minted
  }

  /** Makes closing wait for a call that has yet to reach its writer. */
  async during<T>(call: () => Promise<T>): Promise<T> {
    this.#calls++
    try {
      return await call()
    } finally {
      if (--this.#calls === 0) this.#callsEnded.notify()
    }
  }

  /** The state as of now. Time passes only with records, so this writes one if something has fallen due. */
  async current(): Promise<JobState> {
    await this.replica.catchUp()
    const isStale = (): boolean => {
      const now = this.now()
      return [...this.replica.state.queues.values()].some(
        (queue) => Math.min(queue.deadline, queue.expiresAt) <= now,
      )
    }
    try {
      for (let ticks = 0; ticks < MOST_TICKS && isStale(); ticks++) await this.choreWriter.say({ op: 'tick' })
    } catch (error) {
      // A user who may only read still gets the state as of the last record.
      if (!(error instanceof BrokerError)) throw error
    }
    return this.replica.state
  }

  /** Called by the client, once its workers have stopped. */
  async close(options: CloseOptions = {}): Promise<void> {
    this.#closing.abort(new Closed('client'))
    this.upkeep.close()
    const drained = async (): Promise<void> => {
      await this.#callsEnded.until(() => this.#calls === 0)
      await this.upkeep.idle
      for (const writer of [this.writer, this.workerWriter, this.choreWriter, this.leaseWriter])
        await writer.idle
    }
    await endsWithin(this.runtime.clock, closeTimeout(options), drained())
  }
}
