import { isDeepStrictEqual } from 'node:util'
import type { Op, Run } from '../format/ops.js'
import type { ScheduleSpec } from '../format/spec.js'

export const MAX_SCHEDULES = 10_000

export interface ScheduleEntry {
  readonly spec: ScheduleSpec
  /** The offset of the message that changed or fired it last. */
  readonly revision: number
  /** Null once its last tick has fired. */
  readonly nextAt: number | null
  readonly lastTick: number | null
}

/** Which tick each schedule is at. Writers work out the times; this only lets each tick through once. */
export class Schedules {
  readonly entries = new Map<string, ScheduleEntry>()
  #nextAt: number | undefined

  /** The earliest tick that has not fired. */
  get nextAt(): number {
    this.#nextAt ??= Math.min(...Array.from(this.entries.values(), ({ nextAt }) => nextAt ?? Infinity))
    return this.#nextAt
  }

  /** Registering the same timing again keeps the pending tick, so restarts neither lose nor delay it. */
  register({ name, spec, nextAt }: Op<'schedule'>, offset: number): boolean {
    const old = this.entries.get(name)
    if (!old && this.entries.size >= MAX_SCHEDULES) return false
    if (isDeepStrictEqual(old?.spec, spec)) return true
    const pending = old && isDeepStrictEqual(old.spec.timing, spec.timing) ? old.nextAt : nextAt
    this.set(name, { spec, revision: offset, nextAt: pending, lastTick: old?.lastTick ?? null })
    return true
  }

  remove(name: string): boolean {
    this.#nextAt = undefined
    return this.entries.delete(name)
  }

  /** Moves the schedule on, and returns the test for which runs to store. Undefined if it is early or stale. */
  fire(op: Op<'fire'>, offset: number, now: number): ((run: Run) => boolean) | undefined {
    const entry = this.entries.get(op.name)
    const tick = Math.max(...op.runs.map(tickOf))
    if (entry?.revision !== op.revision || tick > now) return undefined
    const fired = entry.lastTick ?? -Infinity
    this.set(op.name, { ...entry, revision: offset, nextAt: op.nextAt, lastTick: Math.max(tick, fired) })
    return (run) => tickOf(run) > fired
  }

  set(name: string, entry: ScheduleEntry): void {
    this.#nextAt = undefined
    this.entries.set(name, entry)
  }
}

function tickOf(run: Run): number {
  return run.spec.schedule?.tick ?? 0
}
