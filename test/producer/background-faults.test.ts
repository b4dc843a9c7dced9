import { BufferFull, ProducerSendFailed } from 'millrace'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/base/runtime.js'
import { range, setUp, stored, valuesOf } from '../consumer/set-up.js'
import { describeOnEachBroker } from '../support/each-broker.js'

const retry = { initialBackoffMs: 1, maxBackoffMs: 10 }
const messages = (count, rest = {}) => range(count).map((value) => ({ value, ...rest }))
const caught = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  )
// Room for four messages whose values are small numbers.
const maxBufferBytes = 900

describeOnEachBroker('a background producer whose broker fails', (target) => {
  test('keeps a key in order when the first request fails once', async () => {
    const { topic, faults } = await setUp(target, { partitions: 3 })
    const producer = topic.backgroundProducer({ batchLength: 10 })
    const failure = faults.fail('append')
    for (const message of messages(100, { key: 'k' })) void producer.send(message)
    await producer.flush()
    expect(failure.hits).toBe(1)
    expect(await stored(topic)).toEqual(range(100))
  })

  test('sends only the failed part of a call again', async () => {
    const { topic, faults } = await setUp(target, { partitions: 2 })
    faults.fail('append', { when: ({ partition }) => partition === 1 })
    await topic.backgroundProducer({ retry }).deliver(range(2).map((value) => ({ value, partition: value })))
    expect(faults.count('append')).toBe(3)
    expect((await stored(topic)).sort()).toEqual([0, 1])
  })

  test('resends after a lost answer, or with onUnconfirmed: fail never stores twice', async () => {
    const { topic, faults, traits } = await setUp(target)
    faults.loseAnswer('append')
    await topic.backgroundProducer({ retry }).deliver({ value: 0 })
    expect(await stored(topic)).toEqual(traits.deduplicatesAppends ? [0] : [0, 0])

    faults.loseAnswer('append')
    const careful = topic.backgroundProducer({ retry, onUnconfirmed: 'fail' }).deliver({ value: 1 })
    if (traits.deduplicatesAppends) await careful
    else expect(valuesOf((await caught(careful)).unconfirmed)).toEqual([1])
    expect((await stored(topic)).filter((value) => value === 1)).toEqual([1])
  })

  test('rides out 10 s of outage within its buffer, on one shared and jittered backoff', async () => {
    // Backoffs are recorded and skipped, and the outage lasts until they add up to 10 s.
    const backoffs = []
    const setTimer = (delayMs, callback, options) => {
      if (!options?.pacing || delayMs <= 1) return systemClock.setTimer(delayMs, callback, options)
      if (backoffs.push(delayMs) && backoffs.reduce((sum, each) => sum + each) > 10_000) outage.end()
      return systemClock.setTimer(5, callback)
    }
    const runtime = { clock: { ...systemClock, setTimer }, random: () => 0.5 }
    const { topic, faults, logger } = await setUp(target, { partitions: 4 }, { runtime })
    const producer = topic.backgroundProducer({ maxBufferBytes: 50_000 })
    const events = []
    for (const name of ['disconnected', 'reconnected', 'failed']) producer.on(name, () => events.push(name))
    const outage = faults.outage()
    let peak = 0
    for (const value of range(2000)) {
      await producer.send({ value, partition: value % 4 })
      peak = Math.max(peak, producer.bufferedBytes)
    }
    await producer.flush()

    expect(peak).toBeGreaterThan(49_000)
    expect(peak).toBeLessThanOrEqual(50_000)
    expect(backoffs).toEqual([75, 150, 300, 600, 1200, ...Array(6).fill(1500)])
    expect(outage.hits).toBeLessThanOrEqual(4 * backoffs.length)
    expect(events).toEqual(['disconnected', 'reconnected'])
    expect(logger.lines.warn).toEqual([expect.stringContaining('is failing')])
    const byPartition = (values) => values.toSorted((a, b) => (a % 4) - (b % 4))
    expect(byPartition(await stored(topic))).toEqual(byPartition(range(2000)))
  })

  test('reports a message that times out to the event, deliver and every flush, once', async () => {
    const { topic, faults } = await setUp(target, { partitions: 3 })
    const producer = topic.backgroundProducer({
      retry,
      deliveryTimeoutMs: 300,
      batchLength: 2,
      maxInFlight: 2,
    })
    const heard = []
    producer.on('failed', ({ failed }) => heard.push(...failed))
    const outage = faults.outage()
    const all = range(12).map((value) => ({ value, partition: value % 3 }))
    const errors = await Promise.all([producer.deliver(all), producer.flush(), producer.flush()].map(caught))
    for (const error of errors) {
      expect(error).toBeInstanceOf(ProducerSendFailed)
      expect(error.failed.map((message) => all.indexOf(message))).toEqual(range(12))
      expect(error.unconfirmed).toEqual([])
      expect(error.message).toMatch(/300 ms; last failure: injected unavailable/)
    }
    expect(heard).toHaveLength(12)

    outage.end()
    await producer.send(errors[0].failed.slice(0, 1))
    await producer.close()
    expect(await stored(topic)).toEqual([0])
  })

  test('gives a late message its own time, although an older one waits beside it', async () => {
    let skippedMs = 0
    const clock = { ...systemClock, monotonic: () => systemClock.monotonic() + skippedMs }
    const { topic, faults } = await setUp(target, {}, { runtime: { clock } })
    const producer = topic.backgroundProducer({ lingerMs: 0 })
    const slow = faults.hold('append')
    await producer.send({ value: 'first' })
    await slow.reached
    await producer.send({ value: 'old' })
    await new Promise(setImmediate)
    skippedMs = 100_000
    await producer.send({ value: 'late' })
    const flushed = caught(producer.flush())
    skippedMs = 130_000
    slow.end()
    expect(valuesOf((await flushed).failed)).toEqual(['old'])
    expect(await stored(topic)).toEqual(['first', 'late'])
  })

  test('does not retry a refusal, and tells the logger and then close', async () => {
    const { topic, faults, logger } = await setUp(target)
    const producer = topic.backgroundProducer()
    faults.fail('append', { failure: 'unauthorized' })
    await producer.send({ value: 0 })
    await expect.poll(() => logger.lines.error).toEqual([expect.stringContaining('1 message not delivered')])
    await producer.send({ value: 1 })
    await expect(producer.flush({ signal: AbortSignal.abort() })).rejects.toMatchObject({ code: 'CANCELLED' })
    const error = await caught(producer.close())
    expect(error).toMatchObject({ failed: [{ value: 0 }], cause: { failure: 'unauthorized' } })
    await producer.close()
    expect(await stored(topic)).toEqual([1])
  })

  test('counts the failures that it has no room to keep for a flush', async () => {
    const { topic, faults } = await setUp(target)
    const producer = topic.backgroundProducer({ maxBufferBytes: 2 ** 20, retry: { maxAttempts: 1 } })
    let heard = 0
    producer.on('failed', ({ failed }) => {
      heard += failed.length
    })
    faults.outage()
    await producer.send(messages(20_000))
    await expect.poll(() => heard).toBe(20_000)
    const { failed, omitted } = await caught(producer.flush())
    expect(failed.length).toBeLessThan(7000)
    expect(failed.length + omitted).toBe(20_000)
  })

  test('names what is left when it closes with a full buffer and a slow broker', async () => {
    const { client, topic, faults } = await setUp(target)
    const producer = topic.backgroundProducer({ maxBufferBytes, batchLength: 2 })
    faults.hold('append')
    const all = messages(10)
    const calls = Promise.allSettled(all.map((each) => producer[each.value % 2 ? 'deliver' : 'send'](each)))
    const error = await caught(client.close({ timeoutMs: 50 }))
    expect(error.failed).toEqual(all)
    expect(error.unconfirmed).toEqual(all.slice(0, 2))
    const named = (await calls).map(({ reason }) => reason?.failed[0].value)
    expect(named).toEqual([undefined, 1, undefined, 3, 4, 5, 6, 7, 8, 9])
  })
})

