const LOCALE = 'en'
const whole = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0 })
const short = new Intl.NumberFormat(LOCALE, { notation: 'compact', maximumFractionDigits: 1 })
const clock = new Intl.DateTimeFormat(LOCALE, { timeStyle: 'medium', hourCycle: 'h23' })
const calendar = new Intl.DateTimeFormat(LOCALE, { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' })

type Units = readonly (readonly [unit: string, size: number])[]
const TIME_UNITS: Units = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
  ['ms', 1],
]
const SIZE_UNITS: Units = [
  ['GiB', 2 ** 30],
  ['MiB', 2 ** 20],
  ['KiB', 2 ** 10],
  ['B', 1],
]

function inUnits(amount: number, units: Units): string {
  const [unit, size] = units.find(([, size]) => amount >= size || size === 1) as Units[number]
  const scaled = amount / size
  return `${scaled < 10 ? short.format(scaled) : whole.format(scaled)} ${unit}`
}

export const count = whole.format
export const compact = short.format
export const timeOfDay = clock.format
export const dateAndTime = calendar.format

export function duration(ms: number): string {
  return inUnits(Math.round(ms), TIME_UNITS)
}

export function size(bytes: number): string {
  return inUnits(bytes, SIZE_UNITS)
}

export function perSecond(rate: number | undefined): string {
  return rate === undefined ? '–' : `${compact(rate)}/s`
}

export function relative(at: number, now: number): string {
  const seconds = Math.trunc((at - now) / 1000)
  if (seconds === 0) return 'just now'
  return seconds < 0 ? `${duration(-1000 * seconds)} ago` : `in ${duration(1000 * seconds)}`
}

export function counted(amount: number, noun: string): string {
  return `${count(amount)} ${noun}${amount === 1 ? '' : 's'}`
}
