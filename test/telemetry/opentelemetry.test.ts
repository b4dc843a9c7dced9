import { context, metrics, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api'
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import { batchHandler } from 'millrace'
import { createTestClient } from 'millrace/testing'
import { describe, expect, onTestFinished, test } from 'vitest'
import { deferred } from '../../src/base/waiting.js'
import { openClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'

const GIVEN = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`, tracestate: 'vendor=1' }

function registerTracing() {
  const exporter = new InMemorySpanExporter()
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register({
    propagator: null,
  })
  onTestFinished(() => {
    trace.disable()
    context.disable()
  })
  const inSpan = (name, work) =>
    trace.getTracer('test').startActiveSpan(name, async (span) => {
      await work()
      span.end()
      return span.spanContext()
    })
  const spans = (name) => exporter.getFinishedSpans().filter((span) => span.name === name)
  return { inSpan, spans }
}

function registerMetrics() {
  class OnDemand extends MetricReader {
    async onForceFlush() {}
    async onShutdown() {}
  }
  const reader = new OnDemand()
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }))
  onTestFinished(() => metrics.disable())
  return async (name, attributes = {}) => {
    const { scopeMetrics } = (await reader.collect()).resourceMetrics
    const points =
      scopeMetrics[0]?.metrics.find(({ descriptor }) => descriptor.name === name)?.dataPoints ?? []
    const isWanted = (point) =>
      Object.entries(attributes).every(([key, value]) => point.attributes[key] === value)
    return points.filter(isWanted).map(({ value }) => value)
  }
}

async function testClient() {
  const kit = await createTestClient()
  onTestFinished(kit.close)
  return { ...kit, jobs: await kit.client.jobs(), orders: await kit.client.topic('orders') }
}

describeOnEachBroker('a trace', (target) => {
  test('runs from an enqueue to its handler in another client', async () => {
    const { inSpan, spans } = registerTracing()
    const url = await target.freshUrl()
    const [sender, receiver] = [(await openClient(url)).client, (await openClient(url)).client]
    const jobs = await sender.jobs()
    const origin = await inSpan('request', () => jobs.enqueue({ queue: 'emails', type: 'welcome' }))
    const theirs = await receiver.jobs()
    await inSpan('start-up', () =>
      theirs.worker({ queues: ['emails'], handlers: { welcome: () => inSpan('smtp', () => {}) } }),
    )

    await expect.poll(() => spans('process emails')).toHaveLength(1)
    const [handler] = spans('process emails')
    expect(handler.kind).toBe(SpanKind.CONSUMER)
    expect(handler.spanContext().traceId).toBe(origin.traceId)
    expect(handler.links.map((link) => link.context.spanId)).toEqual([origin.spanId])
    expect(handler.attributes).toMatchObject({
      'messaging.system': 'millrace',
      'messaging.operation.type': 'process',
      'messaging.destination.name': 'emails',
      'millrace.job.type': 'welcome',
    })
    expect(spans('smtp')[0].parentSpanContext.spanId).toBe(handler.spanContext().spanId)
  })
})

describe('tracing', () => {
  test('both producers carry the active span to a handler, and leave the message as it was', async () => {
    const { inSpan, spans } = registerTracing()
    const { orders, settle } = await testClient()
    const message = { value: 1, headers: { source: 'web' } }
    const direct = await inSpan('a', () => orders.producer().send(message))
    const background = await inSpan('b', () => orders.backgroundProducer().deliver(message))
    const seen = []
    void orders.consumer({ group: 'billing' }).run(({ headers }) => seen.push(headers.source))
    await settle()
    await expect.poll(() => spans('process orders')).toHaveLength(2)
    expect(spans('process orders').map(({ links }) => links[0].context.spanId)).toEqual([
      direct.spanId,
      background.spanId,
    ])
    expect(seen).toEqual(['web', 'web'])
    expect(message).toEqual({ value: 1, headers: { source: 'web' } })
  })

  test("the caller's own context wins", async () => {
    const { inSpan } = registerTracing()
    const { jobs, orders } = await testClient()
    await inSpan('request', async () => {
      await jobs.enqueue({ queue: 'q', type: 't', traceContext: GIVEN })
      await orders.producer().send({ value: 1, headers: { traceparent: GIVEN.traceparent } })
    })
    expect((await jobs.reserve({ queues: ['q'] }))[0].traceContext).toEqual(GIVEN)
    expect((await orders.read().next()).value.headers).toEqual({ traceparent: GIVEN.traceparent })
  })

  test('a bridge passes it on, a batch links to every job, and a failure marks the span', async () => {
    const { inSpan, spans } = registerTracing()
    const { jobs, orders, settle } = await testClient()
    const origins = [
      await inSpan('a', () => orders.producer().send({ value: 1 })),
      await inSpan('b', () => orders.producer().send({ value: 2 })),
    ]
    jobs.bridge(orders, { group: 'g', map: () => ({ queue: 'q', type: 't' }) })
    await settle()
    const fail = () => Promise.reject(new RangeError('no'))
    jobs.worker({ queues: ['q'], handlers: { t: batchHandler(fail, { maxJobs: 5 }) } })
    await settle()
    const [span] = spans('process q')
    expect(span.links.map((link) => link.context.spanId)).toEqual(origins.map(({ spanId }) => spanId))
    expect(span.status.code).toBe(SpanStatusCode.ERROR)
    expect(span.attributes).toMatchObject({ 'error.type': 'RangeError', 'messaging.batch.message_count': 2 })
  })

  test('adds nothing without an SDK', async () => {
    const { jobs, orders } = await testClient()
    await trace.getTracer('test').startActiveSpan('request', async () => {
      await jobs.enqueue({ queue: 'q', type: 't' })
      await orders.producer().send({ value: 1 })
    })
    expect((await jobs.reserve({ queues: ['q'] }))[0].traceContext).toBeUndefined()
    expect((await orders.read().next()).value.headers).toEqual({})
  })
})

describe('metrics', () => {
  test('count sends and their failures, by destination', async () => {
    const { jobs, orders, failNext } = await testClient()
    const read = registerMetrics()
    await orders.producer().send([{ value: 1 }, { value: 2 }])
    await jobs.enqueueBatch(['a', 'a', 'b'].map((queue) => ({ queue, type: 't' })))
    failNext('append', 'unavailable')
    await orders.producer().trySend({ value: 3 })
    const sent = (name, error) =>
      read('messaging.client.sent.messages', { 'messaging.destination.name': name, 'error.type': error })
    expect([
      await sent('orders'),
      await sent('orders', 'UNAVAILABLE'),
      await sent('a'),
      await sent('b'),
    ]).toEqual([[2], [1], [2], [1]])
  })

  test('show depth, waiting time and handler time', async () => {
    const read = registerMetrics()
    const { jobs, advance } = await testClient()
    await jobs.enqueueBatch([
      { queue: 'q', type: 't', delayMs: 1000 },
      { queue: 'q', type: 'other' },
    ])
    await advance(5000)
    const { promise, resolve } = deferred()
    const worker = jobs.worker({ queues: ['q'], handlers: { t: () => promise } })
    await advance(2000)
    expect(await read('millrace.queue.depth', { 'millrace.job.state': 'ready' })).toEqual([1])
    expect(await read('millrace.queue.depth', { 'millrace.job.state': 'leased' })).toEqual([1])
    resolve()
    await worker.close()
    expect(await read('millrace.job.wait.duration')).toMatchObject([{ count: 1, sum: 4 }])
    expect(await read('messaging.process.duration')).toMatchObject([{ count: 1, sum: 2 }])
  })

  test("show a group's lag", async () => {
    const read = registerMetrics()
    const { orders, settle } = await testClient()
    await orders.producer().send([{ value: 1 }, { value: 2 }, { value: 3 }])
    const consumer = orders.consumer({ group: 'billing', commit: 'manual' })
    void consumer.run((message) => message.offset === 0 && consumer.commit(message))
    await settle()
    await expect
      .poll(() => read('millrace.consumer.lag', { 'messaging.consumer.group.name': 'billing' }))
      .toEqual([2])
  })
})
