import { Closed } from '../base/errors.js'
import { closeTimeout, signalOf } from '../base/options.js'
import type { Closable } from '../base/resources.js'
import {
  abortable,
  type Cancellable,
  type CloseOptions,
  sharedController,
  throwIfCancelled,
} from '../base/waiting.js'
import { checkName } from '../topic/records.js'
import { Bridge, type BridgeOptions, type BridgeSource } from './bridge.js'
import { Enqueuer } from './enqueue/enqueuer.js'
import type { JobRequest } from './enqueue/request.js'
import { type Enqueued, type EnqueueResult, JobNotFound } from './errors.js'
import { RULES_VERSION } from './format/message.js'
import type { QueueChanges, QueueSettings } from './format/settings.js'
import { JOB_LIMITS } from './limits.js'
import type { JobLog } from './log/job-log.js'
import { configure } from './operate/configure.js'
import {
  countsOf,
  describeQueue,
  type Explanation,
  explain,
  type JobCounts,
  type QueueInfo,
} from './operate/explain.js'
import {
  type DeadLetter,
  describeJob,
  historyOf,
  type JobInfo,
  type ListOptions,
  listJobs,
} from './operate/inspect.js'
import type { ResultOptions, Results } from './operate/results.js'
import type { JobFilter } from './operate/selection.js'
import {
  idOf,
  type JobRef,
  type ReplayOptions,
  remove,
  replay,
  type Steered,
  type SteerOptions,
} from './operate/steer.js'
import {
  describeSchedule,
  registerSchedule,
  type ScheduleInfo,
  type ScheduleOptions,
} from './schedules/registry.js'
import type { JobEvent } from './state/details.js'
import type { JobState } from './state/state.js'
import { Chores } from './work/chores.js'
import type { ReservedJob } from './work/job.js'
import { ManualReserver, type ReserveOptions } from './work/reserve.js'
import { Worker } from './work/worker.js'
import type { WorkerOptions } from './work/worker-options.js'

export interface JobLogInfo {
  readonly name: string
  /** Its kind, and where it is, without credentials. */
  readonly broker: { readonly kind: string; readonly address: string }
  /** The broker's clock, which decides when jobs are due. */
  readonly now: number
  readonly rulesVersion: number
  readonly limits: typeof JOB_LIMITS
}

/** One job log, which holds any number of queues. */
export class Jobs {
  readonly name: string
  /** @internal */
  readonly log: JobLog
  readonly #enqueuer: Enqueuer
  readonly #chores: Chores
  readonly #results: Results
  readonly #made = new Set<Closable>()
  readonly #closed = sharedController()
  #reserver: ManualReserver | undefined

  /** @internal */
  constructor(
    log: JobLog,
    results: Results,
    { strict, snapshotEveryBytes }: { strict: boolean; snapshotEveryBytes: number },
  ) {
    this.name = log.name
    this.log = log
    this.#results = results
    this.#enqueuer = new Enqueuer(log, strict)
    this.#chores = new Chores(log, snapshotEveryBytes)
  }

  /** Resolves once the job is stored. Throws `JobRejected` if it is refused, or `EnqueueFailed`. */
  enqueue(request: JobRequest, options?: Cancellable): Promise<Enqueued> {
    return this.#call(() => this.#enqueuer.one(request, options))
  }

  /** Answers for each request, in order. One refusal does not stop the others. */
  enqueueBatch(requests: readonly JobRequest[], options?: Cancellable): Promise<EnqueueResult[]> {
    return this.#call(() => this.#enqueuer.batch(requests, options))
  }

  /** Stores all or none, across queues. `JobRejected` lists each refusal with its index. */
  enqueueAtomic(requests: readonly JobRequest[], options?: Cancellable): Promise<Enqueued[]> {
    return this.#call(() => this.#enqueuer.atomic(requests, options))
  }

