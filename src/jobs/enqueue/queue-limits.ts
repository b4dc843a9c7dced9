import { show } from '../../base/options.js'
import { DEFAULT_SETTINGS, type EnqueueLimits } from '../format/settings.js'
import type { Rejection } from '../format/spec.js'
import { overLimit, type Prepared } from './prepare.js'

/** Checks a job against what its queue allows. `limits` is undefined for a queue that was never configured. */
export function checkAgainstQueue(
  { spec, bytes }: Prepared,
  limits: EnqueueLimits | undefined,
  { isStrict, now }: { isStrict: boolean; now: number },
): Rejection | undefined {
  const { queue, type } = spec
  if (isStrict && !limits) {
    const message = `queue ${show(queue)} has not been configured, and this job log is strict`
    return { kind: 'UnknownQueue', message, field: 'queue', actual: queue }
  }
  const { maxPayloadBytes, horizonMs, allowedTypes, allowedEncodings } = limits ?? DEFAULT_SETTINGS
  if (bytes > maxPayloadBytes) {
    return overLimit('PayloadTooLarge', spec.encoding ? 'data' : 'payload', bytes, maxPayloadBytes, 'bytes')
  }
  const aheadMs = spec.delayMs ?? (spec.scheduledAt ?? now) - now
  if (aheadMs > horizonMs) {
    const message = `it is due in ${aheadMs} ms and the horizon of queue ${show(queue)} is ${horizonMs} ms`
    const field = spec.delayMs === undefined ? 'scheduledAt' : 'delayMs'
    return { kind: 'ScheduledTooFar', message, field, limit: horizonMs, actual: aheadMs }
  }
  if (allowedTypes && !allowedTypes.includes(type))
    return notAllowed('TypeNotAllowed', 'type', type, allowedTypes)
  const encoding = spec.encoding ?? 'application/json'
  if (bytes > 0 && allowedEncodings && !allowedEncodings.includes(encoding)) {
    return notAllowed('EncodingNotAllowed', 'encoding', encoding, allowedEncodings)
  }
  return undefined
}

function notAllowed(
  kind: Rejection['kind'],
  field: string,
  actual: string,
  limit: readonly string[],
): Rejection {
  return {
    kind,
    message: `its queue does not allow the ${field} ${show(actual)}, only ${show(limit)}`,
    field,
    limit,
    actual,
  }
}
