import { batchHandler, defineJob, PermanentFailure, RetryLater } from 'millrace'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import {
  aborted,
  DAY,
  deferred,
  failureOf,
  HOUR,
  job,
  NO_JOBS,
  payloadsOf,
  range,
  virtualJobs,
} from './set-up.js'

const boom = () => {
  throw new Error('boom')
}

describe('taking jobs', () => {
  test('it leases no more than its concurrency, unless told to prefetch', async () => {
    const { jobs, work, settle } = await virtualJobs()
    await jobs.enqueueBatch(range(20).map((n) => job(n)))
    const gate = deferred()
    let started = 0
    const hold = () => started++ >= 0 && gate.promise
    work(hold, { concurrency: 3 })
    await settle()
    expect([started, (await jobs.counts()).leased]).toEqual([3, 3])
    work(hold, { concurrency: 2, prefetch: 4 })
    await settle()
    expect([started, (await jobs.counts()).leased]).toEqual([5, 9])
    gate.resolve()
    await settle()
    expect([started, await jobs.counts()]).toEqual([20, NO_JOBS])
  })

  test('it leaves a type that it cannot handle waiting, at no cost', async () => {
    const { jobs, add, work, advance } = await virtualJobs()
    const id = await add('new', { type: 'new', priority: 9 })
    await add('old')
    const old = work(() => {})
    await advance(DAY)
    expect(old.events).toEqual(['completed old'])
    expect(await jobs.get(id)).toMatchObject({ state: 'ready', attempt: 0 })
  })

  test('it starves none of its queues', async () => {
    const { jobs, work, settle } = await virtualJobs()
    await jobs.enqueueBatch(range(50).map(() => job('q', { priority: 9 })))
    await jobs.enqueueBatch(
      range(3).flatMap(() => ['r', 's'].map((queue) => job(queue, { queue, priority: 0 }))),
    )
    const order = []
    work(({ payload }) => void order.push(payload), { queues: ['q', 'empty', 'r', 's'] })
    await settle()
    expect(order.slice(0, 12).filter((queue) => queue !== 'q')).toHaveLength(6)
  })

  test('a handler that awaits five leases runs once, with a second worker about', async () => {
    const { add, work, advance, settle, story } = await virtualJobs()
    const gate = deferred()
    for (const _ of range(2)) work(() => gate.promise, { leaseMs: 1000 })
    const id = await add()
    await advance(5000)
    gate.resolve()
    await settle()
    expect(await story(id)).toEqual(['enqueued', 'leased', 'completed'])
  })

  test.for([
    [{ handlers: {} }, 'handlers'],
    [{ handlers: { t: 1 } }, 'handlers.t'],
    [{ queues: undefined }, 'queues'],
    [{ concurrency: 0 }, 'concurrency'],
    [{ lease: 1 }, 'lease'],
  ])('%j is refused', async ([options, option]) => {
    const { work } = await virtualJobs()
    expect(() => work(() => {}, options)).toThrow(expect.objectContaining({ option }))
  })
})

