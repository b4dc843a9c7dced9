import { InvalidArgumentError } from 'commander'
import { showDuration } from '../../base/durations.js'
import type { Backoff, QueueChanges, QueueSettings, RateLimit, Throttle } from '../../index.js'
import { DEFAULT_BACKOFF } from '../../jobs/format/settings.js'
import { parseCount, parseDuration, parseNames, parsePositive, parseSize } from '../arguments.js'
import { number, size } from '../text.js'

/** How one kind of value is typed and shown. */
interface Kind<Value = unknown> {
  readonly placeholder: string
  parse(text: string): Value
  show(value: Value): string
}

const COUNT: Kind<number> = { placeholder: 'count', parse: parseCount, show: number }
const POSITIVE: Kind<number> = { ...COUNT, parse: parsePositive }
const PRIORITY: Kind<number> = { ...COUNT, placeholder: '0-9' }
const DURATION: Kind<number> = { placeholder: 'duration', parse: parseDuration, show: showDuration }
const SIZE: Kind<number> = { placeholder: 'size', parse: parseSize, show: size }

const NAMES: Kind<readonly string[]> = {
  placeholder: 'a,b',
  parse: parseNames,
  show: (names) => names.join(', '),
}

const SWITCH: Kind<boolean> = {
  placeholder: 'true|false',
  parse(text) {
    if (text === 'true' || text === 'false') return text === 'true'
    throw new InvalidArgumentError('Give true or false.')
  },
  show: String,
}

const RATE: Kind<RateLimit> = {
  placeholder: 'count/duration',
  parse(text) {
    const [, max, amount, unit] = /^(\d+)\/([\d.]*)([a-z]+)$/.exec(text) ?? []
    if (max) return { max: parsePositive(max), perMs: parseDuration(`${amount || 1}${unit}`) }
    throw new InvalidArgumentError('Give a rate such as 100/s or 500/10m.')
  },
  show: ({ max, perMs }) => `${number(max)} per ${showDuration(perMs)}`,
}

const BACKOFF: Kind<Backoff> = {
  placeholder: 'delays',
  parse(text) {
    const [, first, last] = /^(.+)\.\.(.+)$/.exec(text) ?? []
    if (!first || !last) return parseNames(text).map(parseDuration)
    const [initialBackoffMs, maxBackoffMs] = [parseDuration(first), parseDuration(last)]
    if (initialBackoffMs <= maxBackoffMs) return { initialBackoffMs, maxBackoffMs }
    throw new InvalidArgumentError('Give the shorter delay first, as in 1s..1h.')
  },
  show(backoff) {
    if ('length' in backoff) return backoff.map(showDuration).join(', ')
    const { initialBackoffMs, maxBackoffMs, multiplier } = { ...DEFAULT_BACKOFF, ...backoff }
    return `${showDuration(initialBackoffMs)} to ${showDuration(maxBackoffMs)}, growing ${multiplier}-fold`
  },
}

export interface Setting {
  /** Its option, without the dashes. */
  readonly name: string
  readonly field: keyof QueueSettings
  /** Whether the field is the one inside `perKey`. */
  readonly perKey: boolean
  readonly kind: Kind
  readonly description: string
}

function setting(name: string, field: Setting['field'], kind: Kind, description: string): Setting {
  return { name, field, perKey: name.startsWith('key-'), kind, description }
}

export const SETTINGS: readonly Setting[] = [
  setting('concurrency', 'concurrency', POSITIVE, 'jobs running at once, across all workers'),
  setting('rate-limit', 'rateLimit', RATE, 'jobs started, as in 100/s'),
  setting('key-concurrency', 'concurrency', POSITIVE, 'jobs running at once for each key'),
  setting('key-rate-limit', 'rateLimit', RATE, 'jobs started for each key'),
  setting('priority', 'priority', PRIORITY, 'for jobs that name none; 9 goes first'),
  setting('max-attempts', 'maxAttempts', POSITIVE, 'for jobs that name none'),
  setting('backoff', 'backoff', BACKOFF, 'doubling, as in 1s..1h, or a list, as in 1s,1m,1h'),
  setting('job-timeout', 'timeoutMs', DURATION, 'how long a handler may run'),
  setting('dedup-window', 'dedupWindowMs', DURATION, 'how long an idempotency key lasts'),
  setting('dead-blocks-key', 'deadBlocksKey', SWITCH, 'whether a dead job holds its ordering key'),
  setting('keep-completed', 'keepCompletedMs', DURATION, 'how long finished jobs are kept'),
  setting('keep-completed-count', 'keepCompletedCount', COUNT, 'and how many of them'),
  setting('keep-dead', 'keepDeadMs', DURATION, 'how long dead letters are kept'),
  setting('max-depth', 'maxDepth', COUNT, 'unfinished jobs past which more are refused'),
  setting('horizon', 'horizonMs', DURATION, 'how far ahead a job may be scheduled'),
  setting('max-payload', 'maxPayloadBytes', SIZE, 'the largest payload'),
  setting('allowed-types', 'allowedTypes', NAMES, 'refuse other types'),
  setting('allowed-encodings', 'allowedEncodings', NAMES, 'refuse other encodings'),
]

export function shownValue({ field, perKey, kind }: Setting, settings: QueueSettings): string {
  const value = perKey ? settings.perKey?.[field as keyof Throttle] : settings[field]
  return value === undefined ? 'unlimited' : kind.show(value)
}

export function toChanges(values: ReadonlyMap<Setting, unknown>): QueueChanges {
  const changes: Record<string, unknown> = {}
  for (const [{ field, perKey }, value] of values) {
    if (perKey) changes.perKey = { ...(changes.perKey as object), [field]: value }
    else changes[field] = value
  }
  return changes
}
