import { TimedOut } from '../../base/errors.js'
import { duration, onlyKnown } from '../../base/options.js'
import { abortable, type Cancellable, deferred, ignore, onAbort } from '../../base/waiting.js'
import { persist } from '../../retry/with-retry.js'
import { JobFailed, JobNotFound } from '../errors.js'
import type { JobLog } from '../log/job-log.js'
import { decodeError, resultOf } from '../outcomes.js'
import type { DeadCause, Pointer } from '../state/details.js'
import { isFinished } from '../state/job-table.js'
import { NONE } from '../state/rows.js'
import type { JobState } from '../state/state.js'
import { deadCauseOf, slotOf } from './inspect.js'
import { statusOf } from './selection.js'

export interface ResultOptions extends Cancellable {
  /** Rejects with `TimedOut` after this long. The job goes on. Unlimited by default. */
  readonly timeoutMs?: number | undefined
}

interface Ending {
  readonly isCompleted: boolean
  readonly cause: DeadCause | undefined
  readonly outcome: Pointer | undefined
}

type Waiter = (ending: Ending | undefined) => void

/** Waits for jobs to finish. It hears of each as it happens, since a queue may keep no completed jobs. */
export class Results {
  readonly #log: JobLog
  readonly #waiters = new Map<string, Set<Waiter>>()

  constructor(log: JobLog) {
    this.#log = log
    log.replica.on('loaded', () => {
      if (this.#waiters.size === 0) return
      this.#listen(log.replica.state)
      // The load may have begun before a job was stored, so only a fresh look can call it unknown.
      const ids = [...this.#waiters.keys()]
      const lookAtAll = async (): Promise<void> => {
        await log.replica.catchUp()
        for (const id of ids) this.#look(id)
      }
      persist(log.runtime, lookAtAll, { signal: log.closing }).catch(ignore)
    })
  }

  async of(id: string, options: ResultOptions, closed: readonly AbortSignal[]): Promise<unknown> {
    onlyKnown('result()', options, ['timeoutMs', 'signal'])
    const timeoutMs = duration('timeoutMs', options.timeoutMs ?? Infinity)
    const { promise, resolve, reject } = deferred<Ending | undefined>()
    const timeOut = (): void => reject(new TimedOut(`Job ${id}`, timeoutMs))
    const stops = [
      ...closed.map((signal) => onAbort(signal, ({ reason }) => reject(reason))),
      timeoutMs === Infinity ? ignore : this.#log.runtime.clock.setTimer(timeoutMs, timeOut),
      this.#log.follower.follow(reject),
      this.#addWaiter(id, resolve),
    ]
    // The first look outlives an outage, as the wait after it does.
    const look = async (): Promise<void> => {
      if (this.#waiters.has(id)) await this.#log.current()
      this.#look(id)
    }
    persist(this.#log.runtime, look, { signal: this.#log.closing }).catch(reject)
    const ending = await abortable(promise, options.signal).finally(() => {
      for (const stop of stops) stop()
    })
    if (!ending) throw new JobNotFound(id)
    const { isCompleted, cause, outcome } = ending
    const { bodies } = this.#log
    const body =
      outcome && ((await bodies.at(outcome.offset, outcome.index, id)) ?? (await bodies.of(id, 'outcome')))
    if (outcome && !body) throw new JobNotFound(id)
    if (isCompleted) return resultOf(id, body)
    throw new JobFailed(id, cause, decodeError(body))
  }

  #addWaiter(id: string, waiter: Waiter): () => void {
    const { replica } = this.#log
    const waiters = this.#waiters.get(id) ?? new Set()
    this.#waiters.set(id, waiters.add(waiter))
    if (replica.isLoaded) this.#listen(replica.state)
    return () => {
      waiters.delete(waiter)
      if (waiters.size === 0) this.#waiters.delete(id)
      if (this.#waiters.size === 0 && replica.isLoaded) replica.state.onFinished = undefined
    }
  }

  #listen(state: JobState): void {
    state.onFinished ??= (slot) => this.#tell(state.jobs.id(slot), state, slot)
  }

  #look(id: string): void {
    if (!this.#waiters.has(id)) return
    const { state } = this.#log.replica
    const slot = slotOf(state, id)
    this.#listen(state)
    if (slot === NONE || isFinished(state.jobs.place(slot))) this.#tell(id, state, slot)
  }

  #tell(id: string, state: JobState, slot: number): void {
    for (const waiter of this.#waiters.get(id) ?? [])
      waiter(slot === NONE ? undefined : endingOf(state, slot))
  }
}

function endingOf(state: JobState, slot: number): Ending {
  const isCompleted = statusOf(state.jobs, slot) === 'completed'
  return { isCompleted, cause: deadCauseOf(state, slot), outcome: state.jobs.attachment(slot)?.outcome }
}
