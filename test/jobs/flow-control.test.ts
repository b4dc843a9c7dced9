import { JobFailed, JobNotFound, PermanentFailure } from 'millrace'
import { describe, expect, test } from 'vitest'
import {
  aborted,
  all,
  DAY,
  failureOf,
  HOUR,
  job,
  NO_JOBS,
  payloadsOf,
  range,
  START,
  virtualJobs,
} from './set-up.js'

/** The first letter of the payload is the key. */
const ordered = (payload, fields = {}) => job(payload, { orderingKey: payload[0], ...fields })
const limited = (payload) => job(payload, { limitKey: payload[0] })

describe('order per key', () => {
  test('one job of a key runs at a time, in order whatever its priority, and keys run side by side', async () => {
    const { jobs, take } = await virtualJobs()
    await jobs.enqueueBatch([ordered('a1'), ordered('a2', { priority: 9 }), ordered('b1'), job('free')])
    const leased = await take()
    expect(payloadsOf(leased)).toEqual(['a1', 'b1', 'free'])
    expect(await all(jobs.list({ state: 'blocked' }))).toMatchObject([
      { payload: 'a2', blockedBy: 'ordering-key' },
    ])
    await leased[0].ack()
    expect(payloadsOf(await take())).toEqual(['a2'])
  })

  test('keys take turns, so a large tenant does not delay a small one', async () => {
    const { jobs, work, settle } = await virtualJobs()
    await jobs.enqueueBatch([...range(200).map((n) => ordered(`a${n}`)), ordered('b0'), ordered('b1')])
    const order = []
    work(({ payload }) => void order.push(payload))
    await settle()
    expect(order).toEqual(['a0', 'b0', 'a1', 'b1', ...range(198, 2).map((n) => `a${n}`)])
  })

  test('a retrying job holds its key, and a dead one frees it', async () => {
    const { jobs, work, advance } = await virtualJobs({ maxAttempts: 2, backoff: [HOUR] })
    await jobs.enqueueBatch([ordered('a1'), ordered('a2')])
    const worker = work(({ payload }) => payload === 'a1' && Promise.reject(new Error()), { concurrency: 4 })
    await advance(HOUR - 1)
    expect(worker.events).toEqual(['failed a1'])
    await advance(1)
    expect(worker.events).toEqual(['failed a1', 'failed a1', 'dead a1', 'completed a2'])
  })

  test.for([
    ['replay', 'a1'],
    ['discard', 'a2'],
  ])('with deadBlocksKey a dead job blocks its key until a %s', async ([verb, next]) => {
    const { jobs, take } = await virtualJobs({ deadBlocksKey: true })
    await jobs.enqueueBatch([ordered('a1'), ordered('a2')])
    const [first] = await take()
    await first.nack({ retry: 'dead-letter' })
    expect(await take()).toEqual([])
    expect((await jobs.explain('q')).holds).toMatchObject([{ kind: 'dead-key', jobs: 1 }])
    await jobs[verb](first.id)
    expect(payloadsOf(await take())).toEqual([next])
  })
})

