import { expect, test } from 'vitest'
import { describeOnEachBroker } from '../support/each-broker.js'
import { startSource } from '../support/processes.js'
import { all, job, NO_JOBS, payloadsOf, range, realJobs } from './set-up.js'

/** A process with `jobs` open, which closes when its input ends. */
const program = (body) => `
  import { once } from 'node:events'
  import { writeSync } from 'node:fs'
  import { setTimeout as sleep } from 'node:timers/promises'
  import { connect } from 'millrace'
  const client = await connect(process.argv[2])
  const jobs = await client.jobs()
  const say = (line) => writeSync(1, line + '\\n')
  const work = (t, options) => jobs.worker({ queues: ['q'], handlers: { t }, ...options })
  ${body}
  await once(process.stdin.resume(), 'end')
  await client.close()`

const WORKER = program(`
  work(async ({ payload }) => {
    say(payload)
    await sleep(5)
  }, { concurrency: 8, leaseMs: Number(process.argv[3]) })`)

const numbers = (children) => children.flatMap(({ lines }) => lines.map(Number)).sort((a, b) => a - b)
const finish = (children) =>
  Promise.all(children.map((child) => child.process.stdin.end() && child.succeeded()))

describeOnEachBroker('jobs in real processes', (target) => {
  test('with no kills, each job runs exactly once', async () => {
    const { url, jobs } = await realJobs(target)
    const workers = range(3).map(() => startSource(WORKER, { args: [url, '30000'] }))
    await jobs.enqueueBatch(range(600).map((n) => job(n)))
    await expect.poll(() => jobs.counts()).toEqual(NO_JOBS)
    await finish(workers)
    expect(numbers(workers)).toEqual(range(600))
  })

  test('with workers killed as they run, every job completes, and once', async () => {
    const { url, jobs } = await realJobs(target)
    await jobs.enqueueBatch(range(600).map((n) => job(n, { maxAttempts: 20 })))
    const workers = []
    const start = () => workers[workers.push(startSource(WORKER, { args: [url, '500'] })) - 1]
    for (const _ of range(2)) {
      const killWhenBusy = async (worker) => {
        await expect.poll(() => worker.lines.length, { interval: 1 }).toBeGreaterThan(20)
        await worker.kill()
      }
      await Promise.all([start(), start()].map(killWhenBusy))
    }
    const survivor = start()
    await expect.poll(() => jobs.counts()).toEqual(NO_JOBS)
    await finish([survivor])
    const [{ totals }] = await jobs.queues()
    expect([...new Set(numbers(workers))]).toEqual(range(600))
    expect(totals.completed).toBe(600)
    expect(totals.failed).toBeGreaterThan(0)
  })

  test('a job that kills every worker is dead-lettered, which frees its key', async () => {
    const { url, jobs, add } = await realJobs(target)
    const poison = await add('poison', { orderingKey: 'k', maxAttempts: 2 })
    const next = await add('next', { orderingKey: 'k' })
    const source = program(
      `work(({ payload }) => payload === 'poison' && process.kill(process.pid, 'SIGKILL'), { leaseMs: 1000 })`,
    )
    for (const _ of range(2))
      expect((await startSource(source, { args: [url] }).exited).signal).toBe('SIGKILL')
    startSource(source, { args: [url] })
    await jobs.result(next)
    expect(await jobs.get(poison)).toMatchObject({ state: 'dead', cause: 'lease-expired', attempt: 2 })
  })

  test('a handler that blocks the event loop past its lease is refused its result, and told why', async () => {
    const { url, jobs, add, work, story } = await realJobs(target)
    const id = await add()
    const source = program(`
      const block = () => {
        say('blocking')
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3000)
        return 'first'
      }
      work(block, { leaseMs: 1000 }).on('leaseLost', () => say('lost')).on('completed', () => say('completed'))`)
    const blocked = startSource(source, { args: [url] })
    await blocked.waitForLine('blocking')
    work(() => 'second')
    await blocked.waitForLine('lost')
    expect(await finish([blocked])).toEqual([['blocking', 'lost']])
    expect(blocked.stderr).toContain('event loop was blocked')
    expect(await jobs.result(id)).toBe('second')
    expect(await story(id)).toEqual(['enqueued', 'leased', 'lease-expired', 'leased', 'completed'])
  })

  test('a bridge makes exactly one job of each message across kills, and waits while the queue is full', async () => {
    const { url, client, jobs } = await realJobs(target)
    const topic = await client.topic('orders', { partitions: 2 })
    await topic.producer().send(range(600).map((value) => ({ value, partition: value % 2 })))
    const source = program(`
      const map = ({ value }) => ({ queue: 'q', type: 't', payload: value })
      jobs.bridge(await client.topic('orders'), { group: 'g', map, sessionTimeoutMs: 1000 })`)
    // Each is killed with a batch partly stored and not committed.
    for (const maxDepth of [100, 350]) {
      await jobs.configure('q', { maxDepth })
      const bridge = startSource(source, { args: [url] })
      await expect.poll(async () => (await jobs.counts()).ready).toBe(maxDepth)
      await bridge.kill()
    }
    await jobs.configure('q', { maxDepth: null })
    const last = startSource(source, { args: [url] })
    await expect.poll(async () => (await topic.lag('g')).map(({ lag }) => lag)).toEqual([0, 0])
    await finish([last])
    expect(payloadsOf(await all(jobs.list())).sort((a, b) => a - b)).toEqual(range(600))
  })
})
