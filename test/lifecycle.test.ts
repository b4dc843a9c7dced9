import { getEventListeners } from 'node:events'
import { expect, test } from 'vitest'
import { systemClock } from '../src/base/runtime.js'
import { deferred } from '../src/base/waiting.js'
import { range, setUp, stored, take, valuesOf } from './consumer/set-up.js'
import { describeOnEachBroker } from './support/each-broker.js'
import { startSource } from './support/processes.js'

// Longer than a test may take, so a close that sat it out would fail.
const patiently = { timeoutMs: 600_000 }
const nextTurn = () => new Promise(setImmediate)

describeOnEachBroker('closing', (target) => {
  test('waits for a running handler, commits it and flushes what it sent', async () => {
    const { client, topic, send, another } = await setUp(target)
    await send(range(3))
    const followUps = (await client.topic('follow-ups')).backgroundProducer({ lingerMs: 600_000 })
    const [started, gate] = [deferred(), deferred()]
    const run = topic.consumer({ group: 'g' }).run(async ({ value }) => {
      started.resolve()
      await gate.promise
      await followUps.send({ value })
    })
    await started.promise
    setTimeout(gate.resolve, 50)
    await Promise.all([client.close(), client.close(), run])
    const later = await another()
    expect((await later.topic.lag('g'))[0].committed).toBe(1)
    expect(await stored(await later.client.topic('follow-ups'))).toEqual([0])
  })

  test('at its deadline, fires the signal of a handler that is stuck and leaves its message', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(range(3))
    const consumer = topic.consumer({ group: 'g' })
    const stuck = deferred()
    const run = consumer.run(
      ({ value }, { signal }) => value === 1 && new Promise(() => stuck.resolve(signal)),
    )
    const signal = await stuck.promise
    await Promise.all([consumer.close(patiently), consumer.close({ timeoutMs: 20 }), run])
    expect([signal.aborted, await committed()]).toEqual([true, [1]])
    await expect(consumer.run(() => {})).rejects.toMatchObject({ code: 'CLOSED' })
  })

  test.for(['consumer', 'client'])(
    'the %s from inside a handler waits for the other handlers only',
    async (which) => {
      const { client, topic, send, another } = await setUp(target, { partitions: 2 })
      for (const partition of range(2)) await send(range(2), { partition })
      const consumer = topic.consumer({ group: 'g' })
      const [otherStarted, otherMayEnd, closed] = range(3).map(() => deferred())
      const handler = async ({ partition, value }) => {
        if (value === 0) return
        if (partition === 1) return otherStarted.resolve() ?? otherMayEnd.promise
        await otherStarted.promise
        setTimeout(otherMayEnd.resolve, 50)
        await { consumer, client }[which].close(patiently)
        closed.resolve()
      }
      await Promise.all([consumer.run(handler), closed.promise])
      expect((await (await another()).topic.lag('g')).map(({ committed }) => committed)).toEqual([1, 2])
    },
  )

  test.for(['consumer', 'client'])('the %s from inside a loop ends the loop', async (which) => {
    const { client, topic, send, another } = await setUp(target)
    await send(range(5))
    const consumer = topic.consumer({ group: 'g' })
    for await (const { value } of consumer) {
      await nextTurn()
      if (value === 2) await { consumer, client }[which].close(patiently)
    }
    expect((await (await another()).topic.lag('g'))[0].committed).toBe(2)
  })

  test('without awaiting it, a handler gets its own message committed', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(range(5))
    const consumer = topic.consumer({ group: 'g' })
    await consumer.run(async () => {
      void consumer.close()
      for (const _ of range(5)) await nextTurn()
    })
    expect(await committed()).toEqual([1])
  })

  test('while joining leaves no member behind', async () => {
    const { topic, send, faults } = await setUp(target)
    await send([0])
    const consumer = topic.consumer({ group: 'g', sessionTimeoutMs: 600_000, handoverTimeoutMs: 600_000 })
    const join = faults.hold('join', { answer: true })
    const run = consumer.run(() => {})
    await join.reached
    setImmediate(join.end)
    await Promise.all([consumer.close(), run])
    expect(valuesOf(await take(topic.consumer({ group: 'g' }), 1))).toEqual([0])
  })

  test.for(['fail', 'hold'])('settles while every request to the broker is made to %s', async (fault) => {
    const { client, topic, send, faults, logger } = await setUp(target)
    await send([0])
    const handled = deferred()
    const runs = [topic.consumer({ group: 'g', commitIntervalMs: 600_000 }).run(handled.resolve)]
    await handled.promise
    faults[fault]('*', { times: Infinity })
    runs.push(topic.consumer({ group: 'still-joining' }).run(() => {}))
    await topic.backgroundProducer().send({ value: 1 })
    await expect(client.close({ timeoutMs: 50 })).rejects.toMatchObject({ failed: [{ value: 1 }] })
    await Promise.all(runs)
    expect(logger.lines.warn).toContainEqual(expect.stringContaining('could not make its last commit'))
  })

  test('lets the process exit by itself, with throwing listeners and a stuck handler', async () => {
    const child = startSource(
      `import { connect } from 'millrace'
      const client = await connect(process.argv[2])
      const topic = await client.topic('t', { partitions: 2 })
      const producer = topic.backgroundProducer().on('delivered', () => { throw new Error('sync listener') })
      await producer.deliver({ value: 0 })
      await producer.send({ value: 1 })
      const consumer = topic.consumer({ group: 'g' }).on('assigned', async () => { throw new Error('async listener') })
      await consumer.run(() => new Promise(() => client.close({ timeoutMs: 300 })))
      await client.close()
      console.log('closed')`,
      { args: [await target.freshUrl()] },
    )
    expect(await child.succeeded()).toEqual(['closed'])
    expect(child.stderr).toMatch(/threw: sync listener.*threw: async listener/s)
  })
})