  /** It runs at once. */
  worker(options: WorkerOptions): Worker {
    this.#assertOpen()
    return new Worker(this.#chores, options, this.#register)
  }

  /** Leases jobs for a caller that settles them itself. Resolves with none if none came in time. */
  async reserve(options: ReserveOptions): Promise<ReservedJob[]> {
    this.#assertOpen()
    this.#reserver ??= new ManualReserver(this.#chores)
    return this.#reserver.reserve(options, [this.#closed.signal, this.log.closing])
  }

  /** Turns a topic's messages into jobs through a consumer group, exactly one each. It runs at once. */
  bridge<Value>(topic: BridgeSource<Value>, options: BridgeOptions<Value>): Bridge<Value> {
    this.#assertOpen()
    return new Bridge(this.log, this.#enqueuer, topic, options, this.#register)
  }

  /** Waits for what the job's handler returned. Rejects with `JobFailed` or `JobNotFound`. */
  async result<Value = unknown>(job: JobRef, options: ResultOptions = {}): Promise<Value> {
    this.#assertOpen()
    return this.#results.of(idOf(job), options, [this.#closed.signal, this.log.closing]) as Promise<Value>
  }

  /** Merges the changes into the queue's settings, for all clients, and resolves with the whole. */
  configure(queue: string, changes: QueueChanges, options?: Cancellable): Promise<QueueSettings> {
    return this.#call(() => configure(this.log, queue, changes, options?.signal))
  }

  /** No more of its jobs start. Running ones finish, and enqueues go on. */
  pause(queue: string, options?: Cancellable): Promise<void> {
    return this.#setPaused(queue, true, options)
  }

  resume(queue: string, options?: Cancellable): Promise<void> {
    return this.#setPaused(queue, false, options)
  }

  /** Registers or changes a schedule. Every process may call it at every start. Workers fire the ticks. */
  schedule(name: string, options: ScheduleOptions): Promise<ScheduleInfo> {
    return this.#call(() => registerSchedule(this.log, this.#enqueuer, name, options))
  }

  /** Resolves with whether there was one. Jobs that it has made stay. */
  unschedule(name: string, options?: Cancellable): Promise<boolean> {
    return this.#call(() =>
      this.log.writer.say<'unschedule'>(
        { op: 'unschedule', name: checkName('name', name) },
        { signal: signalOf('unschedule()', options) },
      ),
    )
  }

  /** Cancels a waiting or running job, and resolves with whether there was one. Its dependants are dead-lettered. */
  cancel(job: JobRef, options?: SteerOptions): Promise<boolean>
  cancel(filter: JobFilter, options?: SteerOptions): Promise<Steered>
  cancel(target: JobRef | JobFilter, options: SteerOptions = {}): Promise<boolean | Steered> {
    return this.#call(() => remove(this.log, 'cancel', target, options))
  }

  /** Removes a dead letter for good, and resolves with whether there was one. */
  discard(job: JobRef, options?: SteerOptions): Promise<boolean>
  discard(filter: JobFilter, options?: SteerOptions): Promise<Steered>
  discard(target: JobRef | JobFilter, options: SteerOptions = {}): Promise<boolean | Steered> {
    return this.#call(() => remove(this.log, 'discard', target, options))
  }

  /** Makes a fresh job of a dead letter, in its queue. Rejects with `JobNotFound` if there is no such dead letter. */
  replay(job: JobRef, options?: ReplayOptions & { readonly dryRun?: false }): Promise<{ id: string }>
  replay(job: JobRef, options: ReplayOptions): Promise<{ id: string | undefined }>
  replay(filter: JobFilter, options?: ReplayOptions): Promise<Steered>
  replay(
    target: JobRef | JobFilter,
    options: ReplayOptions = {},
  ): Promise<{ id: string | undefined } | Steered> {
    return this.#call(() => replay(this.log, target, options))
  }

  /** Undefined for a job that is unknown or past its retention. */
  get<Payload = unknown>(job: JobRef, options?: Cancellable): Promise<JobInfo<Payload> | undefined> {
    return this.#look(
      options,
      () => describeJob(this.log, idOf(job)) as Promise<JobInfo<Payload> | undefined>,
    )
  }

