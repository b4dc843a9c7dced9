// How long each page's data takes over HTTP, with a million jobs waiting and a million messages stored.
import { join } from 'node:path'
import { connect } from 'millrace'
import { serveDashboard } from 'millrace/dashboard'
import { median } from './harness.js'

const BATCH = 10_000
const DEAD_LETTERS = 1000
const ROUNDS = 15

async function fill(url, count) {
  const client = await connect(url, { durability: 'relaxed' })
  const jobs = await client.jobs()
  const orders = await client.topic('orders', { partitions: 4 })
  const producer = orders.producer()
  const request = (n) => ({ queue: 'emails', type: 'send', payload: { userId: n }, priority: n % 10 })
  await jobs.enqueueBatch(Array.from({ length: DEAD_LETTERS }, (_, n) => request(n)))
  const doomed = await jobs.reserve({ queues: ['emails'], maxJobs: DEAD_LETTERS })
  await Promise.all(doomed.map((job) => job.nack({ reason: 'No such user', retry: 'dead-letter' })))
  let last
  for (let start = 0; start < count; start += BATCH) {
    const numbers = Array.from({ length: BATCH }, (_, n) => start + n)
    last = (await jobs.enqueueBatch(numbers.map(request))).at(-1)
    await producer.send(numbers.map((orderId) => ({ value: { orderId } })))
  }
  await orders.resetGroup('billing', { to: 'earliest' })
  await client.close()
  return last.id
}

export default async function dashboard(bench) {
  const count = bench.size(1_000_000)
  const url = `file:${join(bench.folder(), 'log.db')}`
  const id = await fill(url, count)
  // A client of its own, as the command has, which must first load the log.
  const client = await connect(url)
  bench.after(() => client.close())
  const server = await serveDashboard(client, { port: 0 })
  bench.after(() => server.close())

  /** An answer that is not the expected one is no measurement. */
  async function time(path, isRight, init) {
    const startedAt = performance.now()
    const answer = await (await fetch(`${server.url}api/${path}`, init)).json()
    const elapsedMs = performance.now() - startedAt
    if (answer.code || !isRight(answer))
      throw new Error(`${path} gave ${JSON.stringify(answer).slice(0, 300)}`)
    return elapsedMs
  }

  async function row(name, atMost, ...request) {
    const samples = []
    for (let round = 0; round < ROUNDS; round++) samples.push(await time(...request))
    bench.figure({ name, unit: 'ms', value: median(samples), atMost })
  }

  const hasAll = ({ queues, topics }) => queues[0].counts.ready === count && topics[0].groups[0].lag === count
  const isFull = ({ jobs, messages }) => (jobs ?? messages).length === 25
  const ready = 'jobs?log=default&queue=emails&state=ready'
  const first = `First overview, loading ${count.toLocaleString('en')} waiting jobs`
  bench.figure({ name: first, unit: 'ms', value: await time('overview', hasAll), atMost: 5000 })
  await row('Overview', 50, 'overview', hasAll)
  await row('Why a queue waits', 50, 'queue?log=default&queue=emails', ({ holds }) => holds[0].jobs === count)
  await row('Waiting jobs, first page', 50, ready, isFull)
  await row('Waiting jobs, last page', 500, `${ready}&skip=${count - 25}`, isFull)
  await row('Waiting jobs, a filter that none match', 500, `${ready}&key=x`, ({ jobs }) => jobs.length === 0)
  await row('A job and its timeline', 50, `job?log=default&id=${id}`, (job) => job.id === id)
  await row('Dead letters', 50, 'jobs?log=default&state=dead', isFull)
  await row('Schedules', 50, 'schedules', Array.isArray)
  await row('A topic and its lag', 50, 'topic?topic=orders', ({ groups }) => groups[0].lag === count)
  await row('Messages, latest page', 50, 'messages?topic=orders', isFull)
  await row('Messages, oldest page', 50, 'messages?topic=orders&upTo=24', isFull)
  await row('Counting before "Cancel all"', 500, 'cancel', (outcome) => outcome.count === count, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({ log: 'default', filter: { queue: 'emails', state: 'ready' }, dryRun: true }),
  })
}