describe('limits', () => {
  test('concurrency holds across takers, and changes at run time', async () => {
    const { jobs, take } = await virtualJobs({ concurrency: 2 })
    await jobs.enqueueBatch(range(9).map((n) => job(n)))
    const [first] = await take({ maxJobs: 1 })
    expect([await take(), await take()].map(payloadsOf)).toEqual([[1], []])
    await first.ack()
    expect(payloadsOf(await take())).toEqual([2])
    await jobs.configure('q', { concurrency: 4 })
    expect(payloadsOf(await take())).toEqual([3, 4])
    await jobs.configure('q', { concurrency: null })
    expect(await take()).toHaveLength(4)
  })

  test('a rate holds in every window, across workers, and is used in full', async () => {
    const { jobs, add, work, advance, elapsed } = await virtualJobs({ rateLimit: { max: 3, perMs: 1000 } })
    const starts = []
    for (const _ of range(3)) work(() => void starts.push(elapsed()), { concurrency: 4 })
    await add()
    await advance(900)
    await jobs.enqueueBatch(range(7).map(() => job()))
    await advance(5000)
    expect(starts).toEqual([0, 900, 900, 1000, 1900, 1900, 2000, 2900])
  })

  test('each key has its own concurrency, which applies to jobs that were already waiting', async () => {
    const { jobs, take } = await virtualJobs()
    await jobs.enqueueBatch([...['a1', 'a2', 'a3', 'b1'].map(limited), job('x'), job('y'), job('z')])
    await jobs.configure('q', { perKey: { concurrency: 2 } })
    const leased = await take()
    expect(payloadsOf(leased)).toEqual(['a1', 'a2', 'b1', 'x', 'y', 'z'])
    await leased[1].ack()
    expect(payloadsOf(await take())).toEqual(['a3'])
  })

  test('each key has its own rate: the limit key, else the ordering key', async () => {
    const { jobs, work, advance, elapsed } = await virtualJobs({
      perKey: { rateLimit: { max: 2, perMs: 1000 } },
    })
    const shared = ordered('c1', { limitKey: 'b' })
    await jobs.enqueueBatch([
      ...['a1', 'a2', 'a3'].map((each) => ordered(each)),
      ...['b1', 'b2'].map(limited),
      shared,
    ])
    const starts = {}
    work(({ payload }) => Object.assign(starts, { [payload]: elapsed() }), { concurrency: 8 })
    await advance(5000)
    expect(starts).toEqual({ a1: 0, a2: 0, a3: 1000, b1: 0, b2: 0, c1: 1000 })
  })

  test('a paused queue takes jobs and starts none until it is resumed', async () => {
    const { jobs, add, work, advance, settle } = await virtualJobs()
    const worker = work(() => {})
    await jobs.pause('q')
    await add(1)
    await advance(DAY)
    expect([worker.events, (await jobs.queues())[0].paused]).toEqual([[], true])
    await jobs.resume('q')
    await settle()
    expect(worker.events).toEqual(['completed 1'])
  })
})

describe('cancel', () => {
  test('a waiting job never runs, and passes its key on', async () => {
    const { jobs, take, stateOf } = await virtualJobs()
    const [{ id }] = await jobs.enqueueBatch([ordered('a1', { delayMs: DAY }), ordered('a2')])
    expect([await jobs.cancel(id, { dryRun: true }), await stateOf(id)]).toEqual([true, 'scheduled'])
    expect([await jobs.cancel(id), await jobs.cancel(id), await jobs.cancel('nonsense')]).toEqual([
      true,
      false,
      false,
    ])
    expect([await stateOf(id), payloadsOf(await take())]).toEqual(['cancelled', ['a2']])
  })

  test("a running job's signal fires, and what it returns is not recorded", async () => {
    const { jobs, add, work, settle, story } = await virtualJobs()
    const reasons = []
    const worker = work(async (running) => reasons.push(await aborted(running)))
    const id = await add(1)
    await settle()
    await jobs.cancel(id)
    await settle()
    expect([reasons, worker.events]).toMatchObject([[{ reason: 'cancelled' }], ['leaseLost 1']])
    expect(await story(id)).toEqual(['enqueued', 'leased', 'cancelled'])
  })

  test('takes a filter and has a dry run', async () => {
    const { jobs } = await virtualJobs()
    await jobs.enqueueBatch([ordered('a1'), ordered('a2'), ordered('b1'), ordered('a3', { queue: 'r' })])
    expect(await jobs.cancel({ queue: 'q' }, { dryRun: true })).toMatchObject({ count: 3 })
    expect(await jobs.cancel({ queue: 'q', key: 'a' })).toMatchObject({ count: 2 })
    expect(payloadsOf(await all(jobs.list({ state: 'ready' })))).toEqual(['b1', 'a3'])
  })

  test.for([
    ['an empty list', []],
    ['a promise that was not awaited', Promise.resolve({ id: 'x' })],
    ['a set', new Set(['x'])],
    ['nothing', undefined],
    ['a job with no id', { id: undefined }],
    ['a misspelt filter', { queu: 'r' }],
  ])('does not take %s for a filter that matches every job', async ([, target]) => {
    const { jobs, add } = await virtualJobs()
    await add()
    for (const verb of ['cancel', 'discard', 'replay'])
      expect((await failureOf(jobs[verb](target))).code).toBe('INVALID_OPTION')
    expect(await jobs.counts()).toEqual({ ...NO_JOBS, ready: 1 })
  })
})

