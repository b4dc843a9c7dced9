import { Cron } from 'croner'
import { InvalidOption, messageOf } from '../../base/errors.js'
import { show } from '../../base/options.js'
import type { Timing } from '../format/spec.js'

/** The first tick after a time, or undefined if there is none. */
export type NextTick = (after: number) => number | undefined

/** Intervals count from `anchor`, which is any one of their ticks. */
export function ticksOf(timing: Timing, anchor: number): NextTick {
  if ('everyMs' in timing) {
    return (after) => anchor + (Math.floor((after - anchor) / timing.everyMs) + 1) * timing.everyMs
  }
  const cron = parse(timing)
  return (after) => cron.nextRun(new Date(after))?.getTime()
}

function parse({ cron, timeZone }: Extract<Timing, { cron: string }>): Cron {
  try {
    new Intl.DateTimeFormat('en', { timeZone })
  } catch (cause) {
    throw new InvalidOption('timeZone', `must be a name such as 'Europe/Warsaw', not ${show(timeZone)}`, {
      cause,
    })
  }
  try {
    // By default a list of times, as in '30 2,14 * * *', would lose or double a run when the clocks change.
    return new Cron(cron, { timezone: timeZone, fixedTimeRule: 'no-wildcard' })
  } catch (cause) {
    throw new InvalidOption('cron', `${show(cron)} is no cron expression: ${messageOf(cause)}`, { cause })
  }
}

/** The last `most` ticks from `pending` up to `now`, oldest first. It never walks through all that were missed. */
export function dueTicks(next: NextTick, pending: number, now: number, most: number): number[] {
  for (let spanMs = 1000; ; spanMs *= 2) {
    const isWhole = now - spanMs < pending
    const ticks: number[] = []
    let tick = isWhole ? pending : next(now - spanMs)
    for (; tick !== undefined && tick <= now; tick = next(tick)) ticks.push(tick)
    if (isWhole || ticks.length >= most) return ticks.slice(-most)
  }
}