describeOnEachBroker('a long-running consumer', (target) => {
  test('outlives an outage with no error listener, and says so', async () => {
    const { topic, another, faults, logger } = await setUp(target)
    const producer = (await another()).topic.producer()
    const consumer = topic.consumer({ group: 'g' })
    const events = []
    for (const name of ['disconnected', 'reconnected']) consumer.on(name, () => events.push(name))
    const seen = new Set()
    void consumer.run(({ value }) => seen.add(value))
    await expect.poll(() => consumer.assignment).toEqual([0])
    const outage = faults.outage()
    await producer.send({ value: 0 })
    await expect.poll(() => outage.hits).toBeGreaterThan(2)
    outage.end()
    await producer.send({ value: 1 })
    await expect.poll(async () => (await topic.lag('g'))[0].committed).toBe(2)
    expect([[...seen], events[0], events.at(-1)]).toEqual([[0, 1], 'disconnected', 'reconnected'])
    expect([logger.lines.warn[0], logger.lines.info.at(-1)]).toEqual([
      expect.stringContaining('is failing'),
      expect.stringContaining('answering again'),
    ])
  })

  test('keeps its heap, listeners and timers flat through 50,000 empty polls', async () => {
    const timers = new Set()
    const setTimer = (delayMs, callback, options) => {
      const cancel = systemClock.setTimer(delayMs, () => timers.delete(cancel) && callback(), options)
      timers.add(cancel)
      return () => timers.delete(cancel) && cancel()
    }
    const { topic, faults, link } = await setUp(
      target,
      {},
      { runtime: { clock: { ...systemClock, setTimer } } },
    )
    const description = await link.broker.describeTopic('t')
    const samples = []
    const done = deferred()
    // Most polls are answered here, since so many round trips would take minutes. Every 50th is the broker's.
    faults.intercept('describeTopic', { times: Infinity }, () => description)
    const polls = faults.intercept('read', { times: 55_000 }, async (apply, [request, signal]) => {
      if (polls.hits % 50_000 === 5000) {
        globalThis.gc()
        const listeners = [signal, link.closed].flatMap((each) => getEventListeners(each, 'abort')).length
        if (samples.push({ heap: process.memoryUsage().heapUsed, listeners, timers: timers.size }) === 2)
          done.resolve()
      }
      if (polls.hits % 50 !== 0) return []
      request.waitMs = 1
      return apply()
    })
    void topic.consumer({ group: 'g' }).run(() => {})
    await done.promise
    const [before, after] = samples
    expect(after.heap - before.heap).toBeLessThan(1_000_000)
    expect(after.listeners).toBeLessThanOrEqual(before.listeners)
    expect(after.timers).toBeLessThanOrEqual(before.timers + 3)
  })
})