describe('retries', () => {
  async function gapsBetweenRuns(settings, request) {
    const { jobs, work, advance, elapsed } = await virtualJobs(settings)
    const times = []
    const worker = work(() => boom(times.push(elapsed())))
    await jobs.enqueue(request)
    await advance(DAY)
    return { gaps: times.slice(1).map((time, nth) => time - times[nth]), events: worker.events }
  }

  test('three attempts by default, with a jittered backoff that doubles', async () => {
    const { gaps, events } = await gapsBetweenRuns(undefined, job(1))
    expect(events).toEqual(['failed 1', 'failed 1', 'failed 1', 'dead 1'])
    for (const [nth, gap] of gaps.entries()) {
      expect(gap).toBeGreaterThanOrEqual(500 * 2 ** nth)
      expect(gap).toBeLessThan(1000 * 2 ** nth)
    }
  })

  const defined = defineJob({ queue: 'q', type: 't', backoff: [7], maxAttempts: 2 })
  const exponential = { initialBackoffMs: 100, multiplier: 3, maxBackoffMs: 500, jitter: false }

  test.for([
    ['the queue', job(), [10, HOUR, HOUR]],
    ['the job', job(1, { backoff: exponential }), [100, 300, 500]],
    ['the definition', defined(), [7]],
    ['a job of the definition', defined(1, { backoff: [9], maxAttempts: undefined }), [9]],
  ])('the backoff of %s', async ([, request, expected]) => {
    expect((await gapsBetweenRuns({ maxAttempts: 4, backoff: [10, HOUR] }, request)).gaps).toEqual(expected)
  })

  test('an urgent job that fails once keeps its priority while ordinary ones keep coming', async () => {
    const { add, work, settle } = await virtualJobs({ backoff: [0] })
    const order = []
    for (const n of range(3)) await add(n)
    await add('urgent', { priority: 9 })
    work(async ({ payload, attempt }) => {
      if (order.push(payload) < 5) await add('more')
      if (payload === 'urgent' && attempt === 1) boom()
    })
    await settle()
    expect(order.slice(0, 3)).toEqual(['urgent', 'urgent', 0])
  })

  test.for([
    [true, [1, 2], 'dead'],
    [false, [1, 1, 1, 1], 'scheduled'],
  ])('RetryLater with countAttempt %s', async ([countAttempt, expected, state]) => {
    const { add, work, advance, stateOf } = await virtualJobs({ maxAttempts: 2 })
    const attempts = []
    work(({ attempt }) => {
      attempts.push(attempt)
      throw new RetryLater({ afterMs: 60_000, countAttempt })
    })
    const id = await add()
    await advance(239_999)
    expect([attempts, await stateOf(id)]).toEqual([expected, state])
  })

  test('RetryLater refuses a delay that it would not use', () => {
    for (const options of [5000, { delayMs: 5000 }])
      expect(() => new RetryLater(options)).toThrow(/RetryLater/)
  })

  test('PermanentFailure dead-letters at once, and is logged if nobody listens', async () => {
    const { jobs, add, settle, logger } = await virtualJobs()
    jobs.worker({
      queues: ['q'],
      handlers: { t: () => Promise.reject(new PermanentFailure('no such user')) },
    })
    const id = await add()
    await settle()
    expect(await jobs.get(id)).toMatchObject({ state: 'dead', cause: 'rejected', attempt: 1 })
    expect(logger.lines.warn).toEqual([expect.stringContaining('no such user')])
  })

  test.for([
    ['text', 'plain', 'plain'],
    ['undefined', undefined, 'undefined'],
    ['an object with no prototype', Object.create(null), 'null prototype'],
    ['a huge error', new Error('x'.repeat(2 ** 25)), 'xxx…'],
  ])('a handler may throw %s', async ([, thrown, text]) => {
    const { jobs, add, work } = await virtualJobs({ maxAttempts: 1 })
    work(() => Promise.reject(thrown))
    expect((await failureOf(jobs.result(await add()))).lastError.message).toContain(text)
  })

  test.for([
    ['job', { timeoutMs: 100 }, { timeoutMs: 200 }, 100],
    ['queue', {}, { timeoutMs: 200 }, 200],
    ['worker', {}, {}, 300],
  ])(
    'the timeout of the %s aborts the signal and fails the attempt',
    async ([, fields, settings, timeoutMs]) => {
      const { jobs, add, work, advance, elapsed } = await virtualJobs({ ...settings, maxAttempts: 1 })
      const ends = []
      work(async (running) => ends.push([(await aborted(running)).code, elapsed()]), { timeoutMs: 300 })
      const id = await add(1, fields)
      await advance(1000)
      expect(ends).toEqual([['TIMED_OUT', timeoutMs]])
      expect(await jobs.get(id)).toMatchObject({ state: 'dead', lastError: { name: 'TimedOut' } })
    },
  )
})

