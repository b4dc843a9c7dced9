import { inspect } from 'node:util'
import { InvalidOption } from './errors.js'
import type { Cancellable, CloseOptions } from './waiting.js'

/** A value as it should appear in a message: short, quoted, and with control characters escaped. */
export function show(value: unknown): string {
  return inspect(value, { depth: 1, maxStringLength: 80, maxArrayLength: 8, breakLength: Infinity })
}

export function wholeNumber(
  option: string,
  value: unknown,
  min: number,
  max = Number.MAX_SAFE_INTEGER,
): number {
  if (Number.isInteger(value) && (value as number) >= min && (value as number) <= max) return value as number
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`
  throw new InvalidOption(option, `must be a whole number ${range}, not ${show(value)}`)
}

export function duration(option: string, value: unknown, minMs = 0): number {
  if (typeof value === 'number' && value >= minMs) return value
  throw new InvalidOption(option, `must be a number of milliseconds, at least ${minMs}, not ${show(value)}`)
}

/** A `Date` or milliseconds since the epoch, as whole milliseconds. */
export function instant(option: string, value: unknown): number {
  const ms = value instanceof Date ? value.getTime() : value
  if (typeof ms === 'number' && Number.isFinite(ms)) return Math.max(0, Math.ceil(ms))
  throw new InvalidOption(option, `must be a valid Date or milliseconds since the epoch, not ${show(value)}`)
}

export function oneOf<const Choice>(option: string, value: unknown, choices: readonly Choice[]): Choice {
  if (choices.includes(value as Choice)) return value as Choice
  throw new InvalidOption(option, `must be one of ${choices.map(show).join(', ')}, not ${show(value)}`)
}

export function callable<Fn>(option: string, value: Fn): Fn {
  if (typeof value === 'function') return value
  throw new InvalidOption(option, `must be a function, not ${show(value)}`)
}

/** Refuses a misspelt option, which would otherwise fall back to its default in silence. */
export function onlyKnown(what: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null) {
    throw new InvalidOption(
      what,
      `takes an object of options, not ${options === null ? null : typeof options}`,
    )
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name))
  if (unknown !== undefined) {
    throw new InvalidOption(unknown, `is not an option of ${what}. It takes: ${known.join(', ')}`)
  }
  const { signal } = options as Cancellable
  // A controller in its place would never cancel anything.
  if (signal && typeof signal.addEventListener !== 'function') {
    throw new InvalidOption('signal', `must be an AbortSignal, not ${show(signal)}`)
  }
}

/** A message's key or a job's delay is easily put into these options, where it would do nothing. */
export function signalOf(call: string, options: Cancellable | undefined): AbortSignal | undefined {
  if (options !== undefined) onlyKnown(`the second argument of ${call}`, options, ['signal'])
  return options?.signal
}

export function closeTimeout(options: CloseOptions): number {
  return duration('timeoutMs', options.timeoutMs ?? 10_000)
}

/** Cuts text to a size in UTF-8 without splitting a character. */
export function truncate(text: string, maxBytes: number): string {
  const whole = text.toWellFormed()
  if (Buffer.byteLength(whole) <= maxBytes) return whole
  const { read } = new TextEncoder().encodeInto(whole, new Uint8Array(maxBytes - 3))
  return `${whole.slice(0, read)}…`
}
