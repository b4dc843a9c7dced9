import { bytes, InvalidMessage, MessageTooLarge } from 'millrace'
import { expect, test } from 'vitest'
import { deferred } from '../../src/base/waiting.js'
import { range, setUp, stored } from '../consumer/set-up.js'
import { describeOnEachBroker } from '../support/each-broker.js'

const NEVER = 3_600_000

function counting(producer) {
  const requests = []
  producer.on('delivered', (confirmation) => requests.push(confirmation))
  return { producer, requests, counts: () => requests.map(({ count }) => count) }
}

describeOnEachBroker('the background producer', (target) => {
  test('sends at batchLength, and the rest at a flush', async () => {
    const { topic } = await setUp(target)
    const { producer, counts } = counting(topic.backgroundProducer({ lingerMs: NEVER }))
    for (const value of range(2500)) await producer.send({ value })
    await expect.poll(counts).toEqual([1000, 1000])
    await producer.flush()
    expect(counts()).toEqual([1000, 1000, 500])
    expect(await stored(topic)).toEqual(range(2500))
    expect(producer.bufferedBytes).toBe(0)
  })

  test('sends a partial batch once it has lingered', async () => {
    const { topic } = await setUp(target)
    const { producer, counts } = counting(topic.backgroundProducer({ lingerMs: 100 }))
    const startedAt = performance.now()
    await producer.send({ value: 0 })
    await producer.deliver({ value: 1 })
    expect(performance.now() - startedAt).toBeGreaterThanOrEqual(100)
    expect(counts()).toEqual([2])
  })

  test('cuts messages that are too large together by bytes', async () => {
    const { topic } = await setUp(target)
    const { producer, counts } = counting(topic.backgroundProducer())
    await producer.deliver(range(3).map((index) => ({ value: String(index).repeat(400_000) })))
    expect(counts()).toEqual([2, 1])
  })

  test('refuses a whole call for a message larger than the buffer', async () => {
    const { topic, faults } = await setUp(target)
    const producer = topic.backgroundProducer({ maxBufferBytes: 1000 })
    const error = await producer.send([{ value: 1 }, { value: 'x'.repeat(1000) }]).catch((error) => error)
    expect(error).toBeInstanceOf(MessageTooLarge)
    expect(error).toMatchObject({ index: 1, size: 1050, limit: 1000 })
    await producer.flush()
    expect(faults.count('append')).toBe(0)
    await producer.deliver({ value: 'x'.repeat(950) })
  })

  test('refuses at the call a value that the codec cannot give back', async () => {
    const { topic } = await setUp(target)
    const producer = topic.backgroundProducer()
    const cycle = {}
    cycle.self = cycle
    for (const value of [cycle, { id: 1n }]) {
      for (const call of [producer.send({ value }), producer.deliver({ value })]) {
        await expect(call).rejects.toBeInstanceOf(InvalidMessage)
        await expect(call).rejects.toMatchObject({ index: 0, cause: expect.any(Error) })
      }
    }
    await producer.close()
    expect(await stored(topic)).toEqual([])
  })

  test('tells each deliver where its own messages are', async () => {
    const { topic } = await setUp(target, { partitions: 2 })
    const producer = topic.backgroundProducer()
    const to = (partition) => ({ value: 0, partition })
    const calls = [producer.send(to(0)), producer.deliver(to(0)), producer.deliver([to(0), to(1), to(0)])]
    const [, one, three] = await Promise.all(calls)
    expect(one).toEqual([{ partition: 0, baseOffset: 1, count: 1 }])
    expect(three.sort((a, b) => a.partition - b.partition)).toEqual([
      { partition: 0, baseOffset: 2, count: 2 },
      { partition: 1, baseOffset: 0, count: 1 },
    ])
    expect(await producer.deliver([])).toEqual([])
  })

  test('routes by key, and sends unkeyed batches round the partitions', async () => {
    const { topic } = await setUp(target, { partitions: 3 })
    const { producer, requests } = counting(topic.backgroundProducer({ batchLength: 10, lingerMs: NEVER }))
    await producer.deliver(range(30).map((value) => ({ value })))
    expect(requests.map(({ partition }) => partition).sort()).toEqual([0, 1, 2])
    const [{ partition }] = await producer.deliver(range(10).map((value) => ({ value, key: 'k' })))
    expect(partition).toBe(topic.partitionFor('k'))
  })

  test('keeps to maxInFlight, with one request for each partition', async () => {
    const { topic, faults } = await setUp(target, { partitions: 6 })
    const busy = []
    const snapshots = []
    faults.intercept('append', { times: Infinity }, async (apply, [{ partition }]) => {
      busy.push(partition)
      snapshots.push([...busy])
      return apply().finally(() => busy.splice(busy.indexOf(partition), 1))
    })
    const producer = topic.backgroundProducer({ batchLength: 1, maxInFlight: 3 })
    await producer.deliver(range(30).map((value) => ({ value, partition: Math.floor(value / 5) })))
    expect(Math.max(...snapshots.map(({ length }) => length))).toBe(3)
    expect(snapshots.filter((each) => new Set(each).size < each.length)).toEqual([])
  })

  test('keeps the order of calls whose encodings finish out of order', async () => {
    const gates = range(3).map(() => deferred())
    const codec = {
      encode: (value) => gates[value].promise.then(() => String(value)),
      decode: (payload) => Number(Buffer.from(payload)),
    }
    const { topic } = await setUp(target, { codec })
    const producer = topic.backgroundProducer({ whenFull: 'reject' })
    const calls = Promise.allSettled([...range(3).map((value) => producer.send({ value })), producer.flush()])
    gates[2].resolve()
    gates[1].reject(new Error('no'))
    setImmediate(gates[0].resolve)
    expect((await calls).map(({ reason }) => reason?.code)).toEqual([
      undefined,
      'INVALID_MESSAGE',
      undefined,
      undefined,
    ])
    expect(await stored(topic)).toEqual([0, 2])
  })

  test('stores what a value was at the call, though the caller reuses its bytes', async () => {
    const { topic } = await setUp(target, { codec: bytes() })
    const producer = topic.backgroundProducer()
    const value = new Uint8Array(1)
    for (value[0] of range(3)) await producer.send({ value })
    await producer.close()
    expect((await stored(topic)).map(([byte]) => byte)).toEqual([0, 1, 2])
  })

  test('flushes what came before it, without waiting for what comes after', async () => {
    const { topic, faults } = await setUp(target)
    const producer = topic.backgroundProducer()
    const second = faults.hold('append', { skip: 1 })
    await producer.send({ value: 0 })
    const flushed = producer.flush()
    await producer.send({ value: 1 })
    await Promise.all([flushed, second.reached])
    expect(await stored(topic)).toEqual([0])
  })

  test('drains when it or its client closes, and then takes no more', async () => {
    const { client, topic, another } = await setUp(target)
    const [first, second] = range(2).map(() => topic.backgroundProducer({ lingerMs: NEVER }))
    await Promise.all([first.send({ value: 0 }), second.send({ value: 1 })])
    await first.close()
    await client.close()
    expect(await stored((await another()).topic)).toEqual([0, 1])
    for (const producer of [first, second]) {
      await expect(producer.send({ value: 2 })).rejects.toMatchObject({ code: 'CLOSED' })
    }
  })

  test('names an option that it cannot use', async () => {
    const { topic } = await setUp(target)
    const bad = {
      whenFull: 'drop',
      maxInFlight: 0,
      maxBufferBytes: -1,
      deliveryTimeoutMs: '1',
      linger: 1,
      retry: 3,
    }
    for (const [option, value] of Object.entries(bad)) {
      expect(() => topic.backgroundProducer({ [option]: value })).toThrow(new RegExp(`^${option} `))
    }
  })
})