  /** All that happened to the job, oldest first. Rejects with `JobNotFound`. */
  async history(job: JobRef, options?: Cancellable): Promise<JobEvent[]> {
    const id = idOf(job)
    const events = await this.#look(options, () => historyOf(this.log, id))
    if (!events) throw new JobNotFound(id)
    return events
  }

  /** Of one queue, or of all. */
  counts(queue?: string, options?: Cancellable): Promise<JobCounts> {
    return this.#look(options, ({ queues }) => {
      if (queue !== undefined) return describeQueue(queue, queues.get(checkName('queue', queue))).counts
      return countsOf([...queues.values()])
    })
  }

  /** Those that hold jobs or are configured, by name. */
  queues(options?: Cancellable): Promise<QueueInfo[]> {
    return this.#look(options, ({ queues }) =>
      [...queues.keys()].sort().map((name) => describeQueue(name, queues.get(name))),
    )
  }

  /** Why the queue's jobs are waiting. */
  explain(queue: string, options?: Cancellable): Promise<Explanation> {
    return this.#look(options, ({ queues }) =>
      explain(queue, queues.get(checkName('queue', queue)), this.log.now()),
    )
  }

  /** By name. */
  schedules(options?: Cancellable): Promise<ScheduleInfo[]> {
    return this.#look(options, ({ schedules }) =>
      [...schedules.entries]
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .map(([name, entry]) => describeSchedule(name, entry)),
    )
  }

  /** By queue, then state. Ready jobs of a type come as they would run, and finished ones oldest first. */
  async *list(options: ListOptions = {}): AsyncIterableIterator<JobInfo> {
    this.#assertOpen()
    yield* listJobs(this.log, options)
  }

  /** Oldest first in each queue. Reading does not remove them. */
  deadLetters(options: Omit<ListOptions, 'state'> = {}): AsyncIterableIterator<DeadLetter> {
    return this.list({ ...options, state: 'dead' }) as AsyncIterableIterator<DeadLetter>
  }

  async info({ signal }: Cancellable = {}): Promise<JobLogInfo> {
    this.#assertOpen()
    await this.log.ping(signal)
    const { kind, address } = this.log.topic.link.broker
    return {
      name: this.name,
      broker: { kind, address },
      now: this.log.now(),
      rulesVersion: RULES_VERSION,
      limits: JOB_LIMITS,
    }
  }

  /** Snapshots the log and trims all that is not needed. Workers do this by themselves as it grows. */
  compact(options?: Cancellable): Promise<void> {
    return this.#look(options, () => this.log.upkeep.compact())
  }

  /** Closes the workers and bridges made here. Closing the client does so too. */
  async close(options: CloseOptions = {}): Promise<void> {
    closeTimeout(options)
    await Promise.all([...this.#made].map((each) => each.close(options)))
    this.#closed.abort(new Closed('job log'))
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  readonly #register = (made: Closable): (() => void) => {
    const forget = this.log.topic.link.resources.add('handlers', made)
    this.#made.add(made)
    return () => {
      forget()
      this.#made.delete(made)
    }
  }

  #setPaused(queue: string, paused: boolean, options: Cancellable | undefined): Promise<void> {
    return this.#call(async () => {
      const signal = signalOf(paused ? 'pause()' : 'resume()', options)
      await this.log.writer.say({ op: 'pause', queue: checkName('queue', queue), paused }, { signal })
    })
  }

  #assertOpen(): void {
    if (this.log.closing.aborted) throw new Closed('client')
    if (this.#closed.signal.aborted) throw new Closed('job log')
  }

  #call<T>(write: () => Promise<T>): Promise<T> {
    return this.log.during(() => {
      this.#assertOpen()
      return write()
    })
  }

  async #look<T>(options: Cancellable | undefined, at: (state: JobState) => T | Promise<T>): Promise<T> {
    this.#assertOpen()
    throwIfCancelled(options?.signal)
    return abortable(this.log.current().then(at), options?.signal)
  }
}
