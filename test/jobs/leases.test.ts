import { JobNotFound, LeaseLost } from 'millrace'
import { describe, expect, test } from 'vitest'
import { all, DAY, failureOf, job, NO_JOBS, payloadsOf, range, START, virtualJobs } from './set-up.js'

describe('reserve', () => {
  test('gives one job by default, none at once from an empty queue, and only the types asked for', async () => {
    const { jobs } = await virtualJobs()
    expect(await jobs.reserve({ queues: ['q'] })).toEqual([])
    await jobs.enqueueBatch([job(1), job(2), job(3, { type: 'u' })])
    expect(await jobs.reserve({ queues: ['q'] })).toMatchObject([
      { payload: 1, leaseExpiresAt: START + 30_000 },
    ])
    expect(payloadsOf(await jobs.reserve({ queues: ['q'], types: ['u'], maxJobs: 5 }))).toEqual([3])
    expect(await jobs.counts('q')).toEqual({ ...NO_JOBS, ready: 1, leased: 2 })
  })

  test('takes from several queues in turn', async () => {
    const { jobs, take } = await virtualJobs()
    await jobs.enqueueBatch(['q', 'q', 'q', 'q', 'r', 'r'].map((queue) => job(queue, { queue })))
    expect(payloadsOf(await take({ queues: ['q', 'r'], maxJobs: 4 })).sort()).toEqual(['q', 'q', 'r', 'r'])
  })

  test('waits for an enqueue, for a due time, or until its time is up', async () => {
    const { add, take, advance, settle, elapsed } = await virtualJobs()
    const wait = () => take({ waitMs: 5000 }).then((leased) => [payloadsOf(leased), elapsed()])
    const first = wait()
    await settle()
    await add('now')
    expect(await first).toEqual([['now'], 0])
    await add('later', { delayMs: 2000 })
    const both = Promise.all([wait(), wait()])
    await advance(5000)
    expect(await both).toEqual([
      [['later'], 2000],
      [[], 5000],
    ])
  })

  test('a wait ends with its signal or the client', async () => {
    const { client, take, settle } = await virtualJobs()
    const controller = new AbortController()
    const cancelled = failureOf(take({ waitMs: Infinity, signal: controller.signal }))
    const closed = failureOf(take({ waitMs: Infinity }))
    await settle()
    controller.abort()
    expect((await cancelled).code).toBe('CANCELLED')
    await client.close()
    expect((await closed).code).toBe('CLOSED')
  })

  test.for([{ queues: [] }, { queues: 'q' }, { maxJobs: 0 }, { leaseMs: 0 }, { waitMs: -1 }, { wait: 1 }])(
    'refuses %j',
    async (options) => {
      const { take } = await virtualJobs()
      expect(await failureOf(take(options))).toMatchObject({ option: Object.keys(options)[0] })
    },
  )
})

