import { bytes, MessageFailed } from 'millrace'
import { expect, test } from 'vitest'
import { deferred } from '../../src/base/waiting.js'
import { WINDOW_MESSAGES } from '../../src/consumer/window.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { range, setUp, stored, take, valuesOf } from './set-up.js'

const quickly = { group: 'g', commitIntervalMs: 5 }
const nextTurn = () => new Promise(setImmediate)
const forever = () => new Promise(() => {})

describeOnEachBroker('run', (target) => {
  test('goes beyond the partition count, in order per key', async () => {
    const { topic, committed } = await setUp(target)
    await topic.producer().send(range(600).map((value) => ({ value, key: `k${value % 20}` })))
    const running = new Set()
    const finished = []
    let peak = 0
    const handler = async ({ key, value }) => {
      if (running.has(key)) throw new Error(`${key} runs twice at once`)
      peak = Math.max(peak, running.add(key).size)
      for (const _ of range((value * 7) % 5)) await nextTurn()
      running.delete(key)
      finished.push(value)
    }
    const run = topic.consumer(quickly).run(handler, { concurrency: 8 })
    await Promise.race([run, (async () => await expect.poll(committed).toEqual([600]))()])
    const byKey = (values) => values.toSorted((a, b) => (a % 20) - (b % 20))
    expect(byKey(finished)).toEqual(byKey(range(600)))
    expect(peak).toBe(8)
  })

  test('never commits past an unfinished message, and does bounded work behind it', async () => {
    const { topic, send, committed } = await setUp(target)
    const total = WINDOW_MESSAGES + 500
    await send(range(total))
    const slow = deferred()
    let started = 0
    const handler = ({ value }) => ++started && value === 3 && slow.promise
    void topic.consumer(quickly).run(handler, { concurrency: 4 })
    await expect.poll(() => started).toBe(3 + WINDOW_MESSAGES)
    await expect.poll(committed).toEqual([3])
    expect(started).toBe(3 + WINDOW_MESSAGES)
    slow.resolve()
    await expect.poll(committed).toEqual([total])
  })

  test.for([undefined, 4])(
    'keeps a fast partition going beside a slow one (concurrency %s)',
    async (concurrency) => {
      const { topic, send, committed } = await setUp(target, { partitions: 2 })
      await send(range(50), { partition: 0, key: 'slow' })
      await send(range(200), { partition: 1 })
      void topic
        .consumer(quickly)
        .run(({ partition }) => (partition ? nextTurn() : forever()), { concurrency })
      await expect.poll(committed).toEqual([undefined, 200])
    },
  )

  test('retries a message before the next of its key, then stops at it', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(['flaky', 'broken', 'never'], { key: 'k' })
    const tries = []
    const cause = new Error('no')
    const handler = ({ value }, { attempt }) => {
      tries.push(`${value} ${attempt}`)
      if (value === 'broken' || attempt === 1) throw cause
    }
    const retry = { maxAttempts: 3, initialBackoffMs: 1 }
    const error = await topic
      .consumer(quickly)
      .run(handler, { retry, concurrency: 4 })
      .catch((error) => error)
    expect(error).toBeInstanceOf(MessageFailed)
    expect(error).toMatchObject({ topic: 't', partition: 0, offset: 1, cause })
    expect(tries).toEqual(['flaky 1', 'flaky 2', 'broken 1', 'broken 2', 'broken 3'])
    expect(await committed()).toEqual([1])
  })

  test('gives up on a handler that never returns, and fires its signal', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(['stuck', 'fine'])
    const signals = []
    const failures = []
    const consumer = topic.consumer(quickly).on('failed', (failure) => failures.push(failure))
    const handler = ({ value }, { signal }) => signals.push(signal) && value === 'stuck' && forever()
    void consumer.run(handler, { timeoutMs: 50, onFailure: 'skip' })
    await expect.poll(committed).toEqual([2])
    expect(signals.map(({ reason }) => reason?.code)).toEqual(['TIMED_OUT', undefined])
    expect(failures).toMatchObject([{ offset: 0, action: 'skip', error: { code: 'TIMED_OUT' } }])
  })

  test('pauses, seeks and resumes from inside a handler', async () => {
    const { topic, send, committed } = await setUp(target)
    await send(range(6))
    const consumer = topic.consumer(quickly)
    const seen = []
    void consumer.run(async ({ value }) => {
      seen.push(value)
      if (value === 0) consumer.pause()
      if (value === 1) await consumer.seek({ partition: 0, offset: 4 })
    })
    await expect.poll(committed).toEqual([1])
    expect(seen).toEqual([0])
    consumer.resume()
    await expect.poll(committed).toEqual([6])
    expect(seen).toEqual([0, 1, 4, 5])
  })
})