describe('results and progress', () => {
  test('result waits through retries, and answers again afterwards', async () => {
    const { jobs, add, work, advance } = await virtualJobs()
    const id = await add(21)
    const waiting = jobs.result(id)
    work(({ payload, attempt }) => (attempt < 2 ? Promise.reject(new Error()) : { twice: 2 * payload }))
    await advance(HOUR)
    expect([await waiting, await jobs.result(id)]).toEqual([{ twice: 42 }, { twice: 42 }])
  })

  test('it rejects when the job dies, is cancelled or is unknown', async () => {
    const { jobs, add, work } = await virtualJobs()
    const [doomed, unwanted] = [await add(), await add(1, { delayMs: DAY })]
    const failures = Promise.all([doomed, unwanted, 'nonsense'].map((id) => failureOf(jobs.result(id))))
    work(() => Promise.reject(new PermanentFailure('gone')))
    await jobs.cancel(unwanted)
    expect(await failures).toEqual([expect.any(JobFailed), expect.any(JobFailed), expect.any(JobNotFound)])
    expect(await failures).toMatchObject([
      { code: 'JOB_DEAD', jobId: doomed, deadCause: 'rejected', lastError: { message: 'gone' } },
      { code: 'JOB_CANCELLED' },
      { code: 'JOB_NOT_FOUND' },
    ])
  })

  test('its wait ends at a timeout, a signal or a close', async () => {
    const { client, jobs, add, advance } = await virtualJobs()
    const id = await add()
    const options = [{ timeoutMs: 10 }, { signal: AbortSignal.abort() }, {}]
    const failures = Promise.all(options.map((each) => failureOf(jobs.result(id, each))))
    await advance(10)
    await client.close()
    expect((await failures).map(({ code }) => code)).toEqual(['TIMED_OUT', 'CANCELLED', 'CLOSED'])
  })

  test('its wait outlives a broker that fails as it begins, with no retry policy', async () => {
    const { jobs, add, work, failNext, settle } = await virtualJobs()
    const id = await add()
    for (const _ of range(4)) failNext('describeTopic', 'overloaded')
    const waiting = jobs.result(id)
    await settle()
    work(() => 'done')
    expect(await waiting).toBe('done')
  })

  test('a result that cannot be stored still completes the job, and says why', async () => {
    const { jobs, add, work, stateOf, logger } = await virtualJobs()
    work(() => ({ n: 1n }))
    const id = await add()
    expect(await failureOf(jobs.result(id))).toMatchObject({ code: 'RESULT_NOT_STORED' })
    expect([await stateOf(id), logger.lines.warn]).toEqual(['completed', [expect.stringContaining('BigInt')]])
  })

  test('completed jobs are kept for a time and up to a count', async () => {
    const { jobs, work, advance } = await virtualJobs({ keepCompletedMs: HOUR, keepCompletedCount: 2 })
    await jobs.enqueueBatch(range(3).map((n) => job(n)))
    work(() => {})
    await advance(HOUR - 1)
    expect(payloadsOf(await all(jobs.list({ state: 'completed' })))).toEqual([1, 2])
    await advance(1)
    expect(await all(jobs.list())).toEqual([])
  })

  test('whoever is already waiting gets the result, though the queue keeps none', async () => {
    const { jobs, add, work, settle } = await virtualJobs({ keepCompletedCount: 0 })
    const waiting = jobs.result(await add())
    await settle()
    work(() => 'done')
    expect(await waiting).toBe('done')
  })

  test('progress shows in get, while the lease lasts', async () => {
    const { jobs, add, take } = await virtualJobs()
    const id = await add()
    const [leased] = await take()
    expect(await leased.progress({ percent: 40 })).toBe(true)
    expect(await failureOf(leased.progress('x'.repeat(4096)))).toMatchObject({ option: 'progress' })
    await jobs.cancel(id)
    expect(await leased.progress({ percent: 90 })).toBe(false)
    expect((await jobs.get(id)).progress).toEqual({ percent: 40 })
  })
})

