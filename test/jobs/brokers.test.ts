import { PermanentFailure } from 'millrace'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/base/runtime.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { aborted, all, failureOf, job, NO_JOBS, payloadsOf, range, realJobs } from './set-up.js'

const isJobLog = (request) => (request.topic ?? request) === 'millrace.jobs.default'
const watch = (faults, operation) =>
  faults.intercept(operation, { times: Infinity, when: isJobLog }, (apply) => apply())
const leaseTimes = async (jobs, enqueued) => {
  const histories = await Promise.all(enqueued.map(({ id }) => jobs.history(id)))
  return histories.map((events) => events.find(({ type }) => type === 'leased').at)
}

describeOnEachBroker('jobs between two clients', (target) => {
  async function two(options?) {
    const here = await realJobs(target, options)
    return [here, await here.another()]
  }

  test('settings, priorities, bytes and keys hold for both', async () => {
    const [here, there] = await two()
    await there.jobs.configure('q', { priority: 2, maxAttempts: 9 })
    const keyed = job('keyed', { idempotencyKey: 'k' })
    const raced = await Promise.all([here, there].map(({ jobs }) => jobs.enqueue(keyed)))
    expect([raced[0].id, raced[0].deduplicated]).toEqual([raced[1].id, !raced[1].deduplicated])
    await here.add(undefined, { data: new Uint8Array(2 ** 20).fill(7), encoding: 'raw', priority: 3 })
    const [first, second] = await there.take()
    expect([first.data.length, first.data.at(-1), first.maxAttempts]).toEqual([2 ** 20, 7, 9])
    expect(second).toMatchObject({ payload: 'keyed', priority: 2 })
  })

  test('a depth cap binds both as soon as it is set, and is exact when they fill the queue at once', async () => {
    const [here, there] = await two()
    await here.jobs.configure('q', { maxDepth: 10 })
    const calls = [here, there].flatMap(({ add }) => range(20).map((n) => add(n)))
    const refused = (await Promise.allSettled(calls)).flatMap(({ reason }) => reason?.rejection.kind ?? [])
    expect(refused).toEqual(range(30).map(() => 'QueueFull'))
    expect(await here.jobs.counts()).toEqual({ ...NO_JOBS, ready: 10 })
  })

  test('a delay is never cut short, by a worker whose clock is an hour ahead', async () => {
    const here = await realJobs(target)
    const clock = { ...systemClock, now: () => Date.now() + 3_600_000 }
    // The embedded broker's clock is that of whoever writes.
    const there = await here.another(target.name === 'file' ? {} : { runtime: { clock } })
    there.work(() => {})
    const id = await here.add(1, { delayMs: 300 })
    await here.jobs.result(id)
    const [enqueued, leased] = await here.jobs.history(id)
    expect(leased.at - enqueued.at).toBeGreaterThanOrEqual(300)
  })

  test('an expired lease goes to the other, and fences the first', async () => {
    const [here, there] = await two()
    const id = await here.add()
    const [stale] = await here.take({ leaseMs: 100 })
    const [fresh] = await there.take({ waitMs: 10_000 })
    expect((await failureOf(stale.ack('stale'))).code).toBe('LEASE_LOST')
    await fresh.ack(fresh.attempt)
    expect(await here.jobs.result(id)).toBe(2)
  })

  test('a lost answer makes no second job', async () => {
    const [here, there] = await two({ retry: { maxAttempts: 3, initialBackoffMs: 1 } })
    const lost = here.faults.loseAnswer('append', { times: 2 })
    const id = await here.add()
    expect([lost.hits, await all(there.jobs.list())]).toMatchObject([2, [{ id }]])
  })

  test('one retries and dead-letters, and the other replays', async () => {
    const [here, there] = await two()
    there.work(({ replayOf }) => replayOf ?? Promise.reject(new Error('boom')))
    const id = await here.add(1, { backoff: [5] })
    expect(await failureOf(here.jobs.result(id))).toMatchObject({ deadCause: 'attempts-exhausted' })
    const [letter] = await all(here.jobs.deadLetters({ queue: 'q' }))
    expect(letter).toMatchObject({ attempt: 3, lastError: { message: 'boom' } })
    expect(await here.jobs.result((await here.jobs.replay(letter)).id)).toBe(id)
  })

  test('keys stay in order and concurrency holds across both workers', async () => {
    const clients = await two()
    const { jobs } = clients[0]
    await jobs.configure('q', { concurrency: 3 })
    const enqueued = await jobs.enqueueBatch(range(60).map((n) => job(n, { orderingKey: `k${n % 5}` })))
    const order = []
    const running = { now: 0, most: 0 }
    const handler = async ({ id, payload }) => {
      running.most = Math.max(running.most, ++running.now)
      await jobs.get(id)
      order.push(payload)
      running.now--
    }
    for (const { work } of clients) work(handler, { concurrency: 4 })
    await Promise.all(enqueued.map(({ id }) => jobs.result(id)))
    const byKey = (numbers) => numbers.toSorted((a, b) => (a % 5) - (b % 5))
    expect([byKey(order), running.most]).toEqual([byKey(range(60)), 3])
  })

  test('a rate holds across both workers, after a pause', async () => {
    const clients = await two()
    const { jobs } = clients[0]
    await jobs.configure('q', { rateLimit: { max: 3, perMs: 150 } })
    await clients[1].jobs.pause('q')
    for (const { work } of clients) work(() => {}, { concurrency: 4 })
    const enqueued = await jobs.enqueueBatch(range(10).map((n) => job(n)))
    expect((await jobs.explain('q')).holds).toMatchObject([{ kind: 'paused', jobs: 10 }])
    await jobs.resume('q')
    await Promise.all(enqueued.map(({ id }) => jobs.result(id)))
    const times = await leaseTimes(jobs, enqueued)
    expect(Math.min(...times.slice(3).map((time, nth) => time - times[nth]))).toBeGreaterThanOrEqual(150)
  })

  test('a schedule from both fires each tick once, though their timers wake 15 ms early', async () => {
    const setTimer = (delayMs, callback, options) =>
      systemClock.setTimer(options?.background ? delayMs - 15 : delayMs, callback, options)
    const clients = await two({ runtime: { clock: { ...systemClock, setTimer } } })
    const runs = []
    for (const { jobs, work } of clients) {
      await jobs.schedule('pulse', { everyMs: 100, catchUp: 100, job: job() })
      work(({ schedule, enqueuedAt }) => void runs.push({ tick: schedule.tick, enqueuedAt }))
    }
    await expect.poll(() => runs.length).toBeGreaterThanOrEqual(6)
    await clients[0].jobs.unschedule('pulse')
    await expect.poll(() => clients[0].jobs.counts()).toEqual(NO_JOBS)
    const ticks = runs.map(({ tick }) => tick).sort()
    expect(ticks).toEqual(ticks.map((_, nth) => ticks[0] + 100 * nth))
    expect(runs.filter(({ tick, enqueuedAt }) => enqueuedAt < tick)).toEqual([])
  })

  test("one sees the other's progress, and cancels its running job", async () => {
    const [here, there] = await two()
    const reasons = []
    there.work(async (running) => {
      await running.progress('half')
      reasons.push((await aborted(running)).reason)
    })
    const id = await here.add()
    await expect.poll(async () => (await here.jobs.get(id)).progress).toBe('half')
    expect(await here.jobs.cancel(id)).toBe(true)
    await expect.poll(() => reasons).toEqual(['cancelled'])
  })

  test('dependencies and debounce, read by a client that starts from a snapshot', async () => {
    const [here, there] = await two()
    await here.add('replaced', { debounceKey: 'k' })
    const parent = await there.add('parent', { debounceKey: 'k' })
    const child = await here.add('child', { after: [parent] })
    await (await there.take())[0].ack('inherited')
    for (const _ of range(3)) await here.jobs.compact()
    const late = await here.another()
    expect(payloadsOf(await all(late.jobs.list({ state: 'cancelled' })))).toEqual(['replaced'])
    late.work((running) => running.parentResults())
    expect(await there.jobs.result(child)).toEqual(['inherited'])
  })

  test('a plain enqueue is one append, and reads nothing of the job log', async () => {
    const { jobs, add, faults, another } = await realJobs(target)
    await (await another()).jobs.configure('q', { priority: 1 })
    const [reads, appends] = ['read', 'append'].map((operation) => watch(faults, operation))
    await add(1, { delayMs: 5, orderingKey: 'k', custom: { a: 1 } })
    await jobs.enqueueBatch(range(1000).map((n) => job(n)))
    await jobs.enqueueAtomic([job(1), job(2, { queue: 'r' })])
    await Promise.all(range(100).map((n) => add(n)))
    expect([reads.hits, appends.hits, faults.count('append')]).toEqual([0, 4, 4])
  })

  test('an idle worker writes nothing, whatever goes on in other queues', async () => {
    const [here, idle] = await two()
    idle.work(() => {}, { leaseMs: 30 })
    here.work(() => Promise.reject(new PermanentFailure('no')), { queues: ['r'] })
    await here.add(1, { type: 'unknown' })
    await failureOf(idle.jobs.result(await here.add(1, { queue: 'r', delayMs: 200 })))
    expect(idle.faults.count('append')).toBe(0)
  })

  test('sixteen idle workers write about one reserve a job', async () => {
    const here = await realJobs(target)
    const clients = []
    for (const _ of range(16)) clients.push(await here.another())
    for (const { work } of clients) work(() => {})
    const runOneByOne = async (count) => {
      for (const n of range(count)) await here.jobs.result(await here.add(n))
    }
    const appends = () => clients.reduce((sum, { faults }) => sum + faults.count('append'), 0)
    // Workers learn of each other from their first reserves.
    await runOneByOne(3)
    const before = appends()
    await runOneByOne(20)
    const reservesPerJob = (appends() - before) / 20 - 1
    // Without turns it is near 16. A busy machine makes some workers wait in vain and write too.
    expect(reservesPerJob).toBeLessThan(6)
  })

  test('a reserve that its caller abandons costs no attempt', async () => {
    const [here, there] = await two()
    await there.add()
    const controller = new AbortController()
    const held = here.faults.hold('append', { answer: true })
    const abandoned = failureOf(here.take({ signal: controller.signal, leaseMs: 600_000 }))
    await expect.poll(async () => (await there.jobs.counts()).leased).toBe(1)
    controller.abort()
    await abandoned
    held.end()
    expect(await there.take({ waitMs: 10_000 })).toMatchObject([{ attempt: 1 }])
  })
})
