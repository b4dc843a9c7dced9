import { defineJob, EnqueueFailed, JOB_LIMITS, JobRejected, MillraceError } from 'millrace'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { all, DAY, failureOf, HOUR, job, NO_JOBS, payloadsOf, range, START, virtualJobs } from './set-up.js'

const TRACE = { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`, tracestate: 'vendor=1' }

describe('what a job carries', () => {
  test('every field reaches the handler', async () => {
    const { jobs, work, settle } = await virtualJobs()
    const custom = { tenant: 'żółw', size: 1.5, isPaid: false }
    const fields = { priority: 7, maxAttempts: 5, idempotencyKey: 'k', custom, traceContext: TRACE }
    const enqueued = await jobs.enqueue(job({ userId: 42 }, fields))
    const seen = []
    work((running) => void seen.push(running))
    await settle()
    expect(enqueued).toEqual({ id: expect.any(String), deduplicated: false })
    expect(seen).toMatchObject([
      { ...job({ userId: 42 }, fields), id: enqueued.id, attempt: 1, enqueuedAt: START },
    ])
  })

  test('a payload is any JSON value, or none', async () => {
    const { jobs, take } = await virtualJobs()
    const payloads = [undefined, null, 0, '', false, [], { deep: ['🙂', '\ud800', '\0'] }]
    await jobs.enqueueBatch(payloads.map((payload) => job(payload)))
    expect(payloadsOf(await take())).toEqual(payloads)
  })

  test('bytes come back with their label, as they were at the call', async () => {
    const { jobs, take } = await virtualJobs()
    const data = Uint8Array.from(range(256))
    const enqueuing = jobs.enqueue(job(undefined, { data, encoding: 'image/png' }))
    data.fill(0)
    await enqueuing
    const [leased] = await take()
    expect([[...leased.data], leased.encoding, leased.payload]).toEqual([range(256), 'image/png', undefined])
  })

  test('an attempt that changes its job does not change the next one', async () => {
    const { jobs, take } = await virtualJobs({ backoff: [0] })
    const bytes = { data: Uint8Array.of(1), encoding: 'raw', custom: { n: 1 } }
    await jobs.enqueueBatch([job({ n: 1 }), job(undefined, bytes)])
    const first = await take()
    first[0].payload.n = first[1].data[0] = first[1].custom.n = 2
    for (const each of first) await each.nack()
    const [json, raw] = await take()
    expect([json.payload.n, raw.data[0], raw.custom.n]).toEqual([1, 1, 1])
  })

  test('names that an object inherits are names like any other', async () => {
    const { jobs, settle } = await virtualJobs()
    const custom = JSON.parse('{"__proto__":"kept"}')
    const { id } = await jobs.enqueue({ queue: '__proto__', type: 'constructor', custom })
    await jobs.enqueue({ queue: '__proto__', type: 'toString' })
    jobs.worker({ queues: ['__proto__'], handlers: { constructor: (each) => Object.entries(each.custom) } })
    await settle()
    expect(await jobs.result(id)).toEqual([['__proto__', 'kept']])
    expect(await jobs.counts('__proto__')).toEqual({ ...NO_JOBS, ready: 1 })
  })

  test('job logs are independent', async () => {
    const { client, add } = await virtualJobs()
    const id = await add(1, { idempotencyKey: 'k' })
    const billing = await client.jobs('billing')
    expect(await billing.get(id)).toBeUndefined()
    expect(await billing.enqueue(job(1, { idempotencyKey: 'k' }))).toMatchObject({ deduplicated: false })
    expect(await client.jobLogs()).toEqual(['billing', 'default'])
  })
})

describe('priority and time', () => {
  test('9 goes first, 5 is the default, and equals go in order of arrival whatever their type', async () => {
    const { jobs, take } = await virtualJobs()
    await jobs.enqueueBatch([
      job('0', { priority: 0 }),
      job('5a'),
      job('6', { priority: 6 }),
      job('5b', { priority: 5, type: 'other' }),
      job('4', { priority: 4 }),
      job('5c'),
      job('9', { priority: 9 }),
    ])
    expect(payloadsOf(await take())).toEqual(['9', '6', '5a', '5b', '5c', '4', '0'])
  })

  test('enqueues that are not awaited arrive in the order of the calls', async () => {
    const { add, take, advance } = await virtualJobs()
    await advance(HOUR)
    const calls = []
    for (const n of range(60)) {
      calls.push(add(n))
      await undefined
    }
    await Promise.all(calls)
    expect(payloadsOf(await take())).toEqual(range(60))
  })

  test('a delayed job keeps its priority', async () => {
    const { add, take, advance } = await virtualJobs()
    await add('ordinary')
    await add('urgent', { priority: 9, delayMs: 1000 })
    await advance(1000)
    expect(payloadsOf(await take())).toEqual(['urgent', 'ordinary'])
  })

  test('a job runs when it is due, and not a millisecond before', async () => {
    const { jobs, add, work, advance, elapsed } = await virtualJobs()
    const runs = []
    work(({ payload }) => void runs.push([payload, elapsed()]))
    await add('date', { scheduledAt: new Date(START + 300 * DAY) })
    await add('number', { scheduledAt: START + HOUR })
    await add('delay', { delayMs: 0.5 })
    await add('past', { scheduledAt: new Date(0) })
    await advance(0)
    expect(await jobs.counts('q')).toEqual({ ...NO_JOBS, scheduled: 3 })
    await advance(366 * DAY)
    expect(runs).toEqual(Object.entries({ past: 0, delay: 1, number: HOUR, date: 300 * DAY }))
  })

  test('a job that has fallen due is ready, with no worker about', async () => {
    const { jobs, add, advance, stateOf } = await virtualJobs()
    const id = await add(1, { delayMs: 1000 })
    await advance(999)
    expect(await jobs.get(id)).toMatchObject({ state: 'scheduled', attempt: 0, dueAt: START + 1000 })
    await advance(1)
    expect(await stateOf(id)).toBe('ready')
  })
})

describe('idempotency keys', () => {
  test('a repeat gets the first id, also within a batch, and each queue has its own keys', async () => {
    const { jobs } = await virtualJobs()
    const keyed = (payload, fields = {}) => job(payload, { idempotencyKey: 'k', ...fields })
    const [first, second, elsewhere] = await jobs.enqueueBatch([keyed(1), keyed(2), keyed(3, { queue: 'r' })])
    const repeat = { id: first.id, deduplicated: true }
    expect([first.deduplicated, second, elsewhere.deduplicated]).toEqual([
      false,
      { ok: true, ...repeat },
      false,
    ])
    expect(await jobs.enqueue(keyed(4))).toEqual(repeat)
    expect(await jobs.enqueueAtomic([keyed(5)])).toEqual([repeat])
    expect(payloadsOf(await all(jobs.list()))).toEqual([1, 3])
  })

  test.for(['completes', 'dies', 'is cancelled'])('a key lasts 24 hours though its job %s', async (fate) => {
    const { jobs, add, take, advance } = await virtualJobs({ keepCompletedCount: 0, keepDeadMs: 0 })
    const id = await add(1, { idempotencyKey: 'k' })
    const [leased] = await take()
    if (fate === 'completes') await leased.ack()
    else await (fate === 'dies' ? leased.nack({ retry: 'dead-letter' }) : jobs.cancel(id))
    await advance(DAY - 1)
    expect(await add(2, { idempotencyKey: 'k' })).toBe(id)
    await advance(1)
    expect(await add(3, { idempotencyKey: 'k' })).not.toBe(id)
  })

  test('the window is a setting, and a refused job does not use its key', async () => {
    const { jobs, add, advance } = await virtualJobs({ dedupWindowMs: 1000, maxDepth: 0 })
    await failureOf(add(1, { idempotencyKey: 'k' }))
    await jobs.configure('q', { maxDepth: null })
    await add(2, { idempotencyKey: 'k' })
    await advance(1000)
    await add(3, { idempotencyKey: 'k' })
    expect(payloadsOf(await all(jobs.list()))).toEqual([2, 3])
  })
})

describe('settings', () => {
  test('they merge, fill unset fields, and go back to the default with null', async () => {
    const { jobs, add } = await virtualJobs({ priority: 8 })
    expect(await jobs.configure('q', { maxAttempts: 7 })).toMatchObject({ priority: 8, maxAttempts: 7 })
    expect(await jobs.get(await add())).toMatchObject({ priority: 8, maxAttempts: 7 })
    expect(await jobs.get(await add(1, { priority: 0 }))).toMatchObject({ priority: 0, maxAttempts: 7 })
    await jobs.configure('q', { priority: null, maxAttempts: undefined })
    expect(await jobs.get(await add())).toMatchObject({ priority: 5, maxAttempts: 7 })
  })

  test.for([
    [{ priority: 10 }, 'priority'],
    [{ maxAtempts: 1 }, 'maxAtempts'],
    [{ concurrency: 0 }, 'concurrency'],
    [{ rateLimit: { max: 1 } }, 'rateLimit.perMs'],
    [{ backoff: [] }, 'backoff'],
    [{ backoff: { initialBackoffMs: 2000, maxBackoffMs: 1000 } }, 'maxBackoffMs, which is 1000'],
    [{ backoff: { initialBackoffMs: 2 * HOUR } }, 'maxBackoffMs, which is 3600000'],
    [{ maxPayloadBytes: 2 ** 21 }, 'maxPayloadBytes'],
  ])('%j is refused', async ([changes, option]) => {
    const { jobs } = await virtualJobs()
    const error = await failureOf(jobs.configure('q', changes))
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringContaining(option) })
  })

  test('info gives the broker, its clock and the limits', async () => {
    const { jobs, advance } = await virtualJobs()
    await advance(HOUR)
    expect(await jobs.info()).toMatchObject({
      name: 'default',
      broker: { kind: expect.any(String) },
      now: START + HOUR,
      limits: { payloadBytes: 2 ** 20 },
    })
  })
})

describe('rejections', () => {
  const cycle = {}
  cycle.self = cycle
  const invalid = (field) => ({ kind: 'InvalidRequest', field })
  const over = (kind, limit, actual) => ({ kind, limit, actual })
  const manyEntries = Object.fromEntries(range(65).map((n) => [n, n]))

  test.for([
    ['an empty queue', { queue: '' }, invalid('queue')],
    ['no type', { type: undefined }, invalid('type')],
    ['a misspelt field', { delay: 5 }, invalid('delay')],
    ['priority 10', { priority: 10 }, invalid('priority')],
    ['half a priority', { priority: 1.5 }, invalid('priority')],
    ['no attempts', { maxAttempts: 0 }, invalid('maxAttempts')],
    ['a negative delay', { delayMs: -1 }, invalid('delayMs')],
    ['an invalid date', { scheduledAt: new Date(Number.NaN) }, invalid('scheduledAt')],
    ['two due times', { delayMs: 1, scheduledAt: START }, invalid('delayMs')],
    ['an empty key', { idempotencyKey: '' }, invalid('idempotencyKey')],
    ['no bytes', { data: new Uint8Array(), encoding: 'raw' }, invalid('data')],
    ['bytes with no label', { data: Uint8Array.of(1) }, invalid('encoding')],
    ['an empty label', { data: Uint8Array.of(1), encoding: '' }, invalid('encoding')],
    ['two payloads', { payload: 1, data: Uint8Array.of(1), encoding: 'raw' }, invalid('payload')],
    ['nested custom', { custom: { a: {} } }, invalid('custom')],
    ['a bad traceparent', { traceContext: { traceparent: 'x' } }, invalid('traceContext')],
    ['a cycle', { payload: cycle }, { kind: 'InvalidPayload', cause: expect.any(TypeError) }],
    ['a BigInt', { payload: { n: 1n } }, { kind: 'InvalidPayload', cause: expect.any(TypeError) }],
    ['a Date', { payload: { at: new Date() } }, { kind: 'InvalidPayload' }],
    ['a large payload', { payload: 'é'.repeat(2 ** 19) }, over('PayloadTooLarge', 2 ** 20, 2 ** 20 + 2)],
    ['a long queue', { queue: 'é'.repeat(128) }, over('NameTooLong', 255, 256)],
    ['a long key', { idempotencyKey: 'k'.repeat(256) }, over('NameTooLong', 255, 256)],
    ['many custom entries', { custom: manyEntries }, over('CustomTooLarge', 64, 65)],
    ['large custom', { custom: { a: 'x'.repeat(16_384) } }, over('CustomTooLarge', 16_384, 16_392)],
    ['a far delay', { delayMs: 366 * DAY + 1 }, over('ScheduledTooFar', 366 * DAY, 366 * DAY + 1)],
    ['a far date', { scheduledAt: START + 367 * DAY }, over('ScheduledTooFar', 366 * DAY, 367 * DAY)],
  ])('%s', async ([, fields, rejection]) => {
    const { jobs } = await virtualJobs()
    const error = await failureOf(jobs.enqueue(job(undefined, fields)))
    expect(error).toBeInstanceOf(JobRejected)
    expect(error).toBeInstanceOf(MillraceError)
    expect(error).toMatchObject({ code: 'JOB_REJECTED', rejection })
    expect(await jobs.counts()).toEqual(NO_JOBS)
  })

  test("a job's options in the place of the call's", async () => {
    const { jobs } = await virtualJobs()
    expect(await failureOf(jobs.enqueue(job(), { delayMs: HOUR }))).toMatchObject({ option: 'delayMs' })
    expect(await failureOf(jobs.enqueueAtomic([job()], { priority: 9 }))).toMatchObject({
      option: 'priority',
    })
    expect(await jobs.counts()).toEqual(NO_JOBS)
  })

  test('what is exactly at the limits is taken', async () => {
    const { jobs, add } = await virtualJobs()
    const fields = { queue: 'q'.repeat(255), data: new Uint8Array(2 ** 20), encoding: 'raw' }
    const id = await add(undefined, { ...fields, delayMs: 366 * DAY })
    expect((await jobs.get(id)).data.length).toBe(2 ** 20)
  })

  test.for([
    [{ allowedTypes: ['a'] }, {}, over('TypeNotAllowed', ['a'], 't')],
    [{ allowedEncodings: ['raw'] }, {}, over('EncodingNotAllowed', ['raw'], 'application/json')],
    [{ horizonMs: 10 }, { delayMs: 11 }, over('ScheduledTooFar', 10, 11)],
    [{ maxPayloadBytes: 2 }, {}, over('PayloadTooLarge', 2, 3)],
  ])('a queue with %j', async ([settings, fields, rejection]) => {
    const { add } = await virtualJobs(settings)
    expect(await failureOf(add(100, fields))).toMatchObject({ rejection })
  })

  test('a strict log takes only configured queues', async () => {
    const { client } = await virtualJobs()
    const jobs = await client.jobs({ strict: true })
    expect((await failureOf(jobs.enqueue(job()))).rejection).toMatchObject({
      kind: 'UnknownQueue',
      actual: 'q',
    })
    await jobs.configure('q', {})
    expect(await jobs.enqueue(job())).toMatchObject({ deduplicated: false })
  })

  test('a full queue counts all unfinished jobs, and still answers a repeat', async () => {
    const { add, take } = await virtualJobs({ maxDepth: 2 })
    const id = await add(1, { idempotencyKey: 'k' })
    await add(2, { delayMs: HOUR })
    const [leased] = await take()
    expect(await failureOf(add(3))).toMatchObject({ rejection: over('QueueFull', 2, 2) })
    expect(await add(1, { idempotencyKey: 'k' })).toBe(id)
    await leased.ack()
    await add(3)
    expect(payloadsOf(await take())).toEqual([3])
  })

  test("a definition's schema refuses at the call, with the cause", async () => {
    const { jobs } = await virtualJobs()
    const greet = defineJob({ queue: 'q', type: 't', schema: z.object({ name: z.string() }) })
    expect(await failureOf(jobs.enqueue(greet({ name: 1 })))).toMatchObject({
      rejection: { kind: 'InvalidPayload', message: expect.stringContaining('name') },
      cause: { name: 'SchemaMismatch' },
    })
  })
})

describe('batches', () => {
  test('enqueueBatch answers for each request', async () => {
    const { jobs, take } = await virtualJobs({ maxDepth: 2 })
    const results = await jobs.enqueueBatch([job(0), job(1, { priority: -1 }), null, job(3), job(4)])
    expect(results.map(({ ok, rejection }) => ok || rejection.kind)).toEqual([
      true,
      'InvalidRequest',
      'InvalidRequest',
      true,
      'QueueFull',
    ])
    expect((await take()).map(({ id }) => id)).toEqual([results[0].id, results[3].id])
    expect([await jobs.enqueueBatch([]), await jobs.enqueueAtomic([])]).toEqual([[], []])
  })

  test('a batch may be larger than any one message, unless it is atomic', async () => {
    const { jobs } = await virtualJobs()
    const requests = range(20).map(() => job(undefined, { data: new Uint8Array(2 ** 20), encoding: 'raw' }))
    const { rejection } = await failureOf(jobs.enqueueAtomic(requests))
    expect(rejection).toMatchObject({ kind: 'BatchTooLarge', limit: JOB_LIMITS.messageBytes })
    await jobs.enqueueBatch(requests)
    expect(await jobs.counts()).toEqual({ ...NO_JOBS, ready: 20 })
  })

  test('enqueueAtomic stores all or none across queues, and lists each refusal', async () => {
    const { jobs } = await virtualJobs({ maxDepth: 1 })
    const refusals = async (requests) =>
      (await failureOf(jobs.enqueueAtomic(requests))).rejections.map(
        ({ index, rejection }) => `${index} ${rejection.kind}`,
      )
    const other = job(0, { queue: 'r', idempotencyKey: 'k' })
    expect(await refusals([other, job(1, { type: '' }), job(2, { delayMs: 999 * DAY })])).toEqual([
      '1 InvalidRequest',
      '2 ScheduledTooFar',
    ])
    expect(await refusals([other, job(1), job(2), job(3)])).toEqual(['2 QueueFull', '3 QueueFull'])
    expect(await jobs.counts()).toEqual(NO_JOBS)
    const stored = await jobs.enqueueAtomic([other, job(1)])
    expect(stored.map(({ deduplicated }) => deduplicated)).toEqual([false, false])
    expect(await jobs.counts()).toEqual({ ...NO_JOBS, ready: 2 })
  })
})

describe('when the broker fails', () => {
  const retry = { maxAttempts: 3 }

  test.for([{}, { idempotencyKey: 'k' }])('a lost answer makes no second job of %j', async (fields) => {
    const { jobs, failNext } = await virtualJobs(undefined, { retry })
    failNext('append', 'lost-answer')
    failNext('append', 'lost-answer')
    const { id, deduplicated } = await jobs.enqueue(job(1, fields))
    expect(deduplicated).toBe(false)
    expect(await all(jobs.list())).toMatchObject([{ id }])
  })

  test('an enqueue that ends unconfirmed says so, and gives the ids to ask about', async () => {
    const { add, failNext, stateOf } = await virtualJobs(undefined, { retry: { maxAttempts: 2 } })
    failNext('append', 'lost-answer')
    failNext('append', 'unavailable')
    const error = await failureOf(add())
    expect(error).toBeInstanceOf(EnqueueFailed)
    expect(error).toMatchObject({ unconfirmed: true, message: expect.stringContaining('may or may not') })
    expect(await stateOf(error.unconfirmedIds[0])).toBe('ready')
  })

  test.for(['unavailable', 'overloaded'])('one that the broker refused as %s is certain', async (fault) => {
    const { jobs, add, failNext } = await virtualJobs()
    failNext('append', fault)
    expect(await failureOf(add())).toMatchObject({ failure: fault, unconfirmed: false, unconfirmedIds: [] })
    expect(await jobs.counts()).toEqual(NO_JOBS)
  })

  test('a large batch that fails halfway tells what was stored', async () => {
    const { jobs, failNext } = await virtualJobs()
    failNext('append', 'unavailable', { skip: 1 })
    const { settled } = await failureOf(jobs.enqueueBatch(range(10_001).map((n) => job(n))))
    expect([settled.length, (await jobs.counts()).ready]).toEqual([10_000, 10_000])
  })

  test('a signal that has fired stores nothing', async () => {
    const { jobs } = await virtualJobs()
    const error = await failureOf(jobs.enqueue(job(), { signal: AbortSignal.abort() }))
    expect([error.code, await jobs.counts()]).toEqual(['CANCELLED', NO_JOBS])
  })

  test('the retry policy covers ack, nack, extend and info', async () => {
    const { jobs, take, failNext, story } = await virtualJobs(undefined, { retry })
    await jobs.enqueueBatch([job(1), job(2)])
    const [first, second] = await take()
    for (const call of [() => first.extend(1000), () => first.ack(), () => second.nack()]) {
      failNext('append', 'lost-answer')
      failNext('append', 'unavailable')
      await call()
    }
    failNext('ping', 'unavailable')
    expect((await jobs.info()).now).toBe(START)
    expect(await story(first.id)).toEqual(['enqueued', 'leased', 'completed'])
    expect(await story(second.id)).toEqual(['enqueued', 'leased', 'failed'])
  })

  test.for(['unavailable', 'lost-answer'])('but not reserve, whose %s costs no attempt', async (fault) => {
    const { add, take, failNext, settle } = await virtualJobs(undefined, { retry })
    await add()
    failNext('append', fault)
    expect(await failureOf(take())).toMatchObject({ name: 'BrokerError' })
    await settle()
    expect(await take()).toMatchObject([{ attempt: 1 }])
  })
})