describe('dependencies', () => {
  const sum = async (running) => (await running.parentResults()).reduce((a, b) => a + b, running.payload)

  test('a job waits for all its parents, in any queue', async () => {
    const { jobs, add, take } = await virtualJobs()
    const after = [await add('a'), await add('b', { queue: 'r' })]
    const id = await add('child', { after })
    const parents = await take({ queues: ['q', 'r'] })
    await parents[0].ack(parents[0].payload)
    expect(await jobs.get(id)).toMatchObject({ state: 'blocked', blockedBy: 'dependencies', after })
    await parents[1].ack(parents[1].payload)
    expect(await (await take())[0].parentResults()).toEqual(['a', 'b'])
  })

  test("fan-out and fan-in in one atomic enqueue, with parents' results that outlive retention", async () => {
    const { jobs, work, settle } = await virtualJobs({ keepCompletedCount: 1 })
    const flow = [job(1), job(10, { after: [0] }), job(100, { after: [0] }), job(1000, { after: [1, 2] })]
    const enqueued = await jobs.enqueueAtomic(flow)
    work(sum, { concurrency: 4 })
    await settle()
    expect(await jobs.result(enqueued[3].id)).toBe(1112)
  })

  test('a parent that was deduplicated stands for the first job', async () => {
    const { jobs, add, work } = await virtualJobs()
    const first = await add(1, { idempotencyKey: 'k' })
    const repeat = job(2, { idempotencyKey: 'k' })
    const enqueued = await jobs.enqueueAtomic([repeat, job(10), job(100, { after: [0, 1] })])
    const after = [first, enqueued[1].id]
    expect((await jobs.get(enqueued[2].id)).after).toEqual(after)
    const seen = []
    work((running) => seen.push(running.after) && sum(running))
    expect([await jobs.result(enqueued[2].id), seen.at(-1)]).toEqual([111, after])
  })

  test('a parent may have completed already, and be named twice', async () => {
    const { jobs, add, work } = await virtualJobs()
    work(sum)
    const parent = await add(1)
    await jobs.result(parent)
    expect(await jobs.result(await add(10, { after: [parent, parent] }))).toBe(12)
  })

  test.for(['nonsense', `${'0'.repeat(16)}-1`, 0, 1])('the unknown parent %j is refused', async (parent) => {
    const { jobs } = await virtualJobs()
    const { rejection } = await failureOf(jobs.enqueueAtomic([job(1, { after: [parent] }), job(2)]))
    expect([rejection, await jobs.counts()]).toMatchObject([
      { kind: 'UnknownParent', actual: parent },
      NO_JOBS,
    ])
  })

  test.for(['dies', 'is cancelled'])('a parent that %s dead-letters all its dependants', async (fate) => {
    const { jobs, add, take } = await virtualJobs()
    const [{ id }] = await jobs.enqueueAtomic([job(0), job(1, { after: [0] }), job(2, { after: [1] })])
    await (fate === 'dies' ? (await take())[0].nack({ retry: 'dead-letter' }) : jobs.cancel(id))
    await add(3, { after: [id] })
    const orphans = (await all(jobs.deadLetters())).filter(({ cause }) => cause === 'dependency-failed')
    expect(payloadsOf(orphans)).toEqual([1, 2, 3])
  })
})

describe('debounce', () => {
  test('a new job replaces a waiting one with its key, and starts the delay again', async () => {
    const { jobs, add, work, advance, elapsed } = await virtualJobs()
    const runs = []
    work(({ payload }) => void runs.push([payload, elapsed()]))
    const first = await add(1, { debounceKey: 'k', delayMs: 1000 })
    await add('other', { debounceKey: 'other', delayMs: 1000 })
    await advance(900)
    const second = await add(2, { debounceKey: 'k', delayMs: 1000 })
    await advance(HOUR)
    expect(runs).toEqual([
      ['other', 1000],
      [2, 1900],
    ])
    expect((await jobs.history(first)).at(-1)).toMatchObject({ type: 'cancelled', replacedBy: second })
  })

  test('it leaves a running one alone', async () => {
    const { jobs, add, take } = await virtualJobs()
    await add(1, { debounceKey: 'k' })
    const [running] = await take()
    await jobs.enqueueBatch([2, 3].map((n) => job(n, { debounceKey: 'k' })))
    await running.ack()
    expect(payloadsOf(await take())).toEqual([3])
  })

  test('a replacement takes no more room under maxDepth, even within one batch', async () => {
    const { jobs, take } = await virtualJobs({ maxDepth: 1 })
    const answers = await jobs.enqueueBatch(['k', 'k', 'other'].map((key, n) => job(n, { debounceKey: key })))
    expect(answers.map(({ rejection }) => rejection?.kind)).toEqual([undefined, undefined, 'QueueFull'])
    expect(payloadsOf(await take())).toEqual([1])
  })
})

