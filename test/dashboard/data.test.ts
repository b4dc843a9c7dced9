import { bytes } from 'millrace'
import { DASHBOARD_LIMITS } from 'millrace/dashboard'
import { createTestClient } from 'millrace/testing'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { recordingLogger } from '../support/logger.js'
import { ask, bury, memoryClient, serve } from './set-up.js'

const { pageRows, payloadBytes } = DASHBOARD_LIMITS
const numbers = (count) => Array.from({ length: count }, (_, n) => n)

async function setUp() {
  const client = await memoryClient()
  const url = await serve(client)
  const get = async (path) => (await ask(url, `api/${path}`)).json
  const post = async (action, order) =>
    (await ask(url, `api/${action}`, { body: { log: 'default', ...order } })).json
  return { client, jobs: await client.jobs(), url, get, post }
}

describe('looking', () => {
  test("the overview has every log's queues, and the users' topics with their lag", async () => {
    const { client, jobs, get } = await setUp()
    await jobs.enqueue({ queue: 'emails', type: 'send' })
    await bury(await client.jobs('billing'), 'invoices', ['no card'])
    const orders = await client.topic('orders', { partitions: 2 })
    await orders.producer().send(numbers(10).map((value) => ({ value, partition: value % 2 })))
    await orders.resetGroup('audit', { to: { offset: 3 }, partition: 0 })
    expect(await get('overview')).toMatchObject({
      logs: ['billing', 'default'],
      queues: [
        { log: 'billing', name: 'invoices', counts: { dead: 1 } },
        { log: 'default', name: 'emails', counts: { ready: 1 }, totals: { enqueued: 1 } },
      ],
      topics: [{ name: 'orders', partitions: 2, stored: 10, groups: [{ name: 'audit', lag: 7 }] }],
      problems: [],
    })
  })

  test('a job log that cannot be read is named, and hides nothing else', async () => {
    const { client, jobs, get } = await setUp()
    await jobs.enqueue({ queue: 'emails', type: 'send' })
    await client.topic('millrace.jobs.odd', { partitions: 2 })
    expect(await get('overview')).toMatchObject({ queues: [{ name: 'emails' }], problems: [{ name: 'odd' }] })
  })

  test('a mistyped name is not found, and creates nothing', async () => {
    const client = await memoryClient()
    const url = await serve(client)
    for (const path of [
      'topic?topic=x',
      'messages?topic=x',
      'queue?log=x&queue=q',
      'jobs?log=x',
      'find?id=x',
    ])
      expect((await ask(url, `api/${path}`)).status, path).toBe(404)
    expect((await ask(url, 'api/pause', { body: { log: 'x', queue: 'q' } })).status).toBe(404)
    expect(await client.topics()).toEqual([])
  })

  test('pages of jobs hold each job once', async () => {
    const { jobs, get } = await setUp()
    const made = await jobs.enqueueAtomic(numbers(2 * pageRows).map(() => ({ queue: 'q', type: 't' })))
    const first = await get('jobs?log=default&queue=q&state=ready')
    const second = await get(`jobs?log=default&queue=q&state=ready&skip=${first.next}`)
    expect([...first.jobs, ...second.jobs].map(({ id }) => id)).toEqual(made.map(({ id }) => id))
    expect([first.previous, second.previous, second.next]).toEqual([undefined, 0, undefined])
  })

  test('pages of messages run from the newest back to the first, and forward again', async () => {
    const { client, get } = await setUp()
    const orders = await client.topic('orders', { partitions: 2 })
    await orders.producer().send(numbers(pageRows + 5).map((value) => ({ value, partition: 1 })))
    const latest = await get('messages?topic=orders')
    const older = await get(`messages?topic=orders&upTo=${latest.older}`)
    const values = [...latest.messages, ...older.messages].map(({ value }) => Number(value.text))
    expect(values).toEqual(numbers(pageRows + 5).reverse())
    expect([latest.newer, older.older, older.newer]).toEqual([undefined, undefined, pageRows + 4])
    expect(await get('messages?topic=orders&partition=0')).toEqual({ partition: 0, messages: [] })
  })

  test('large payloads are cut between characters, and bytes that are not text come as hex', async () => {
    const { client, jobs, get } = await setUp()
    const raw = await client.topic('raw', { codec: bytes() })
    const long = '€'.repeat(100_000)
    await raw.producer().send([{ value: Buffer.from(long) }, { value: Uint8Array.of(0xff, 0, 0x1a) }])
    const [binary, text] = (await get('messages?topic=raw')).messages
    expect(binary.value).toEqual({ text: 'ff 00 1a', format: 'hex', bytes: 3, isCut: false })
    expect(text.value).toMatchObject({ text: expect.stringMatching(/^€+…$/), bytes: 300_000, isCut: true })
    const { id } = await jobs.enqueue({ queue: 'q', type: 't', payload: long })
    const { payload } = await get(`job?log=default&id=${id}`)
    expect(payload).toMatchObject({ bytes: 300_002, isCut: true })
    for (const shown of [text.value, payload])
      expect(Buffer.byteLength(shown.text)).toBeLessThanOrEqual(payloadBytes)
    expect(JSON.stringify(await get('jobs?log=default')).length).toBeLessThan(1000)
  })

  test.each([
    ['jobs?log=default&skip=-1', /^skip must be a whole number/],
    ['jobs?log=default&state=asleep', /^state must be one of/],
    ['queue?log=default', /^queue must be text/],
    ['messages?topic=orders&partition=1', /^partition must be a whole number from 0 to 0/],
  ])('%s is refused by name', async (path, message) => {
    const { client, url } = await setUp()
    await client.topic('orders')
    const { status, json } = await ask(url, `api/${path}`)
    expect([status, json.message]).toEqual([400, expect.stringMatching(message)])
  })

  test('a broker that fails gives 503, and the next request works', async () => {
    const { client, failNext, close } = await createTestClient({
      retry: { maxAttempts: 1 },
      logger: recordingLogger(),
    })
    onTestFinished(() => close())
    const url = await serve(client)
    failNext('listTopics', 'unavailable')
    expect(await ask(url, 'api/overview')).toMatchObject({ status: 503, json: { code: 'UNAVAILABLE' } })
    expect((await ask(url, 'api/overview')).status).toBe(200)
  })

  test('a broker that hangs gives 503 at the deadline', async () => {
    const { client, url } = await setUp()
    vi.useFakeTimers({ toFake: ['setTimeout', 'performance'] })
    onTestFinished(() => void vi.useRealTimers())
    vi.spyOn(client, 'topics').mockImplementation(() => {
      vi.advanceTimersByTime(DASHBOARD_LIMITS.readTimeoutMs + 1)
      return new Promise(() => {})
    })
    expect(await ask(url, 'api/overview')).toMatchObject({ status: 503, json: { code: 'TIMED_OUT' } })
  })
})

