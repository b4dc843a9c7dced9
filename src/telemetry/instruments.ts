import {
  type Attributes,
  type Counter,
  createNoopMeter,
  type Histogram,
  type Meter,
  type MeterProvider,
  metrics,
  ProxyTracerProvider,
  type Tracer,
  trace,
} from '@opentelemetry/api'

const SCOPE = 'millrace'
// The messaging conventions' own, and for a wait in a queue the same with room for hours.
const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10]
const LONG_SECONDS = [...SECONDS, 30, 60, 300, 900, 3600, 14_400]

const NO_TRACING = new ProxyTracerProvider().getDelegate()

export interface Instruments {
  readonly sent: Counter
  readonly sendDuration: Histogram
  readonly consumed: Counter
  readonly processDuration: Histogram
  readonly jobWait: Histogram
}

const GAUGES = {
  'millrace.consumer.lag': { unit: '{message}', description: 'Messages that the group has not committed' },
  'millrace.queue.depth': { unit: '{job}', description: 'Jobs in a queue, by state' },
}

type Reading = readonly [value: number, attributes: Attributes]
type Source = { readonly gauge: keyof typeof GAUGES; read(): Iterable<Reading> | Promise<Iterable<Reading>> }

// OpenTelemetry's own registry is global, so what hangs from it is too.
const sources = new Set<Source>()
let current: { provider: MeterProvider; instruments: Instruments | undefined } | undefined

/**
 * Where every 1.x copy of the API keeps what was registered. Looking there is far cheaper than asking
 * the API, and it is done for each message.
 */
const REGISTRY = Symbol.for('opentelemetry.js.api.1')

export function isAnythingRegistered(): boolean {
  return (globalThis as { [REGISTRY]?: unknown })[REGISTRY] !== undefined
}

/** Undefined while no SDK is registered, which callers check first so as to do no work. */
export function activeTracer(): Tracer | undefined {
  const provider = trace.getTracerProvider()
  const isAbsent = provider instanceof ProxyTracerProvider && provider.getDelegate() === NO_TRACING
  return isAbsent ? undefined : provider.getTracer(SCOPE)
}

/** The same for metrics. An SDK may be registered at any time. */
export function activeInstruments(): Instruments | undefined {
  const provider = metrics.getMeterProvider()
  if (provider !== current?.provider) {
    const meter = provider.getMeter(SCOPE)
    current = { provider, instruments: meter === createNoopMeter() ? undefined : createInstruments(meter) }
  }
  return current.instruments
}

/** Feeds a gauge at each collection, until the returned function is called. */
export function observe(gauge: Source['gauge'], read: Source['read']): () => void {
  const source = { gauge, read }
  sources.add(source)
  activeInstruments()
  return () => sources.delete(source)
}

function createInstruments(meter: Meter): Instruments {
  for (const [name, options] of Object.entries(GAUGES)) {
    meter.createObservableGauge(name, options).addCallback(async (result) => {
      const report = async (source: Source): Promise<void> => {
        for (const [value, attributes] of await source.read()) result.observe(value, attributes)
      }
      // A broker that is down leaves a gap in its own series only.
      await Promise.allSettled([...sources].filter(({ gauge }) => gauge === name).map(report))
    })
  }
  const counter = (name: string, description: string): Counter =>
    meter.createCounter(name, { unit: '{message}', description })
  const histogram = (name: string, description: string, explicitBucketBoundaries = SECONDS): Histogram =>
    meter.createHistogram(name, { unit: 's', description, advice: { explicitBucketBoundaries } })
  return {
    sent: counter('messaging.client.sent.messages', 'Messages and jobs sent to the broker'),
    sendDuration: histogram('messaging.client.operation.duration', 'How long a send or an enqueue took'),
    consumed: counter('messaging.client.consumed.messages', 'Messages and jobs given to a handler'),
    processDuration: histogram('messaging.process.duration', 'How long a handler ran'),
    jobWait: histogram(
      'millrace.job.wait.duration',
      'From when a job was due to its first start',
      LONG_SECONDS,
    ),
  }
}