describeOnEachBroker('a background producer with a full buffer', (target) => {
  async function filled(options) {
    const { topic, faults } = await setUp(target)
    const producer = topic.backgroundProducer({ maxBufferBytes, ...options })
    const slow = faults.hold('append')
    await producer.send(messages(4))
    await slow.reached
    return { topic, producer, slow }
  }

  test('serves those who wait in order, and a small message does not pass a large one', async () => {
    const { topic, producer, slow } = await filled()
    const values = range(300, 4).map((index) => (index % 50 ? index : 'x'.repeat(500)))
    const admitted = []
    const calls = values.map((value) => producer.send({ value }).then(() => admitted.push(value)))
    await new Promise(setImmediate)
    expect(admitted).toEqual([])
    slow.end()
    await Promise.all([producer.close(), ...calls])
    expect(admitted).toEqual(values)
    expect(await stored(topic)).toEqual([...range(4), ...values])
  })

  test.for(['reject', { waitMs: 30 }])('refuses with whenFull: %o, and takes nothing', async (whenFull) => {
    const { topic, producer, slow } = await filled({ whenFull })
    const errors = await Promise.all([producer.send({ value: 4 }), producer.deliver(messages(2))].map(caught))
    expect(errors).toEqual([expect.any(BufferFull), expect.any(BufferFull)])
    slow.end()
    await producer.flush()
    await producer.deliver({ value: 5 })
    expect(await stored(topic)).toEqual([0, 1, 2, 3, 5])
  })

  test('lets a signal take a call out of the line', async () => {
    const { topic, producer, slow } = await filled({ whenFull: { waitMs: 60_000 } })
    const leaving = new AbortController()
    const left = caught(producer.send({ value: 4 }, { signal: leaving.signal }))
    const stayed = producer.deliver({ value: 5 })
    leaving.abort()
    expect((await left).code).toBe('CANCELLED')
    slow.end()
    await stayed
    expect(await stored(topic)).toEqual([0, 1, 2, 3, 5])
  })

  test('takes a call larger than the buffer piece by piece, and names the rest if the wait ends', async () => {
    const { topic, faults } = await setUp(target)
    await topic.backgroundProducer({ maxBufferBytes }).deliver(messages(30))
    expect(await stored(topic)).toEqual(range(30))

    faults.hold('append')
    const impatient = topic.backgroundProducer({ maxBufferBytes, whenFull: { waitMs: 10 } })
    const error = await caught(impatient.send(messages(6)))
    expect(error).toMatchObject({ failed: [{ value: 4 }, { value: 5 }], cause: expect.any(BufferFull) })
  })
})
