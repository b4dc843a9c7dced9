import { messageOf } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { ignore } from '../../base/waiting.js'
import type { JobLog } from '../log/job-log.js'
import type { Draft } from '../log/packing.js'
import type { ScheduleEntry } from '../state/schedules.js'
import { dueTicks, ticksOf } from './ticks.js'

const AFTER_FAILURE_MS = 1000

/** Writes the ticks that are due. Every worker does, and the state machine lets one of each through. */
export class Scheduler {
  readonly #log: JobLog
  #armedFor: number | undefined
  #cancelTimer = ignore
  #isWatching = false
  #isFiring = false

  constructor(log: JobLog) {
    this.#log = log
  }

  /** Sets a timer for the next tick. Called after every change of the state. */
  watch(leastDelayMs = 0): void {
    const { nextAt } = this.#log.replica.state.schedules
    this.#isWatching = true
    if (this.#isFiring || nextAt === this.#armedFor) return
    this.#cancelTimer()
    this.#armedFor = nextAt
    if (nextAt === Infinity) return
    const delayMs = Math.max(nextAt - this.#log.now(), leastDelayMs)
    this.#cancelTimer = this.#log.runtime.clock.setTimer(delayMs, () => void this.#wake(), {
      background: true,
    })
  }

  stop(): void {
    this.#cancelTimer()
    this.#armedFor = undefined
    this.#isWatching = false
  }

  async fireDue(): Promise<void> {
    const { schedules } = this.#log.replica.state
    const now = this.#log.now()
    if (schedules.nextAt > now) return
    const due = [...schedules.entries].filter(([, { nextAt }]) => nextAt !== null && nextAt <= now)
    await Promise.all(
      due.map(async ([name, entry]) => this.#log.choreWriter.write([this.#draft(name, entry, now)])),
    )
  }

  async #wake(): Promise<void> {
    let pauseMs = 0
    this.#isFiring = true
    try {
      await this.fireDue()
    } catch (error) {
      pauseMs = AFTER_FAILURE_MS
      const message = `A schedule of ${show(this.#log.name)} could not fire and will be tried again: ${messageOf(error)}`
      if (this.#isWatching) this.#log.runtime.logger.warn(message, { error })
    }
    this.#isFiring = false
    this.#armedFor = undefined
    // A tick that came too early by the broker's clock is still pending, and is set again here.
    if (this.#isWatching) this.watch(pauseMs)
  }

  #draft(name: string, { spec, revision, nextAt }: ScheduleEntry, now: number): Draft<'fire'> {
    const next = ticksOf(spec.timing, nextAt as number)
    const ticks = dueTicks(next, nextAt as number, now, spec.catchUp)
    const runs = ticks.map((tick) => ({
      id: this.#log.mintId(),
      count: 1,
      spec: { ...spec.job, schedule: { name, tick } },
    }))
    const body = Buffer.from(spec.body, 'base64')
    return {
      op: { op: 'fire', name, revision, runs, nextAt: next(ticks.at(-1) as number) ?? null },
      bodies: ticks.map(() => body),
      bodyBytes: ticks.length * body.length,
    }
  }
}