describe('mending', () => {
  test('pauses and resumes a queue', async () => {
    const { jobs, get, post } = await setUp()
    await jobs.enqueue({ queue: 'q', type: 't' })
    await post('pause', { queue: 'q' })
    expect((await get('queue?log=default&queue=q')).holds).toMatchObject([{ kind: 'paused', jobs: 1 }])
    await post('resume', { queue: 'q' })
    expect(await jobs.queues()).toMatchObject([{ paused: false }])
  })

  test('acts on one job, and says when it is too late', async () => {
    const { jobs, post } = await setUp()
    const [first, second] = await bury(jobs, 'q', ['a', 'b'])
    const { id } = await post('replay', { id: first })
    expect(await jobs.get(id)).toMatchObject({ state: 'ready', replayOf: first })
    expect(await post('replay', { id: first })).toMatchObject({ code: 'JOB_NOT_FOUND' })
    expect([await post('cancel', { id }), await post('cancel', { id })]).toEqual([{ count: 1 }, { count: 0 }])
    expect(await post('discard', { id: second })).toEqual({ count: 1 })
    expect(await jobs.counts()).toMatchObject({ ready: 0, dead: 0 })
  })

  test('acts on all that match and no others, and a dry run only counts', async () => {
    const { jobs, post } = await setUp()
    await bury(jobs, 'q', ['timeout', 'timeout', 'no such user'])
    const filter = { queue: 'q', error: 'timeout' }
    expect(await post('replay', { filter, dryRun: true })).toEqual({ count: 2 })
    expect(await jobs.counts()).toMatchObject({ ready: 0, dead: 3 })
    expect(await post('replay', { filter })).toEqual({ count: 2 })
    expect(await jobs.counts()).toMatchObject({ ready: 2, dead: 1 })
  })

  test.each([
    {},
    { filter: null },
    { filter: [] },
    { filter: 'q' },
    { filter: { queu: 'q' } },
    { filter: { queue: '' } },
    { filter: {}, queue: 'q' },
    { filter: {}, dryRun: 'yes' },
    { id: {} },
    { id: 'x', filter: {} },
  ])('the unclear order %j cancels nothing', async (order) => {
    const { jobs, post } = await setUp()
    await jobs.enqueue({ queue: 'q', type: 't' })
    expect(await post('cancel', order)).toMatchObject({ code: 'INVALID_OPTION' })
    expect(await jobs.counts()).toMatchObject({ ready: 1 })
  })
})
