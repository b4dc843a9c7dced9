import { setTimeout as realSleep } from 'node:timers/promises'
import { ProducerSendFailed } from 'millrace'
import { createTestClient } from 'millrace/testing'
import { describe, expect, test } from 'vitest'
import { stored } from '../consumer/set-up.js'
import { aborted, DAY, deferred, failureOf, HOUR, job, range, START, virtualJobs } from '../jobs/set-up.js'
import { startSource } from '../support/processes.js'

const never = () => new Promise(() => {})
const PATIENT = { handlerWaitMs: 30_000 }

async function withTopic(options?, topicOptions = {}) {
  const kit = await virtualJobs(undefined, options)
  const topic = await kit.client.topic('t', topicOptions)
  return { ...kit, topic, send: (values) => topic.producer().send(values.map((value) => ({ value }))) }
}

/** The ways in which user code is called with a value that was sent or enqueued. */
const CALLERS = {
  'a job handler': ({ work, add }, call) => [work(({ payload }) => call(payload)), add],
  'a consumer handler': ({ topic, send }, call) => {
    const consumer = topic.consumer({ group: 'g' })
    void consumer.run(({ value }) => call(value))
    return [consumer, (value) => send([value])]
  },
  "a consumer loop's body": ({ topic, send }, call) => {
    const consumer = topic.consumer({ group: 'g' })
    const loop = async () => {
      for await (const { value } of consumer) await call(value)
    }
    void loop()
    return [consumer, (value) => send([value])]
  },
  "a bridge's map": ({ jobs, topic, send }, call) => [
    jobs.bridge(topic, { group: 'g', map: async ({ value }) => void (await call(value)) }),
    (value) => send([value]),
  ],
}

describe.for(Object.keys(CALLERS))('%s', (name) => {
  test('that does real I/O is waited for', async () => {
    const kit = await withTopic(PATIENT)
    const done = []
    const [, give] = CALLERS[name](kit, (value) => realSleep(20).then(() => done.push(value)))
    for (const value of range(3)) await give(value)
    await kit.settle()
    expect(done).toEqual(range(3))
  })

  test('that waits for the test lets time move, and runs once', async () => {
    const kit = await withTopic()
    const gate = deferred()
    const calls = []
    const [, give] = CALLERS[name](kit, (value) => calls.push(value) && gate.promise)
    for (const value of range(2)) await give(value)
    await kit.advance(HOUR)
    expect(calls).toEqual([0])
    gate.resolve()
    await kit.settle()
    expect(calls).toEqual([0, 1])
  })

  test.for(['its owner', 'the client'])('that is stuck does not hang the close of %s', async (which) => {
    const kit = await withTopic()
    const started = deferred()
    const [owner, give] = CALLERS[name](kit, () => never(started.resolve()))
    await give(0)
    await started.promise
    await (which === 'the client' ? kit.client : owner).close({ timeoutMs: 20 })
    expect(kit.elapsed()).toBe(0)
  })
})

describe('time', () => {
  test('moves only when told, and stamps messages', async () => {
    const { topic, send, advance, now } = await withTopic()
    await send([1])
    await advance(DAY)
    await send([2])
    const times = []
    for await (const { timestamp } of topic.read({ from: 'earliest', follow: false })) times.push(timestamp)
    expect([times, now()]).toEqual([[START, START + DAY], START + DAY])
  })

  test('a year passes with consumers, a bridge and workers running', async () => {
    const { jobs, topic, work, advance } = await withTopic({}, { partitions: 2 })
    const producer = topic.backgroundProducer()
    const seen = []
    for (const _ of range(2)) void topic.consumer({ group: 'g' }).run(({ value }) => void seen.push(value))
    jobs.bridge(topic, { group: 'b', map: ({ value }) => job(value, { queue: 'bridged' }) })
    work(({ schedule }) => producer.send({ value: new Date(schedule.tick).getUTCMonth() }))
    await jobs.schedule('monthly', { cron: '0 12 1 * *', job: job() })
    await advance(365 * DAY)
    expect([seen, (await jobs.counts('bridged')).ready]).toEqual([range(12), 12])
    expect((await topic.lag('g')).map(({ lag }) => lag)).toEqual([0, 0])
  })

  test('retention follows it', async () => {
    const { topic, send, advance } = await withTopic({}, { retentionMs: 2 * DAY })
    await send(['old'])
    await advance(DAY)
    expect(await stored(topic)).toEqual(['old'])
    await advance(2 * DAY)
    expect(await stored(topic)).toEqual([])
  })

  test('the default linger is skipped, and one that was set is kept', async () => {
    const { topic, advance } = await withTopic()
    await topic.backgroundProducer().deliver({ value: 1 })
    await topic.backgroundProducer({ lingerMs: 500 }).send({ value: 2 })
    await advance(499)
    expect(await stored(topic)).toEqual([1])
    await advance(1)
    expect(await stored(topic)).toEqual([1, 2])
  })

  test('a close deadline does not run out in real time while the test is advancing', async () => {
    const { add, work, advance, elapsed } = await virtualJobs(undefined, { handlerWaitMs: 200 })
    const started = deferred()
    const ends = []
    const worker = work((running) => aborted(running, started.resolve()).then(() => ends.push(elapsed())))
    await add()
    await started.promise
    const closing = worker.close({ timeoutMs: 20 })
    await advance(20)
    await closing
    expect(ends).toEqual([20])
  })

  test.for([
    [3, [0, 0, 0]],
    [Infinity, [0, 1000, 2000]],
  ])(
    "the backoff of a consumer's %d attempts is skipped unless they are endless",
    async ([maxAttempts, times]) => {
      const { topic, send, advance, elapsed } = await withTopic()
      const tries = []
      const retry = { maxAttempts, initialBackoffMs: 1000, maxBackoffMs: 1000, jitter: false }
      void topic
        .consumer({ group: 'g' })
        .run(() => Promise.reject(tries.push(elapsed())), { retry, onFailure: 'skip' })
      await send([1])
      await advance(2500)
      expect(tries).toEqual(times)
    },
  )

  test('a handler may advance it', async () => {
    const { jobs, add, work, advance, elapsed } = await virtualJobs()
    work(() => advance(HOUR).then(elapsed))
    expect(await jobs.result(await add())).toBe(HOUR)
  })
})