describe('naming jobs', () => {
  test('what enqueue resolves with stands for its job, and what is no id is refused', async () => {
    const { jobs, work } = await virtualJobs()
    const enqueued = await jobs.enqueue(job(21))
    work(({ payload }) => payload * 2)
    expect(await jobs.result(enqueued)).toBe(42)
    expect(await jobs.get(enqueued)).toMatchObject({ id: enqueued.id, state: 'completed' })
    expect(await jobs.history(enqueued)).toEqual(await jobs.history(enqueued.id))
    for (const call of ['result', 'get', 'history']) {
      await expect(jobs[call](undefined)).rejects.toMatchObject({ code: 'INVALID_OPTION', option: 'id' })
    }
  })

  test.for(['cancel', 'discard', 'replay'])('%s takes no unset variable for every job', async (call) => {
    const { jobs, add, take } = await virtualJobs()
    await add()
    await (await take())[0].nack({ retry: 'dead-letter' })
    await add()
    await expect(jobs[call]({ queue: undefined, limit: 5 })).rejects.toThrow('only undefined fields (queue)')
    expect(await jobs.counts()).toMatchObject({ ready: 1, dead: 1 })
    expect(await jobs[call]({ queue: 'q', type: undefined }, { dryRun: true })).toMatchObject({ count: 1 })
    expect(await jobs[call]({})).toMatchObject({ count: 1 })
  })
})

describe('history and explain', () => {
  test('history tells all that happened, with times, through a compaction', async () => {
    const { jobs, add, take, work, advance } = await virtualJobs()
    const id = await add()
    await (await take())[0].nack({ reason: 'busy', retry: { afterMs: 10 } })
    await advance(10)
    await take({ leaseMs: 5 })
    work(() => {}, { name: 'mailer' })
    await advance(5)
    for (const _ of range(3)) await jobs.compact()
    expect(await jobs.history(id)).toMatchObject([
      { type: 'enqueued', at: START },
      { type: 'leased', attempt: 1 },
      { type: 'failed', error: 'busy', retryAt: START + 10 },
      { type: 'leased', attempt: 2, at: START + 10 },
      { type: 'lease-expired', at: START + 15 },
      { type: 'leased', attempt: 3, worker: 'mailer' },
      { type: 'completed' },
    ])
    expect(await failureOf(jobs.history('nonsense'))).toBeInstanceOf(JobNotFound)
  })

  test('explain gives the oldest wait, the holds, the top keys and errors, and the workers', async () => {
    const { jobs, work, advance } = await virtualJobs({ backoff: [DAY] })
    await jobs.enqueueBatch([
      ...['a1', 'a2', 'a3', 'b1', 'b2'].map((each) => ordered(each)),
      job(0, { type: 'new' }),
    ])
    work(() => Promise.reject(new Error('refused')), { name: 'mailer' })
    await advance(5000)
    expect(await jobs.explain('q')).toMatchObject({
      oldestWaitMs: 5000,
      holds: [
        { kind: 'no-worker', jobs: 1, message: expect.stringContaining('new') },
        { kind: 'ordering-key', jobs: 3 },
        { kind: 'scheduled', jobs: 2 },
      ],
      topKeys: [
        { key: 'a', jobs: 2 },
        { key: 'b', jobs: 1 },
      ],
      topErrors: [{ error: 'refused', count: 2 }],
      workers: [{ name: 'mailer', lastSeenAt: START }],
    })
  })

  test.for([
    ['concurrency', { concurrency: 1 }],
    ['rate-limit', { rateLimit: { max: 1, perMs: 1000 } }],
    ['key-limit', { perKey: { concurrency: 1 } }],
    ['workers-busy', {}],
  ])('explain names the hold %s', async ([kind, settings]) => {
    const { jobs, take } = await virtualJobs(settings)
    await jobs.enqueueBatch(['a1', 'a2', 'a3'].map(limited))
    await take({ maxJobs: 1 })
    expect((await jobs.explain('q')).holds).toMatchObject([{ kind, jobs: 2 }])
  })

  test('explain tells a worker that has stopped from one that is busy for long', async () => {
    const { jobs, take, advance } = await virtualJobs()
    await jobs.enqueueBatch([job(1), job(2)])
    const [running] = await jobs.reserve({ queues: ['q'], leaseMs: DAY })
    await advance(DAY / 2)
    expect((await jobs.explain('q')).holds).toMatchObject([{ kind: 'workers-busy', jobs: 1 }])
    await running.ack()
    expect((await jobs.explain('q')).holds).toMatchObject([{ kind: 'no-worker', jobs: 1 }])
    await take()
    await jobs.pause('q')
    expect((await jobs.explain('q')).holds).toMatchObject([{ kind: 'paused', jobs: 0 }])
  })
})
