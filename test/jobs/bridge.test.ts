import { text } from 'millrace'
import { expect, test } from 'vitest'
import { all, DAY, failureOf, job, payloadsOf, range, virtualJobs } from './set-up.js'

async function bridged(values, settings?, partitions = 1) {
  const kit = await virtualJobs(settings)
  const topic = await kit.client.topic('orders', { partitions })
  const send = (some) => topic.producer().send(some.map((value) => ({ value, key: String(value) })))
  await send(values)
  return {
    ...kit,
    topic,
    send,
    bridge: (options = {}) =>
      kit.jobs.bridge(topic, { group: 'g', map: ({ value }) => job(value), ...options }),
    made: async () => payloadsOf(await all(kit.jobs.list())),
  }
}

const sorted = (numbers) => numbers.toSorted((a, b) => a - b)

test('it makes one job of each message that map wants, and commits', async () => {
  const { bridge, send, made, topic, settle } = await bridged(range(10), undefined, 3)
  const running = bridge({ map: async ({ value }) => (value === 3 ? undefined : job(value)) })
  await settle()
  await send([10, 11])
  await settle()
  await running.close()
  await running.ended
  expect(sorted(await made())).toEqual(range(12).filter((n) => n !== 3))
  expect((await topic.lag('g')).map(({ lag }) => lag)).toEqual([0, 0, 0])
})

test('messages that the group delivers again make no second job, however much later', async () => {
  const { bridge, send, made, topic, settle, advance } = await bridged(range(3))
  const first = bridge()
  await settle()
  await first.close()
  await advance(90 * DAY)
  await topic.resetGroup('g', { to: 'earliest' })
  await send([3])
  bridge()
  await settle()
  expect(await made()).toEqual(range(4))
})

test('a lost answer makes no second job, with no retry policy', async () => {
  const { bridge, made, failNext, settle } = await bridged(range(3))
  for (const fault of ['lost-answer', 'unavailable', 'lost-answer']) failNext('append', fault)
  bridge()
  await settle()
  expect(await made()).toEqual(range(3))
})

test('it waits while the queue is full, and keeps the order', async () => {
  const { jobs, bridge, made, work, advance, settle } = await bridged(range(30), { maxDepth: 4 })
  bridge()
  await advance(60_000)
  expect(await made()).toEqual(range(4))
  const runs = []
  work(async ({ payload }) => {
    const { ready, leased } = await jobs.counts('q')
    runs.push(ready + leased <= 4 && payload)
  })
  await settle()
  expect(runs).toEqual(range(30))
})

test('it closes at once while it waits for room, and the next goes on from there', async () => {
  const { jobs, bridge, made, settle } = await bridged(range(5), { maxDepth: 2 })
  const first = bridge()
  await settle()
  await Promise.all([first.close({ timeoutMs: DAY }), first.close({ timeoutMs: DAY })])
  await jobs.configure('q', { maxDepth: null })
  bridge()
  await settle()
  expect(await made()).toEqual(range(5))
})

test('map may close its own bridge', async () => {
  const { bridge, made, settle } = await bridged(range(3))
  const first = bridge({ map: async () => void (await first.close({ timeoutMs: DAY })) })
  await first.ended
  bridge()
  await settle()
  expect(await made()).toEqual(range(3))
})

const FAULTS = {
  'map throws': ({ value }) => (value === 1 ? Promise.reject(new Error('bad')) : job(value)),
  'its job is refused': ({ value }) => job(value, { priority: value === 1 ? 99 : 5 }),
}

test.for(Object.keys(FAULTS))('it stops at a message where %s, and loses nothing', async (fault) => {
  const { bridge, made, settle, logger } = await bridged(range(3))
  const error = await failureOf(bridge({ map: FAULTS[fault] }).ended)
  expect(error).toMatchObject({ code: 'BRIDGE_FAILED', message: expect.stringContaining('offset 1') })
  expect([await made(), logger.lines.error]).toEqual([[0], [expect.stringContaining('has stopped')]])
  bridge()
  await settle()
  expect(await made()).toEqual(range(3))
})

test.for(Object.keys(FAULTS))('it can skip one where %s, and one that it cannot decode', async (fault) => {
  const { client, bridge, send, made, settle } = await bridged(range(3))
  await (await client.topic('orders', { codec: text() })).producer().send([{ value: '{oops' }])
  await send([4])
  const skipped = []
  bridge({ map: FAULTS[fault], onFailure: 'skip' }).on('skipped', ({ offset }) => skipped.push(offset))
  await settle()
  expect([await made(), skipped]).toEqual([
    [0, 2, 4],
    [1, 3],
  ])
})