describe('a lease', () => {
  test('that expires uses an attempt, and fences its holder once the job is leased again', async () => {
    const { jobs, add, take, advance } = await virtualJobs()
    const id = await add()
    const [stale] = await take({ leaseMs: 1000 })
    await advance(999)
    expect(await take()).toEqual([])
    await advance(1)
    const [fresh] = await take()
    expect(fresh.attempt).toBe(2)
    for (const call of [
      () => stale.ack('stale'),
      () => stale.nack(),
      () => stale.extend(1),
      () => stale.release(),
    ]) {
      const error = await failureOf(call())
      expect(error).toBeInstanceOf(LeaseLost)
      expect(error).toMatchObject({ code: 'LEASE_LOST', jobId: id, reason: 'expired' })
    }
    expect(stale.signal.aborted).toBe(true)
    await fresh.ack('fresh')
    expect(await jobs.result(id)).toBe('fresh')
  })

  test('still counts after its time, until the job is leased again', async () => {
    const { add, take, advance, stateOf } = await virtualJobs()
    const id = await add()
    const [late] = await take({ leaseMs: 1000 })
    await advance(5000)
    expect(await stateOf(id)).toBe('ready')
    await late.ack()
    expect(await stateOf(id)).toBe('completed')
  })

  test('is extended from now', async () => {
    const { add, take, advance } = await virtualJobs()
    await add()
    const [leased] = await take({ leaseMs: 1000 })
    await advance(900)
    await leased.extend(5000)
    expect(leased.leaseExpiresAt).toBe(START + 5900)
    await advance(4999)
    expect(await take()).toEqual([])
    await advance(1)
    expect(await take()).toHaveLength(1)
  })

  test('settles once', async () => {
    const { add, take, story } = await virtualJobs()
    const id = await add()
    const [leased] = await take()
    await leased.ack()
    for (const call of [() => leased.ack(), () => leased.nack(), () => leased.extend(1)])
      expect(await failureOf(call())).toMatchObject({ reason: 'settled' })
    expect(await story(id)).toEqual(['enqueued', 'leased', 'completed'])
  })

  test('can be settled again by a caller who never heard the answer', async () => {
    const { add, take, failNext, story } = await virtualJobs()
    const id = await add()
    const [leased] = await take()
    failNext('append', 'lost-answer')
    expect(await failureOf(leased.ack())).toMatchObject({ unconfirmed: true })
    await leased.ack()
    expect(await story(id)).toEqual(['enqueued', 'leased', 'completed'])
  })

  test('is kept when its result cannot be stored, or its error is given in place of options', async () => {
    const { add, take, stateOf } = await virtualJobs()
    const id = await add()
    const [leased] = await take()
    expect(await failureOf(leased.ack(1n))).toMatchObject({ option: 'result' })
    expect((await failureOf(leased.nack(new Error('boom')))).message).toContain('{ reason: error }')
    expect(await stateOf(id)).toBe('leased')
  })

  test('that is released goes to the front at no cost', async () => {
    const { jobs, take } = await virtualJobs()
    await jobs.enqueueBatch([job(1), job(2)])
    await (await take({ maxJobs: 1 }))[0].release()
    expect(await take()).toMatchObject([{ payload: 1, attempt: 1 }, { payload: 2 }])
  })

  test('nack retries after the backoff or a delay, or dead-letters', async () => {
    const { jobs, take } = await virtualJobs({ backoff: [700] })
    await jobs.enqueueBatch(range(3).map((n) => job(n)))
    const leased = await take()
    await leased[0].nack({ reason: 'busy' })
    await leased[1].nack({ reason: new RangeError('later'), retry: { afterMs: 50 } })
    await leased[2].nack({ reason: 'never', retry: 'dead-letter' })
    expect(await Promise.all(leased.map(({ id }) => jobs.get(id)))).toMatchObject([
      { state: 'scheduled', attempt: 1, dueAt: START + 700, lastError: { message: 'busy' } },
      { state: 'scheduled', dueAt: START + 50, lastError: { name: 'RangeError', message: 'later' } },
      { state: 'dead', cause: 'rejected', lastError: { message: 'never' } },
    ])
  })
})

