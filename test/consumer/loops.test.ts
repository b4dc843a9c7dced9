import { bytes, MessageFailed } from 'millrace'
import { expect, test } from 'vitest'
import { deferred } from '../../src/base/waiting.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { range, setUp, take, valuesOf } from './set-up.js'

describeOnEachBroker('a loop over a consumer', (target) => {
  test('gives each message with its key, headers and place', async () => {
    const { topic, send } = await setUp(target)
    await send([{ id: 1 }], { key: 'k', headers: { source: 'test' } })
    expect(await take(topic.consumer({ group: 'g' }), 1)).toEqual([
      {
        value: { id: 1 },
        key: 'k',
        headers: { source: 'test' },
        partition: 0,
        offset: 0,
        timestamp: expect.any(Number),
      },
    ])
  })

  test('does not commit the message in hand at a break or a throw', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(range(10))
    const consumer = topic.consumer({ group: 'g' })
    expect(valuesOf(await take(consumer, 3))).toEqual([0, 1, 2])
    expect(await committed()).toEqual([2])
    const throwing = async () => {
      for await (const { value } of consumer) if (value === 5) throw new Error('no')
    }
    await expect(throwing()).rejects.toThrow('no')
    expect(await topic.lag('g')).toEqual([{ partition: 0, committed: 5, end: 10, lag: 5 }])
    expect(valuesOf(await take(topic.consumer({ group: 'other' }), 1))).toEqual([0])
  })

  test('ends at its signal, and refuses a second loop meanwhile', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(range(3))
    const consumer = topic.consumer({ group: 'g' })
    const stopping = new AbortController()
    for await (const _ of consumer.messages({ signal: stopping.signal })) {
      await expect(consumer.run(() => {})).rejects.toMatchObject({ code: 'ALREADY_CONSUMING' })
      stopping.abort()
    }
    expect(await committed()).toEqual([1])
  })

  test('gives batches of one partition, with the undecodable apart', async () => {
    const { client, topic, send, committed } = await setUp(target)
    await send(range(3))
    await (await client.topic('t', { codec: bytes() })).producer().send({ value: Buffer.from('{oops') })
    await send(range(3, 4))
    const [first, second] = await take(
      topic.consumer({ group: 'g' }).batches({ maxMessages: 5, maxWaitMs: 300 }),
      2,
    )
    expect(valuesOf(first.messages)).toEqual([0, 1, 2, 4])
    expect(first).toMatchObject({
      partition: 0,
      nextOffset: 5,
      invalid: [{ offset: 3, error: expect.any(SyntaxError) }],
    })
    expect(Buffer.from(first.invalid[0].bytes).toString()).toBe('{oops')
    expect(valuesOf(second.messages)).toEqual([5, 6])
    expect(await committed()).toEqual([5])

    await expect(take(topic.consumer({ group: 'strict' }), 6)).rejects.toBeInstanceOf(MessageFailed)
    expect((await topic.lag('strict'))[0].committed).toBe(3)
    expect(valuesOf(await take(topic.consumer({ group: 'strict', onFailure: 'skip' }), 3))).toEqual([4, 5, 6])
  })

  test('waits up to maxWaitMs for a batch to fill', async () => {
    const { topic, send, faults } = await setUp(target)
    await send([0])
    const secondRead = faults.intercept('read', { when: ({ offset }) => offset === 1 }, (apply) => apply())
    const batches = take(topic.consumer({ group: 'g' }).batches({ maxMessages: 2, maxWaitMs: 50_000 }), 1)
    await secondRead.reached
    await send([1])
    expect(valuesOf((await batches)[0].messages)).toEqual([0, 1])
  })

  test("from: 'latest' gets all that is sent after assigned, also across a restart", async () => {
    const { topic, send, faults } = await setUp(target)
    await send(['old'])
    const consumer = topic.consumer({ group: 'g', from: 'latest' })
    faults.fail('groupOffsets')
    consumer.once('assigned', () => send(['new']))
    expect(valuesOf(await take(consumer, 1))).toEqual(['new'])
    expect(valuesOf(await take(consumer, 1))).toEqual(['new'])
  })

  test('starts from an offset or a time, and an idle group can be reset to either', async () => {
    const { topic, send } = await setUp(target)
    await send(range(3))
    const [{ timestamp }] = await take(topic.read({ from: { offset: 2, partition: 0 } }), 1)
    await expect.poll(Date.now).toBeGreaterThan(timestamp + 1)
    await send(range(3, 3))
    const first = async (options) => (await take(topic.consumer({ group: 'g', ...options }), 1))[0].value
    expect(await first({ from: { offset: 1, partition: 0 } })).toBe(1)
    expect(await first({ from: { timestamp: timestamp + 1 } })).toBe(3)
    await topic.resetGroup('g', { to: { offset: 5, partition: 0 } })
    expect(await first()).toBe(5)
    await topic.resetGroup('g', { to: { timestamp: timestamp + 1 } })
    for await (const { value } of topic.consumer({ group: 'g' })) {
      expect(value).toBe(3)
      await expect(topic.resetGroup('g', { to: 'earliest' })).rejects.toMatchObject({ code: 'FENCED' })
      break
    }
  })

  test('with manual commits, stores only what it is told to and never goes back by itself', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(range(10))
    const consumer = topic.consumer({ group: 'g', commit: 'manual' })
    const seen = []
    for await (const message of consumer) {
      if (seen.push(message) < 5) continue
      expect(await committed()).toEqual([undefined])
      await consumer.commit(seen[2])
      await consumer.commit(seen[1])
      break
    }
    expect(await committed()).toEqual([3])
    for await (const batch of consumer.batches({ maxMessages: 1 })) {
      await consumer.commit(seen[0])
      expect(await committed()).toEqual([3])
      await consumer.commit(batch)
      break
    }
    expect(await committed()).toEqual([4])
    await consumer.commit(seen[4])
    await consumer.commit(seen[0])
    expect(await committed()).toEqual([5])
    await expect(topic.consumer({ group: 'g' }).commit(seen[4])).rejects.toMatchObject({
      code: 'AUTO_COMMIT',
    })
  })

  test('after a seek while a read is in flight, the next message is the one sought', async () => {
    const { topic, send, committed, faults } = await setUp(target)
    await send(range(10))
    const consumer = topic.consumer({ group: 'g', commit: 'manual' })
    const [reached, gate] = [deferred(), deferred()]
    // Deaf to its signal, so that the stale answer does arrive.
    faults.intercept('read', {}, async (apply) => {
      const records = await apply()
      reached.resolve()
      return gate.promise.then(() => records)
    })
    const taken = take(consumer, 2)
    await reached.promise
    await consumer.seek({ partition: 0, offset: 7 })
    gate.resolve()
    expect(valuesOf(await taken)).toEqual([7, 8])
    expect(await committed()).toEqual([undefined])
  })

  test('seeks before the loop, and backwards from inside it', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(range(10))
    const consumer = topic.consumer({ group: 'g' })
    await consumer.seek({ partition: 0, offset: 6 })
    const seen = []
    for await (const { value } of consumer) {
      if (seen.push(value) === 4) break
      if (value === 7) await consumer.seek({ partition: 0, offset: 1 })
    }
    expect(seen).toEqual([6, 7, 1, 2])
    expect(await committed()).toEqual([2])
  })

  test('asks startAt where to begin, again if it throws, and falls back on undefined', async () => {
    const { topic, send } = await setUp(target, { partitions: 2 })
    for (const partition of range(2)) await send(range(3), { partition })
    const answers = [() => Promise.reject(new Error('database down')), () => 2]
    const startAt = (partition) => (partition === 0 ? answers.shift()() : undefined)
    const consumer = topic.consumer({ group: 'g', commit: 'manual', startAt })
    const errors = []
    consumer.on('error', ({ message }) => errors.push(message))
    const places = (await take(consumer, 4)).map(({ partition, offset }) => `${partition}:${offset}`)
    expect(places.sort()).toEqual(['0:2', '1:0', '1:1', '1:2'])
    expect(errors).toEqual(['database down'])
    await expect(take(topic.consumer({ group: 'g', startAt: () => '2' }), 1)).rejects.toThrow(/startAt/)
  })

  test('pauses one partition while the other goes on', async () => {
    const { topic, send } = await setUp(target, { partitions: 2 })
    await send(['paused'], { partition: 0 })
    await send(range(3), { partition: 1 })
    const consumer = topic.consumer({ group: 'g' })
    consumer.pause([0])
    const seen = []
    for await (const { value } of consumer) {
      if (seen.push(value) === 4) break
      if (value === 2) consumer.resume()
    }
    expect(seen).toEqual([0, 1, 2, 'paused'])
  })

  test('reads no further ahead than readAheadBytes', async () => {
    const { topic, send, faults } = await setUp(target)
    await send(range(300).map(() => 'x'.repeat(998)))
    let read = 0
    faults.intercept('read', { times: Infinity }, async (apply) => {
      const records = await apply()
      read += records.length
      return records
    })
    const leads = []
    for await (const { offset } of topic.consumer({ group: 'g', readAheadBytes: 20_000 })) {
      await new Promise(setImmediate)
      if (leads.push(read - offset - 1) === 300) break
    }
    expect(Math.max(...leads)).toBeGreaterThan(1)
    expect(Math.max(...leads)).toBeLessThanOrEqual(20)
  })

  test('reports messages that were removed unread, and resumes or fails as told', async ({ skip }) => {
    const { topic, send, link, traits, logger } = await setUp(target)
    if (!traits.promptRetention) skip(`${target.name} declares no promptRetention`)
    for (const from of [0, 5]) await send(range(5, from))
    await topic.resetGroup('g', { to: { offset: 2, partition: 0 } })
    await link.broker.trim('t', 0, 5)
    await expect.poll(async () => (await topic.describe()).partitions[0].start).toBe(5)

    const gap = { partition: 0, requested: 2, start: 5, end: 10 }
    const strict = topic.consumer({ group: 'g', onOutOfRange: 'fail' })
    await expect(take(strict, 1)).rejects.toMatchObject({ code: 'OFFSET_OUT_OF_RANGE', ...gap })
    for (const [onOutOfRange, resumedAt] of [
      [undefined, 5],
      ['latest', 10],
    ]) {
      const consumer = topic.consumer({ group: 'g', onOutOfRange })
      const gaps = []
      consumer.on('outOfRange', (each) => gaps.push(each) && onOutOfRange && send([10]))
      expect(valuesOf(await take(consumer, 1))).toEqual([resumedAt])
      expect(gaps).toEqual([{ ...gap, resumedAt }])
    }
    expect(logger.lines.warn[0]).toMatch(/offsets 2 to 4 were removed unread/)
  })
})
