import { showDuration } from '../base/durations.js'

/** Control characters, line separators, and the marks that reorder text. */
const UNPRINTABLE = /[^\P{Cc}\t]|[\u2028\u2029\p{Bidi_Control}]/gu
const SHORT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r' }

/** Makes text inert on a terminal. The escapes are JSON's, so one line of JSON keeps its meaning. */
export function printable(text: string): string {
  return text.replace(
    UNPRINTABLE,
    (found) => SHORT_ESCAPES[found] ?? `\\u${found.charCodeAt(0).toString(16).padStart(4, '0')}`,
  )
}

export function withoutCredentials(text: string): string {
  return text
    .replace(/(:\/\/).*@/g, '$1***@')
    .replace(/((?:password|token)=)[^\s&'"]+/gi, '$1***')
    .replace(/(unknown option '[^=']*=).*'/, "$1***'")
}

export function number(value: number): string {
  return value.toLocaleString('en-US')
}

export function count(value: number, noun: string): string {
  return `${number(value)} ${noun}${value === 1 ? '' : 's'}`
}

export function relative(at: number, now: number): string {
  const distance = Math.abs(at - now)
  if (distance < 1000) return 'now'
  const span = showDuration(distance - (distance % 1000))
  return at < now ? `${span} ago` : `in ${span}`
}

export function time(at: number): string {
  return new Date(at).toISOString()
}

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10))
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`
}

export function clip(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length - 1).toWellFormed()}…` : text
}

export function firstOf(names: readonly string[], most: number): string {
  const shown = names.slice(0, most).join(', ')
  return names.length > most ? `${shown} and ${number(names.length - most)} more` : shown
}

/** For a command that the reader may paste into a shell. */
export function shellWord(word: string): string {
  return /^[\w.:/@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`
}
