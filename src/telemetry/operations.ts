import {
  type Attributes,
  context,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api'
import { MillraceError, messageOf } from '../base/errors.js'
import type { Clock } from '../base/runtime.js'
import { activeInstruments, activeTracer, isAnythingRegistered } from './instruments.js'
import { spanContextOf } from './trace-context.js'

// Spans and metrics by OpenTelemetry's messaging conventions. A topic or a queue is the destination.

export function isObserved(): boolean {
  return isAnythingRegistered() && (activeInstruments() !== undefined || activeTracer() !== undefined)
}

export function destinationOf(name: string): Attributes {
  return { 'messaging.system': 'millrace', 'messaging.destination.name': name }
}

function operationOn(destination: string, type: 'send' | 'process'): Attributes {
  return { ...destinationOf(destination), 'messaging.operation.name': type, 'messaging.operation.type': type }
}

/** Measures one request that carries this many messages or jobs for each destination. */
export async function measureSend<T>(
  clock: Clock,
  counts: ReadonlyMap<string, number>,
  send: () => Promise<T>,
): Promise<T> {
  const startedAt = clock.monotonic()
  let outcome: Attributes = {}
  try {
    return await send()
  } catch (error) {
    outcome = { 'error.type': errorTypeOf(error) }
    throw error
  } finally {
    for (const [destination, count] of counts) {
      const attributes = { ...operationOn(destination, 'send'), ...outcome }
      activeInstruments()?.sent.add(count, attributes)
      activeInstruments()?.sendDuration.record((clock.monotonic() - startedAt) / 1000, attributes)
    }
  }
}

export interface Processing {
  readonly destination: string
  /** For each message or job in the call, what may hold its trace context. */
  readonly carriers: readonly unknown[]
  /** Few enough values to go on metrics too. */
  readonly labels: Attributes
  /** For the span alone. */
  readonly details: Attributes
}

/** Runs a handler in a span that links to where its messages were made. One message's is also its parent. */
export async function traceProcessing<T>(
  clock: Clock,
  processing: Processing,
  handle: () => T,
): Promise<Awaited<T>> {
  const attributes = { ...operationOn(processing.destination, 'process'), ...processing.labels }
  const span = startSpan(processing, attributes)
  const startedAt = clock.monotonic()
  let outcome: Attributes = {}
  activeInstruments()?.consumed.add(processing.carriers.length, attributes)
  try {
    return await (span ? context.with(trace.setSpan(ROOT_CONTEXT, span), handle) : handle())
  } catch (error) {
    outcome = { 'error.type': errorTypeOf(error) }
    span?.recordException(error instanceof Error ? error : messageOf(error))
    span?.setStatus({ code: SpanStatusCode.ERROR, message: messageOf(error) })
    throw error
  } finally {
    span?.setAttributes(outcome).end()
    activeInstruments()?.processDuration.record((clock.monotonic() - startedAt) / 1000, {
      ...attributes,
      ...outcome,
    })
  }
}

function startSpan({ destination, carriers, details }: Processing, attributes: Attributes): Span | undefined {
  const origins = carriers.flatMap((carrier) => spanContextOf(carrier) ?? [])
  const isBatch = carriers.length > 1
  // Never the active context, which is whatever happened to start the worker.
  const parent = origins[0] && !isBatch ? trace.setSpanContext(ROOT_CONTEXT, origins[0]) : ROOT_CONTEXT
  const options = {
    kind: SpanKind.CONSUMER,
    links: origins.map((origin) => ({ context: origin })),
    attributes: {
      ...attributes,
      ...(isBatch ? { 'messaging.batch.message_count': carriers.length } : details),
    },
  }
  return activeTracer()?.startSpan(`process ${destination}`, options, parent)
}

function errorTypeOf(error: unknown): string {
  if (error instanceof MillraceError) return error.code
  return error instanceof Error ? error.name : '_OTHER'
}
