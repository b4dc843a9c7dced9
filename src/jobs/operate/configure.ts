import { oneOf, onlyKnown, wholeNumber } from '../../base/options.js'
import { sleep } from '../../base/waiting.js'
import { checkName } from '../../topic/records.js'
import { checkAttempts, checkBackoff, checkPriority, span } from '../enqueue/checks.js'
import type { EnqueueLimits, QueueChanges, QueueSettings, RateLimit } from '../format/settings.js'
import { JOB_LIMITS } from '../limits.js'
import type { JobLog } from '../log/job-log.js'
import { FRESH_MS } from '../log/published-limits.js'
import { checkNames } from '../work/reserve.js'
import { describeQueue } from './explain.js'

type Checks = Record<string, (value: unknown, option: string) => unknown>

const THROTTLE: Checks = {
  concurrency: (value, option) => wholeNumber(option, value, 1),
  rateLimit(value, option) {
    onlyKnown(option, value, ['max', 'perMs'])
    const { max, perMs } = value as RateLimit
    return { max: wholeNumber(`${option}.max`, max, 1), perMs: span(`${option}.perMs`, perMs, 1) }
  },
}

const SETTINGS: Checks = {
  ...THROTTLE,
  perKey: (value, option) => checkChanges(option, value, THROTTLE),
  priority: checkPriority,
  maxAttempts: checkAttempts,
  backoff: checkBackoff,
  timeoutMs: (value, option) => span(option, value, 1),
  dedupWindowMs: (value, option) => span(option, value, 1),
  deadBlocksKey: (value, option) => oneOf(option, value, [true, false]),
  keepCompletedMs: (value, option) => span(option, value),
  keepCompletedCount: (value, option) => wholeNumber(option, value, 0),
  keepDeadMs: (value, option) => span(option, value),
  maxDepth: (value, option) => wholeNumber(option, value, 0),
  horizonMs: (value, option) => span(option, value),
  maxPayloadBytes: (value, option) => wholeNumber(option, value, 0, JOB_LIMITS.payloadBytes),
  allowedTypes: (value, option) => checkNames(option, value),
  allowedEncodings: (value, option) => checkNames(option, value),
} satisfies Record<Exclude<keyof QueueSettings, 'concurrency' | 'rateLimit'>, Checks[string]>

/** Clients check these against a copy, which may be `FRESH_MS` old. */
const CACHED: (keyof EnqueueLimits)[] = [
  'maxDepth',
  'horizonMs',
  'maxPayloadBytes',
  'allowedTypes',
  'allowedEncodings',
]

function checkChanges(what: string, changes: unknown, checks: Checks): QueueChanges {
  onlyKnown(what, changes, Object.keys(checks))
  const given = Object.entries(changes as object).filter(([, value]) => value !== undefined)
  return Object.fromEntries(
    given.map(([name, value]) => [name, value === null ? null : checks[name]?.(value, name)]),
  )
}

export async function configure(
  log: JobLog,
  queue: string,
  given: QueueChanges,
  signal: AbortSignal | undefined,
): Promise<QueueSettings> {
  checkName('queue', queue)
  const changes = checkChanges('configure()', given, SETTINGS)
  await log.writer.say({ op: 'configure', queue, changes }, { signal })
  const configured = log.replica.state.queues.get(queue)
  if (configured) await log.limits.publish(configured)
  const { settings } = describeQueue(queue, configured)
  // So that the limit binds every client by the time that the caller hears of it.
  if (CACHED.some((name) => name in changes))
    await sleep(log.runtime.clock, FRESH_MS, { signal, pacing: true })
  return settings
}
