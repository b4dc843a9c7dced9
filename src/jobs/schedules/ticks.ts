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
  return (after) => {
    // In the hour that the clocks repeat, the parser answers with the first pass, which may lie behind us.
    for (let from = after; ; from += 60_000) {
      const tick = cron.nextRun(new Date(from))?.getTime()
      if (tick === undefined || tick > after) return tick
    }
  }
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
    return new Cron(cron, { timezone: timeZone })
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
