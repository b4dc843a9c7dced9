import { Cancelled, Closed, InvalidOption, OffsetOutOfRange, text } from 'millrace'
import { expect, test } from 'vitest'
import { openClient, openFaultyClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { numbered, range, readAll, valuesIn } from './helpers.js'

async function filled(url, count, partitions = 1) {
  const opened = await openFaultyClient(url)
  const topic = await opened.client.topic('events', { partitions })
  await topic.producer().send(range(count).map((value) => ({ value, partition: value % partitions })))
  return { ...opened, topic }
}

describeOnEachBroker('reading without a group', (target) => {
  test('gives each message whole, and stores nothing', async () => {
    const { topic } = await filled(await target.freshUrl(), 0, 2)
    const full = { value: { n: 1 }, key: 'ключ', headers: { trace: 'é' }, partition: 1 }
    await topic.producer().send([full, { value: null, partition: 1 }])
    const timestamp = expect.closeTo(Date.now(), -5)
    expect(await readAll(topic)).toEqual([
      { ...full, offset: 0, timestamp },
      { value: null, key: undefined, headers: {}, partition: 1, offset: 1, timestamp },
    ])
    expect(await topic.groups()).toEqual([])
  })

  test('starts at an offset, a time or the end', async () => {
    const { topic } = await filled(await target.freshUrl(), 6, 2)
    expect(await valuesIn(topic, { from: { offset: 1 }, partition: 1 })).toEqual([3, 5])
    expect(await valuesIn(topic, { from: { offset: 2, partition: 0 } })).toEqual([4])
    expect(await valuesIn(topic, { from: 'latest' })).toEqual([])
    const timestamp = Math.max(...(await readAll(topic)).map((message) => message.timestamp)) + 1
    await expect.poll(() => Date.now()).toBeGreaterThan(timestamp)
    await topic.producer().send({ value: 'later' })
    expect(await valuesIn(topic, { from: { timestamp } })).toEqual(['later'])
  })

  test('ends with what was stored when it began', async () => {
    const { topic } = await filled(await target.freshUrl(), 12_000)
    const values = []
    for await (const { value } of topic.read()) {
      if (values.push(value) === 1) await topic.producer().send({ value: 'too late' })
    }
    expect(values).toEqual(range(12_000))
  })

  test('follows the topic until its signal fires', async () => {
    const { topic } = await filled(await target.freshUrl(), 1)
    const controller = new AbortController()
    const values = []
    for await (const { value } of topic.read({ follow: true, signal: controller.signal })) {
      if (values.push(value) < 3) await topic.producer().send({ value: value + 1 })
      else setImmediate(() => controller.abort())
    }
    expect(values).toEqual([0, 1, 2])
  })

  test('lag counts what a group has not committed, and creates no group', async () => {
    const { topic } = await filled(await target.freshUrl(), 5, 2)
    expect(await topic.lag('billing')).toEqual([
      { partition: 0, committed: undefined, end: 3, lag: 3 },
      { partition: 1, committed: undefined, end: 2, lag: 2 },
    ])
    expect(await topic.groups()).toEqual([])
    await topic.resetGroup('billing', { to: { offset: 2 }, partition: 0 })
    expect((await topic.lag('billing'))[0]).toEqual({ partition: 0, committed: 2, end: 3, lag: 1 })
  })
})

test('a read that is cut short fails rather than look complete', async () => {
  const { client, topic } = await filled('memory:', 10)
  const controller = new AbortController()
  const [cancelled, closed] = [topic.read({ signal: controller.signal }), topic.read()]
  await Promise.all([cancelled.next(), closed.next()])
  controller.abort()
  await expect(cancelled.next()).rejects.toThrow(Cancelled)
  await client.close()
  await expect(closed.next()).rejects.toThrow(Closed)
})

test('a follower outlives an outage, and ends when the client closes', async () => {
  const { client, topic, faults } = await filled('memory:', 1)
  faults.fail('read', { times: 2 })
  const reader = topic.read({ follow: true })
  expect((await reader.next()).value).toMatchObject({ value: 0 })
  const [last] = await Promise.all([reader.next(), client.close()])
  expect(last.done).toBe(true)
})

test('an undecodable message stops the read, or goes to onInvalid', async () => {
  const { client } = await openClient('memory:')
  const raw = await client.topic('mixed', { codec: text() })
  await raw.producer().send(['1', '{oops', '3'].map((value) => ({ value })))
  const topic = await client.topic('mixed')
  await expect(valuesIn(topic)).rejects.toMatchObject({ code: 'MESSAGE_FAILED', offset: 1 })
  const invalid = []
  expect(await valuesIn(topic, { onInvalid: (message) => invalid.push(message) })).toEqual([1, 3])
  expect(invalid).toMatchObject([
    { offset: 1, bytes: new TextEncoder().encode('{oops'), error: expect.any(SyntaxError) },
  ])
})

test('removed messages are reported, never skipped in silence, and are no part of the lag', async () => {
  const { topic, link, logger } = await filled('memory:', 5)
  await topic.producer().send(numbered(2))
  await link.broker.trim('events', 0, 5)
  expect(await valuesIn(topic)).toEqual([0, 1])
  expect(logger.lines.warn).toEqual([])
  expect(await valuesIn(topic, { from: { offset: 2 } })).toEqual([0, 1])
  expect(logger.lines.warn).toEqual([expect.stringContaining('offsets 2 to 4 were removed unread')])
  for (const offset of [2, 8]) {
    await expect(valuesIn(topic, { from: { offset }, onOutOfRange: 'fail' })).rejects.toThrow(
      OffsetOutOfRange,
    )
  }
  expect(await topic.lag('new')).toMatchObject([{ end: 7, lag: 2 }])
})

test.each([{ from: 'start' }, { from: { offset: 1 } }, { partition: 2 }, { follow: 'no' }, { group: 'a' }])(
  'read(%o) is refused',
  async (options) => {
    const { topic } = await filled('memory:', 0, 2)
    expect(() => topic.read(options)).toThrow(InvalidOption)
  },
)
