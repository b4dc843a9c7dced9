import { InvalidArgumentError } from 'commander'
import { UNITS_MS } from '../base/durations.js'
import type { Position } from '../index.js'

const BYTE_UNITS = { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 }
const ZONED_TIME = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/

export function parseCount(text: string): number {
  if (/^\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text)
  throw new InvalidArgumentError('Give a whole number.')
}

export function parsePositive(text: string): number {
  if (parseCount(text) > 0) return Number(text)
  throw new InvalidArgumentError('Give a number from 1 up.')
}

export function parseDuration(text: string): number {
  const ms = text === '0' ? 0 : amountIn(text, UNITS_MS)
  if (ms !== undefined) return ms
  throw new InvalidArgumentError('Give a duration with its unit, such as 500ms, 30s, 15m, 2h or 7d.')
}

export function parseSize(text: string): number {
  const bytes = amountIn(text.toLowerCase().replace(/\d$/, '$&b'), BYTE_UNITS)
  if (bytes !== undefined) return bytes
  throw new InvalidArgumentError('Give a size such as 4096, 64KiB, 500MB or 2GiB.')
}

export function parseTime(text: string): number {
  const at = instantOf(text)
  if (at !== undefined) return at
  throw new InvalidArgumentError('Give a time with its zone, such as 2030-01-31T09:00Z.')
}

export const POSITIONS = 'earliest, latest, an offset, a time (2030-01-31T09:00Z) or an age (15m)'

export function parsePosition(text: string): Position {
  if (text === 'earliest' || text === 'latest') return text
  if (/^\d+$/.test(text)) return { offset: parseCount(text) }
  const ageMs = amountIn(text, UNITS_MS)
  const timestamp = ageMs === undefined ? instantOf(text) : Math.max(0, Date.now() - ageMs)
  if (timestamp !== undefined) return { timestamp }
  throw new InvalidArgumentError(`Give ${POSITIONS}.`)
}

export function parseNames(text: string): string[] {
  return text.split(',').map((name) => name.trim())
}

/** For an option that may be repeated, each time as name=value. */
export function collectPair(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const at = text.indexOf('=')
  if (at < 1) throw new InvalidArgumentError('Give it as name=value.')
  return { ...earlier, [text.slice(0, at)]: text.slice(at + 1) }
}

function amountIn(text: string, units: Readonly<Record<string, number>>): number | undefined {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)([a-z]+)$/.exec(text) ?? []
  return Object.hasOwn(units, unit) ? Math.round(Number(amount) * (units[unit] as number)) : undefined
}

function instantOf(text: string): number | undefined {
  const day = ZONED_TIME.exec(text)?.[1]
  const at = Date.parse(text)
  // Date rolls 30 February over into March.
  return day && !Number.isNaN(at) && new Date(day).toISOString().startsWith(day) ? at : undefined
}