describe('definitions', () => {
  const schema = z.object({
    at: z.iso.datetime().transform((text) => new Date(text)),
    n: z.number().default(1),
  })
  const remind = defineJob({ queue: 'q', type: 't', schema, priority: 2, custom: { team: 'a' } })
  const at = '2030-05-05T00:00:00.000Z'

  test("the schema's input is stored and the handler gets its output", async () => {
    const { jobs, settle } = await virtualJobs()
    const { id } = await jobs.enqueue(remind({ at }, { priority: 7 }))
    const seen = []
    jobs.worker({ handlers: [remind.handle((running) => void seen.push(running))] })
    await settle()
    expect(seen).toMatchObject([{ payload: { at: new Date(at), n: 1 }, priority: 7, custom: { team: 'a' } }])
    expect((await jobs.get(id)).payload).toEqual({ at })
  })

  test('a stored payload that does not match is dead-lettered without a call', async () => {
    const { jobs, add } = await virtualJobs()
    jobs.worker({ handlers: [remind.handle(boom)] })
    const { deadCause, lastError } = await failureOf(jobs.result(await add({ at: 5 })))
    expect([deadCause, lastError.message]).toEqual(['rejected', expect.stringContaining('schema')])
  })

  test('a bad definition is refused where it is written', () => {
    expect(() => defineJob({ queue: '', type: 't' })).toThrow(/queue/)
    expect(() => defineJob({ queue: 'q', type: 't', priority: 11 })).toThrow(/priority/)
  })
})

describe('batch handlers', () => {
  test('a call takes up to maxJobs of one type', async () => {
    const { jobs, work, settle } = await virtualJobs()
    await jobs.enqueueBatch(range(7).map((n) => job(n)))
    const calls = []
    work(batchHandler((batch) => void calls.push(payloadsOf(batch)), { maxJobs: 3 }))
    await settle()
    expect([calls, await jobs.counts()]).toEqual([[[0, 1, 2], [3, 4, 5], [6]], NO_JOBS])
  })

  test('each job has an outcome of its own', async () => {
    const { jobs, settle } = await virtualJobs()
    const defined = defineJob({ queue: 'q', type: 't' })
    const enqueued = await jobs.enqueueBatch(range(4).map((n) => defined(n)))
    const outcomes = ['done', new Error('again'), new PermanentFailure('never'), undefined]
    jobs.worker({ handlers: [defined.handleBatch(() => outcomes, { maxJobs: 10 })] })
    await settle()
    expect(await Promise.all(enqueued.map(({ id }) => jobs.get(id)))).toMatchObject([
      { state: 'completed', result: 'done' },
      { state: 'scheduled', lastError: { message: 'again' } },
      { state: 'dead' },
      { state: 'completed' },
    ])
  })

  test('an outcome may be a promise, which is waited for', async () => {
    const { jobs, work, settle } = await virtualJobs({ maxAttempts: 1 })
    const [good] = await jobs.enqueueBatch([job('good'), job('bad')])
    const send = async ({ payload }) => (payload === 'bad' ? Promise.reject('refused') : 'sent')
    const worker = work(batchHandler((batch) => batch.map(send), { maxJobs: 2 }))
    await settle()
    expect(worker.events.sort()).toEqual(['completed good', 'dead bad', 'failed bad'])
    expect(await jobs.result(good.id)).toBe('sent')
  })

  test.for([
    ['a throw', boom, 'boom'],
    ['too few outcomes', () => [1], '2 outcomes'],
  ])('%s fails them all', async ([, handler, text]) => {
    const { jobs, work } = await virtualJobs({ maxAttempts: 1 })
    const enqueued = await jobs.enqueueBatch([job(1), job(2)])
    work(batchHandler(handler, { maxJobs: 2 }))
    for (const { id } of enqueued) expect((await failureOf(jobs.result(id))).message).toContain(text)
  })
})

describe('trouble', () => {
  test('a listener that throws is logged, and the worker goes on', async () => {
    const { jobs, work, settle, logger } = await virtualJobs()
    const worker = work(() => {}).on('completed', boom)
    await jobs.enqueueBatch([job(1), job(2)])
    await settle()
    expect(worker.events).toEqual(['completed 1', 'completed 2'])
    expect(logger.lines.error).toEqual(range(2).map(() => 'A listener threw: boom'))
  })

  test('when its log is deleted it reports that and stops, and so does whoever waits', async () => {
    const { client, jobs, add, take, work, settle } = await virtualJobs()
    const errors = []
    work(() => {}).on('error', ({ failure }) => errors.push(failure))
    const waits = [jobs.result(await add(1, { delayMs: DAY })), take({ waitMs: DAY })].map(failureOf)
    await settle()
    await client.deleteTopic('millrace.jobs.default')
    await settle()
    expect([errors, await Promise.all(waits)]).toMatchObject([
      ['not-found'],
      range(2).map(() => ({ failure: 'not-found' })),
    ])
  })

  test.for(range(4).flatMap((skip) => ['append', 'read'].map((operation) => [operation, skip])))(
    'a lost answer to %s number %i makes no job run twice, with no retry policy',
    async ([operation, skip]) => {
      const { jobs, work, settle, failNext } = await virtualJobs()
      await jobs.enqueueBatch(range(4).map((n) => job(n)))
      failNext(operation, 'lost-answer', { skip })
      failNext(operation, 'unavailable')
      const runs = []
      work(({ payload, attempt }) => void runs.push([payload, attempt]))
      await settle()
      expect([runs, await jobs.counts()]).toEqual([range(4).map((n) => [n, 1]), NO_JOBS])
    },
  )
})

