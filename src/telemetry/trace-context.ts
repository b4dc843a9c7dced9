import { createTraceState, isSpanContextValid, type SpanContext, trace } from '@opentelemetry/api'
import { LIMITS } from '../brokers/limits.js'
import { isAnythingRegistered } from './instruments.js'

/** W3C Trace Context. Messages carry it as two headers of these names. */
export interface TraceContext {
  readonly traceparent: string
  readonly tracestate?: string | undefined
}

const TRACEPARENT = /^(?!ff)[\da-f]{2}-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})$/
const TRACESTATE = /^[\t\x20-\x7e]{0,512}$/

export function isTraceContext(carrier: unknown): carrier is TraceContext {
  const { traceparent, tracestate = '' } = (carrier ?? {}) as Record<string, unknown>
  const matches = (pattern: RegExp, text: unknown): boolean => typeof text === 'string' && pattern.test(text)
  return matches(TRACEPARENT, traceparent) && matches(TRACESTATE, tracestate)
}

/** The active span's. Always W3C's form, whichever propagator is registered, since it is stored. */
export function activeTraceContext(): TraceContext | undefined {
  const span = isAnythingRegistered() && trace.getActiveSpan()?.spanContext()
  if (!span || !isSpanContextValid(span)) return undefined
  const flags = (span.traceFlags & 0xff).toString(16).padStart(2, '0')
  const traceparent = `00-${span.traceId}-${span.spanId}-${flags}`.toLowerCase()
  const tracestate = span.traceState?.serialize()
  // A state too long for a header is dropped, as W3C allows. It must not cost the message.
  const fits = tracestate && tracestate.length <= LIMITS.nameBytes && TRACESTATE.test(tracestate)
  return fits ? { traceparent, tracestate } : { traceparent }
}

export function spanContextOf(carrier: unknown): SpanContext | undefined {
  if (!isTraceContext(carrier)) return undefined
  const [, traceId = '', spanId = '', flags = ''] = TRACEPARENT.exec(carrier.traceparent) ?? []
  const traceState = carrier.tracestate ? createTraceState(carrier.tracestate) : undefined
  return { traceId, spanId, traceFlags: Number.parseInt(flags, 16), traceState, isRemote: true }
}