describe('failNext', () => {
  const retry = { maxAttempts: 3, initialBackoffMs: HOUR, maxBackoffMs: HOUR }

  test.for([
    ['unavailable', undefined, { failed: 1, unconfirmed: 0, stored: [] }],
    ['overloaded', retry, { failed: 0, unconfirmed: 0, stored: [1] }],
    ['lost-answer', undefined, { failed: 1, unconfirmed: 1, stored: [1] }],
    ['lost-answer', retry, { failed: 1, unconfirmed: 1, stored: [1] }],
  ])('a send that meets %s, with the policy %j', async ([fault, retry, expected]) => {
    const { topic, failNext } = await withTopic({ retry })
    failNext('append', fault)
    const { failed, unconfirmed } = await topic.producer().trySend([{ value: 1 }])
    expect({ failed: failed.length, unconfirmed: unconfirmed.length, stored: await stored(topic) }).toEqual(
      expected,
    )
  })

  test('skip lets calls pass, and a fault strikes once', async () => {
    const { topic, send, failNext } = await withTopic()
    failNext('append', 'unavailable', { skip: 1 })
    await send([1])
    expect(await failureOf(send([2]))).toBeInstanceOf(ProducerSendFailed)
    await send([3])
    expect(await stored(topic)).toEqual([1, 3])
  })

  test('the background producer resends after a lost answer, which duplicates as on Iggy', async () => {
    const { topic, failNext } = await withTopic()
    failNext('append', 'lost-answer')
    await topic.backgroundProducer().deliver({ value: 1 })
    expect(await stored(topic)).toEqual([1, 1])
  })

  test.for(['join', 'sync', 'read', 'commit'])(
    'a consumer gets over a lost answer to %s',
    async (operation) => {
      const { topic, send, failNext, advance } = await withTopic()
      await send(range(3))
      failNext(operation, 'lost-answer')
      const seen = []
      void topic.consumer({ group: 'g' }).run(({ value }) => void seen.push(value))
      await advance(60_000)
      expect([seen, await topic.lag('g')]).toMatchObject([range(3), [{ lag: 0 }]])
    },
  )

  test('a misspelt operation or fault is refused', async () => {
    const { failNext } = await virtualJobs()
    expect(() => failNext('apend', 'unavailable')).toThrow(/operation/)
    expect(() => failNext('append', 'lost')).toThrow(/fault/)
  })
})

test('the same seed gives the same ids and jitter, and another gives others', async () => {
  const run = async (seed) => {
    const { add, work, advance, elapsed } = await virtualJobs(undefined, { seed })
    const runs = []
    for (const _ of range(2)) work(({ id }) => Promise.reject(runs.push(`${id} at ${elapsed()}`)))
    for (const n of range(3)) await add(n)
    await advance(DAY)
    return runs
  }
  const [first, again, other] = [await run(7), await run(7), await run(8)]
  expect(first).toHaveLength(9)
  expect(again).toEqual(first)
  expect(other.filter((line) => first.includes(line))).toEqual([])
})

test('test clients share nothing, and start at the real time', async () => {
  const before = Date.now()
  const [one, other] = [await createTestClient(), await createTestClient()]
  await one.client.topic('t')
  expect(await other.client.topics()).toEqual([])
  expect(one.now()).toBeGreaterThanOrEqual(before)
  await Promise.all([one.close(), other[Symbol.asyncDispose]()])
})

test('a test that forgets to close still exits', async () => {
  const source = `
    import { createTestClient } from 'millrace/testing'
    const { client, settle } = await createTestClient()
    ;(await client.jobs()).worker({ queues: ['q'], handlers: { t() {} } })
    ;(await client.topic('t')).consumer({ group: 'g' }).run(() => {})
    await settle()
    console.log('settled')`
  expect(await startSource(source).succeeded()).toEqual(['settled'])
})