describe('dead letters', () => {
  async function withDead(requests, settings?) {
    const kit = await virtualJobs(settings)
    await kit.jobs.enqueueBatch(requests)
    for (const leased of await kit.take({ queues: ['q', 'r'] }))
      await leased.nack({ reason: `no ${leased.payload}`, retry: 'dead-letter' })
    return { ...kit, dead: (filter?) => all(kit.jobs.deadLetters(filter)) }
  }

  test('hold the whole job, the cause, the last error and the time', async () => {
    const { jobs, add, take, advance } = await virtualJobs({ maxAttempts: 1 })
    const fields = { priority: 8, custom: { tenant: 'acme' }, idempotencyKey: 'k' }
    const id = await add('spent', fields)
    await add('refused')
    await add('forgotten')
    const [spent, refused] = await take({ leaseMs: 1000 })
    await advance(10)
    await spent.nack({ reason: new Error('boom') })
    await refused.nack({ retry: 'dead-letter' })
    await advance(990)
    const letters = await all(jobs.deadLetters({ queue: 'q' }))
    const lastError = { message: 'boom', stack: expect.stringContaining('leases.test') }
    expect(letters).toMatchObject([
      {
        ...job('spent', fields),
        id,
        attempt: 1,
        cause: 'attempts-exhausted',
        lastError,
        finishedAt: START + 10,
      },
      { payload: 'refused', cause: 'rejected' },
      { payload: 'forgotten', cause: 'lease-expired', finishedAt: START + 1000 },
    ])
    expect(await all(jobs.deadLetters({ queue: 'q' }))).toEqual(letters)
  })

  test.for([
    [undefined, 30 * DAY],
    [{ keepDeadMs: 1000 }, 1000],
  ])('with settings %j are kept for %i ms', async ([settings, keptMs]) => {
    const { dead, advance } = await withDead([job(1)], settings)
    await advance(keptMs - 1)
    expect(await dead()).toHaveLength(1)
    await advance(1)
    expect(await dead()).toEqual([])
  })

  test('replay makes a fresh job in the same queue, and consumes the letter once', async () => {
    const fields = { priority: 8, custom: { a: 1 }, idempotencyKey: 'k', maxAttempts: 9 }
    const { jobs, dead, take } = await withDead([job(1, fields)])
    const [letter] = await dead()
    const [first, second] = await Promise.allSettled([jobs.replay(letter), jobs.replay(letter.id)])
    expect(second.reason).toBeInstanceOf(JobNotFound)
    expect(first.value.id).not.toBe(letter.id)
    expect(await take()).toMatchObject([
      { ...job(1, fields), idempotencyKey: undefined, id: first.value.id, attempt: 1, replayOf: letter.id },
    ])
    expect(await dead()).toEqual([])
  })

  test('replay can keep the letter', async () => {
    const { jobs, dead } = await withDead([job(1)])
    const [letter] = await dead()
    const { id } = await jobs.replay(letter, { keep: true })
    expect(await jobs.counts('q')).toEqual({ ...NO_JOBS, ready: 1, dead: 1 })
    expect((await jobs.history(letter.id)).at(-1)).toMatchObject({ type: 'replayed', as: id })
  })

  test('replaying while reading ends, though the jobs die again', async () => {
    const { jobs, work, settle } = await withDead([job(1), job(2)], { maxAttempts: 1 })
    const worker = work(() => Promise.reject(new Error('again')))
    for await (const letter of jobs.deadLetters({ queue: 'q' })) {
      await jobs.replay(letter, { keep: false })
      await settle()
    }
    expect(worker.events).toEqual(['failed 1', 'dead 1', 'failed 2', 'dead 2'])
  })

  test.for(['replay', 'discard'])('%s takes a filter and has a dry run', async (verb) => {
    const { jobs, dead } = await withDead([
      job('a'),
      job('b', { type: 'u' }),
      job('c'),
      job('d', { queue: 'r' }),
    ])
    const [a, , c] = await dead({ queue: 'q' })
    const filter = { queue: 'q', type: 't' }
    expect(await jobs[verb](filter, { dryRun: true })).toEqual({ count: 2, ids: [a.id, c.id] })
    await jobs[verb](a, { dryRun: true })
    expect(await dead()).toHaveLength(4)
    expect(await jobs[verb](filter)).toEqual({ count: 2, ids: [a.id, c.id] })
    expect(await jobs[verb]({ error: 'no d' })).toMatchObject({ count: 1 })
    expect(payloadsOf(await dead())).toEqual(['b'])
    expect((await jobs.counts()).ready).toBe(verb === 'replay' ? 3 : 0)
  })
})

test('list filters by queue, state and type, and get knows only real ids', async () => {
  const { jobs, take } = await virtualJobs()
  await jobs.enqueueBatch([
    job(0),
    job(1),
    job(2, { type: 'u' }),
    job(3, { delayMs: 1 }),
    job(4, { queue: 'r' }),
  ])
  await take({ maxJobs: 1 })
  const listed = async (filter) => payloadsOf(await all(jobs.list(filter)))
  expect(await listed({ queue: 'q', state: 'ready' })).toEqual([1, 2])
  expect(await listed({ queue: 'q', state: 'ready', skip: 1, limit: 5 })).toEqual([2])
  expect(await listed({ type: 'u' })).toEqual([2])
  expect(await listed({ state: 'leased' })).toEqual([0])
  expect(await listed({ queue: 'nowhere' })).toEqual([])
  expect(await failureOf(listed({ state: 'waiting' }))).toMatchObject({ option: 'state' })
  expect([await jobs.get('nonsense'), await jobs.get(`${'0'.repeat(16)}-1`)]).toEqual([undefined, undefined])
})