describe('closing', () => {
  test('renewals and enqueues go on until a long job ends', async () => {
    const { client, jobs, add, work, advance, settle } = await virtualJobs()
    const gate = deferred()
    const worker = work(() => gate.promise.then(() => add('follow-up')), { leaseMs: 1000 })
    const id = await add('long')
    await settle()
    const closing = client.close({ timeoutMs: 60_000 })
    await advance(59_000)
    expect(await jobs.get(id)).toMatchObject({ state: 'leased', attempt: 1 })
    const result = deferred()
    worker.on('completed', (_, followUp) => result.resolve(followUp))
    gate.resolve()
    await closing
    expect([worker.events, await result.promise]).toEqual([['completed long'], expect.any(String)])
  })

  test('at the deadline a job is aborted and handed back at no cost, with those prefetched', async () => {
    const { jobs, work, take, advance, settle, elapsed } = await virtualJobs({ maxAttempts: 1 })
    await jobs.enqueueBatch(range(3).map((n) => job(n)))
    const ends = []
    const worker = work(async (running) => boom(ends.push([(await aborted(running)).code, elapsed()])), {
      prefetch: 2,
    })
    await settle()
    const closing = Promise.all([worker.close({ timeoutMs: HOUR }), worker.close({ timeoutMs: 5000 })])
    await advance(5000)
    await closing
    expect([ends, worker.events]).toEqual([[['CLOSED', 5000]], []])
    expect(await take()).toMatchObject(range(3).map((payload) => ({ payload, attempt: 1 })))
  })

  test('a handler that awaits the close of its own worker completes its job', async () => {
    const { jobs, add, work, settle } = await virtualJobs()
    const worker = work(async () => {
      await worker.close({ timeoutMs: DAY })
      return 'finished'
    })
    const id = await add(1)
    await add(2)
    await settle()
    expect(await jobs.get(id)).toMatchObject({ state: 'completed', result: 'finished' })
    expect(await jobs.counts()).toEqual({ ...NO_JOBS, ready: 1 })
  })

  test("a handler that awaits the close of another worker waits for that one's job", async () => {
    const { add, work, settle } = await virtualJobs()
    const gate = deferred()
    const other = work(() => gate.promise, { queues: ['r'] })
    await add('slow', { queue: 'r' })
    await settle()
    const closer = work(() => other.close({ timeoutMs: DAY }))
    await add('closer')
    await settle()
    expect(closer.events).toEqual([])
    gate.resolve()
    await settle()
    expect([other.events, closer.events]).toEqual([['completed slow'], ['completed closer']])
  })

  test('closing the job log stops its workers and refuses further calls', async () => {
    const { client, jobs, work, settle } = await virtualJobs()
    const worker = work(() => {})
    await jobs[Symbol.asyncDispose]()
    await (await client.jobs()).enqueue(job(1))
    await settle()
    expect(worker.events).toEqual([])
    expect((await failureOf(jobs.enqueue(job()))).code).toBe('CLOSED')
    expect(() => work(() => {})).toThrow(/closed/)
  })
})

test('a handler that is a method can reach its object', async () => {
  const { jobs, add } = await virtualJobs()
  const handlers = {
    t(attempt) {
      return this.double(attempt)
    },
    double: ({ payload }) => payload * 2,
  }
  jobs.worker({ queues: ['q'], handlers })
  expect(await jobs.result(await add(21))).toBe(42)
})