describeOnEachBroker('a good, an undecodable, a throwing and a good message', (target) => {
  async function start(onFailure, prepare = () => {}) {
    const context = await setUp(target)
    const raw = (name) => context.client.topic(name, { codec: bytes() })
    const payloads = ['"first"', '\xff{', '"throws"', '"last"'].map((text) => Buffer.from(text, 'latin1'))
    await (await raw('t'))
      .producer()
      .send(payloads.map((value) => ({ value, key: 'k', headers: { own: 'kept' } })))
    const fault = prepare(context.faults)
    const handled = []
    const handler = ({ value }) => {
      if (value === 'throws') throw new Error('cannot bill')
      handled.push(value)
    }
    const run = context.topic.consumer(quickly).run(handler, { onFailure })
    return { ...context, run, handled, payloads, fault, dead: () => raw('dead') }
  }
  const toDead = { when: ({ topic }) => topic === 'dead', times: Infinity }

  test('stop at the first bad one by default', async () => {
    const { run, committed, handled, payloads } = await start(undefined)
    const error = await run.catch((error) => error)
    expect([error.offset, Buffer.from(error.bytes)]).toEqual([1, payloads[1]])
    expect([handled, await committed()]).toEqual([['first'], [1]])
  })

  test('are sorted by a function, and what is skipped is logged', async () => {
    const choose = async ({ message }) => (message ? { deadLetter: 'dead' } : 'skip')
    const { committed, handled, logger, dead } = await start(choose)
    await expect.poll(committed).toEqual([4])
    expect(handled).toEqual(['first', 'last'])
    expect((await stored(await dead())).map((value) => Buffer.from(value).toString())).toEqual(['"throws"'])
    expect(logger.lines.warn.map((line) => line.split(' of ')[0])).toEqual([
      'Skipped offset 1',
      'Dead-lettered offset 2',
    ])
  })

  test('commit only once their dead letters are stored, with origin, error and raw bytes', async () => {
    const { committed, handled, payloads, fault, dead } = await start({ deadLetter: 'dead' }, (faults) =>
      faults.fail('append', toDead),
    )
    await expect.poll(() => fault.hits).toBeGreaterThan(1)
    await expect.poll(committed).toEqual([1])
    expect(handled).toEqual(['first'])
    fault.end()
    await expect.poll(committed).toEqual([4])
    const letters = await take((await dead()).read({ follow: false }), Infinity)
    expect(valuesOf(letters).map((value) => Buffer.from(value))).toEqual(payloads.slice(1, 3))
    expect(letters[1].key).toBe('k')
    expect(letters[1].headers).toEqual({
      own: 'kept',
      'millrace-origin-topic': 't',
      'millrace-origin-partition': '0',
      'millrace-origin-offset': '2',
      'millrace-origin-group': 'g',
      'millrace-attempts': '1',
      'millrace-error': 'cannot bill',
    })
  })

  test('stop if the dead letter is refused', async () => {
    const { run, committed } = await start({ deadLetter: 'dead' }, (faults) =>
      faults.fail('append', { ...toDead, failure: 'unauthorized' }),
    )
    await expect(run).rejects.toMatchObject({ code: 'UNAUTHORIZED' })
    expect(await committed()).toEqual([1])
  })
})
