import { bytes, InvalidMessage, InvalidOption, LIMITS, MessageTooLarge, ProducerSendFailed } from 'millrace'
import { describe, expect, test } from 'vitest'
import { openFaultyClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { failureOf, numbered, range, readAll, skippingClock, valuesIn } from '../topic/helpers.js'

const retry = { maxAttempts: 3, initialBackoffMs: 1 }
const counts = (confirmations) => confirmations.map(({ count }) => count)

async function open(url, topicOptions = {}, clientOptions = {}) {
  const opened = await openFaultyClient(url, clientOptions)
  return { ...opened, topic: await opened.client.topic('orders', topicOptions) }
}

describeOnEachBroker('the direct producer', (target) => {
  test('2,500 messages make three requests and three confirmations', async () => {
    const { topic, faults } = await open(await target.freshUrl())
    expect(await topic.producer().send(numbered(2500))).toEqual([
      { partition: 0, baseOffset: 0, count: 1000 },
      { partition: 0, baseOffset: 1000, count: 1000 },
      { partition: 0, baseOffset: 2000, count: 500 },
    ])
    expect(faults.count('append')).toBe(3)
    expect(await valuesIn(topic)).toEqual(range(2500))
  })

  test("a failure leaves a tail of each partition, and resending it keeps every key's order", async () => {
    const { topic, faults } = await open(await target.freshUrl(), { partitions: 3 })
    const producer = topic.producer({ batchLength: 10 })
    const messages = range(200).map((value) => ({ value, key: `key-${value % 11}` }))
    faults.fail('append', { skip: 9 })
    const { committed, failed } = await failureOf(producer.send(messages))
    const stored = new Set(await valuesIn(topic))
    expect(counts(committed).reduce((sum, count) => sum + count)).toBe(stored.size)
    expect(failed).toEqual(messages.filter(({ value }) => !stored.has(value)))

    await producer.send(failed)
    for (const partition of range(3)) {
      const expected = messages.filter(({ key }) => topic.partitionFor(key) === partition)
      expect(await readAll(topic, { partition })).toMatchObject(expected)
    }
  })

  test('a lost answer never stores a request twice', async () => {
    const { topic, faults, traits } = await open(await target.freshUrl())
    faults.loseAnswer('append')
    const messages = numbered(3)
    const { unconfirmed } = await topic.producer({ retry }).trySend(messages)
    expect(unconfirmed).toEqual(traits.deduplicatesAppends ? [] : messages)
    expect(await valuesIn(topic)).toEqual([0, 1, 2])
  })

  test('three legal messages that are too large together are cut by bytes', async () => {
    const { topic } = await open(await target.freshUrl(), { codec: bytes() }, { durability: 'relaxed' })
    const value = new Uint8Array(23_000_000).fill(7)
    expect(counts(await topic.producer().send([{ value }, { value }, { value }]))).toEqual([2, 1])
    expect((await valuesIn(topic)).map((read) => Buffer.compare(read, value))).toEqual([0, 0, 0])
  })
})

describe('cutting and routing', () => {
  test.each([
    [{ batchLength: 0 }, 2500, [2500]],
    [{ batchLength: 2 }, 5, [2, 2, 1]],
    [{ batchBytes: 100 }, 5, [2, 2, 1]],
    [{ batchBytes: 1 }, 2, [1, 1]],
    [{}, 0, []],
  ])('%o cuts %d messages into %o', async (options, count, expected) => {
    const { topic } = await open('memory:')
    expect(counts(await topic.producer(options).send(numbered(count)))).toEqual(expected)
  })

  test('each request is awaited before the next starts', async () => {
    const { topic, faults } = await open('memory:', { partitions: 2 })
    const held = faults.hold('append')
    const sending = topic.producer({ batchLength: 1 }).send(numbered(3))
    await held.reached
    expect(await valuesIn(topic)).toEqual([])
    expect(faults.count('append')).toBe(1)
    held.end()
    expect(await sending).toHaveLength(3)
  })

  test('unkeyed requests go round the partitions, from call to call', async () => {
    const { topic } = await open('memory:', { partitions: 3 })
    const producer = topic.producer({ batchLength: 2 })
    const confirmations = [...(await producer.send(numbered(8))), ...(await producer.send({ value: 8 }))]
    expect(confirmations.map(({ partition }) => partition)).toEqual([0, 1, 2, 0, 1])
  })

  test('keys route by XXH32, and a named partition overrides the key', async () => {
    const { topic } = await open('memory:', { partitions: 7 })
    const sent = await topic.producer().send([
      { value: 1, key: 'abc' },
      { value: 2, key: 'abc', partition: 6 },
    ])
    expect(sent.map(({ partition }) => partition)).toEqual([0x32d153ff % 7, 6])
  })

  test('a message object may be reused as soon as send returns', async () => {
    const { topic } = await open('memory:', { partitions: 7 })
    const producer = topic.producer()
    const message = {}
    await Promise.all(
      range(20).map((value) => producer.send(Object.assign(message, { value, key: `k${value}` }))),
    )
    const stored = await readAll(topic)
    expect(stored).toHaveLength(20)
    for (const { value, partition } of stored) expect(partition).toBe(topic.partitionFor(`k${value}`))
  })
})

describe('failures', () => {
  test.each([
    ['fail', 0],
    ['loseAnswer', 2],
  ])('after %s nothing more is sent, and %d messages are unconfirmed', async (fault, doubtful) => {
    const { topic, faults } = await open('memory:')
    const messages = numbered(7)
    faults[fault]('append', { skip: 1 })
    const error = await failureOf(topic.producer({ batchLength: 2 }).send(messages))
    expect(error).toBeInstanceOf(ProducerSendFailed)
    expect(error.committed).toEqual([{ partition: 0, baseOffset: 0, count: 2 }])
    expect(error.failed.map((message) => messages.indexOf(message))).toEqual([2, 3, 4, 5, 6])
    expect(error.unconfirmed).toEqual(messages.slice(2, 2 + doubtful))
    expect(error.cause.unconfirmed).toBe(doubtful > 0)
    expect(faults.count('append')).toBe(2)
  })

  test('when one of two partitions fails once, only its part is sent again', async () => {
    const { topic, faults } = await open('memory:', { partitions: 2 }, { retry })
    faults.fail('append', { when: ({ partition }) => partition === 1 })
    await topic.producer().send(range(4).map((value) => ({ value, partition: value % 2 })))
    expect(faults.count('append')).toBe(3)
    expect((await valuesIn(topic)).sort()).toEqual([0, 1, 2, 3])
  })

  test("onUnconfirmed: 'resend' accepts a duplicate", async () => {
    const { topic, faults } = await open('memory:')
    faults.loseAnswer('append')
    await topic.producer({ retry, onUnconfirmed: 'resend' }).send(numbered(2))
    expect(await valuesIn(topic)).toEqual([0, 1, 0, 1])
  })

  test('a signal in mid-request leaves that request unconfirmed', async () => {
    const { topic, faults } = await open('memory:')
    const controller = new AbortController()
    faults.hold('append').reached.then(() => controller.abort())
    const result = await topic.producer({ batchLength: 1 }).trySend(numbered(2), controller)
    expect(result).toMatchObject({ committed: [], failed: numbered(2), unconfirmed: numbered(1) })
  })

  test('closing the client waits for a send under way, and refuses the next', async () => {
    const { client, topic } = await open('memory:')
    const producer = topic.producer({ batchLength: 1 })
    const [sent] = await Promise.all([producer.send(numbered(50)), client.close()])
    expect(sent).toHaveLength(50)
    const refused = await producer.trySend({ value: 1 })
    expect(refused).toMatchObject({
      failed: [{ value: 1 }],
      unconfirmed: [],
      error: { cause: { code: 'CLOSED' } },
    })
  })

  test.each([
    [null, /must be an object with a value/],
    [{ key: 'a' }, /must be an object with a value/],
    [{ value: 1, key: '' }, /its key must be/],
    [{ value: 1, key: 7 }, /its key must be/],
    [{ value: 1, key: '\ud800' }, /well-formed/],
    [{ value: 1, key: 'é'.repeat(128) }, /256 bytes and the limit is 255/],
    [{ value: 1, partition: 1 }, /partition must be a whole number from 0 to 0/],
    [{ value: 1, headers: { a: '' } }, /its header "a"/],
    [{ value: 1, headers: new Map() }, /object of strings/],
    [{ value: 1, headers: { 'millrace-key': 'a' } }, /reserved/],
  ])('%o fails the call before anything is sent', async (bad, problem) => {
    const { topic, faults } = await open('memory:')
    const messages = [...numbered(2), bad]
    const { error, ...outcome } = await topic.producer({ batchLength: 1 }).trySend(messages)
    expect(error).toBeInstanceOf(InvalidMessage)
    expect(error).toMatchObject({ index: 2, message: expect.stringMatching(problem) })
    expect(outcome).toEqual({ committed: [], failed: messages, unconfirmed: [] })
    expect(faults.count('append')).toBe(0)
  })

  test('a message that is too large alone is refused with its index, size and the limit', async () => {
    const { topic, faults } = await open('memory:', { codec: bytes() })
    const limit = LIMITS.payloadBytes
    const error = await failureOf(
      topic.producer().send([1, limit + 1].map((size) => ({ value: new Uint8Array(size) }))),
    )
    expect(error).toBeInstanceOf(MessageTooLarge)
    expect(error).toMatchObject({ index: 1, size: limit + 1, limit })
    expect(faults.count('append')).toBe(0)
  })

  test('a key beside the message, where it would be dropped, is refused by both producers', async () => {
    const { topic } = await open('memory:')
    const background = topic.backgroundProducer()
    const calls = [
      [topic.producer(), 'send'],
      [background, 'send'],
      [background, 'deliver'],
    ]
    for (const [producer, call] of calls) {
      await expect(producer[call]({ value: 1 }, { key: 'k' })).rejects.toMatchObject({ option: 'key' })
    }
    await background.close()
    expect((await topic.describe()).sizeBytes).toBe(0)
  })

  test('a controller in place of its signal is refused', async () => {
    const { topic } = await open('memory:')
    const options = { signal: new AbortController() }
    await expect(topic.producer().send({ value: 1 }, options)).rejects.toThrow('must be an AbortSignal')
    expect(() => topic.consumer({ group: 'g' }).messages(options)).toThrow('must be an AbortSignal')
  })

  test.each([{ batchLength: -1 }, { lingerMs: -1 }, { linger: 5 }, { onUnconfirmed: 'retry' }])(
    'the options %o are refused',
    async (options) => {
      const { topic } = await open('memory:')
      expect(() => topic.producer(options)).toThrow(InvalidOption)
    },
  )
})

describe('lingerMs', () => {
  async function lingering() {
    const clock = skippingClock()
    const { topic, faults } = await open('memory:', {}, { runtime: { clock } })
    return { clock, faults, producer: topic.producer({ lingerMs: 100, batchLength: 1 }) }
  }

  test('waits out what is left of the gap, once, before the first request', async () => {
    const { clock, producer } = await lingering()
    await producer.send(numbered(3))
    expect(clock.waits).toEqual([])
    clock.advance(30)
    await producer.send(numbered(3))
    clock.advance(100)
    await producer.send(numbered(3))
    expect(clock.waits).toEqual([70])
  })

  test('counts from the last request that succeeded', async () => {
    const { clock, faults, producer } = await lingering()
    await producer.send(numbered(1))
    faults.fail('append')
    await failureOf(producer.send(numbered(1)))
    await producer.send(numbered(1))
    expect(clock.waits).toEqual([100])
  })

  test('concurrent callers wait for the same instant', async () => {
    const { clock, producer } = await lingering()
    await producer.send(numbered(1))
    clock.advance(40)
    await Promise.all(range(3).map((value) => producer.send({ value })))
    expect(clock.waits).toEqual([60, 60, 60])
  })

  test('does not outlast the client', async () => {
    const { client, topic } = await open('memory:')
    const producer = topic.producer({ lingerMs: 1e7 })
    await producer.send({ value: 0 })
    const [result] = await Promise.all([producer.trySend({ value: 1 }), client.close({ timeoutMs: 10 })])
    expect(result).toMatchObject({ failed: [{ value: 1 }], unconfirmed: [] })
  })
})
