import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Redis } from 'ioredis'
import { DURABLE, redisMissing, startRedis } from '../test/support/redis/server.js'
import { median, rate } from './harness.js'
import { drain, fill, payloadOf, SIDES } from './jobs/sides.js'

const enqueueBatches = (side, count) => rate(count, () => fill(side, count))

const enqueueSingly = (callers) => (side, count) => {
  const caller = async () => {
    for (let n = 0; n < count / callers; n++) await side.enqueue(payloadOf(n))
  }
  return rate(count, () => Promise.all(Array.from({ length: callers }, caller)))
}

const drainAt = (concurrency) => async (side, count) => {
  await fill(side, count)
  return rate(count, () => drain(side, count, concurrency))
}

/** From the call of enqueue to the start of the handler, in another process whose worker is idle. */
async function idleLatency(side, count, place) {
  const child = fork(new URL('jobs/idle-worker.js', import.meta.url), [JSON.stringify(place)])
  const samples = []
  // The worker's process is new, so the first jobs only warm its code.
  for (let n = -5 * count; n < count; n++) {
    const sent = side.enqueue({ sentAt: String(process.hrtime.bigint()) })
    const [[ms]] = await Promise.all([once(child, 'message'), sent])
    if (n < 0) continue
    samples.push(ms)
    // Long enough for the outcome to be stored and the worker to be waiting again.
    await sleep(8)
  }
  child.kill()
  await once(child, 'exit')
  return median(samples)
}

/** `counts` are ours and BullMQ's, sized so that a round of either takes a second or two. */
const ROWS = [
  {
    name: 'enqueue in batches of 1,000',
    round: enqueueBatches,
    counts: [300_000, 15_000],
    targets: [15, 10],
  },
  { name: 'drain, concurrency 100', round: drainAt(100), counts: [250_000, 20_000], targets: [12, 10] },
  { name: 'enqueue one at a time', round: enqueueSingly(1), counts: [3000, 3000], targets: [1] },
  { name: 'enqueue singly, 100 callers', round: enqueueSingly(100), counts: [60_000, 15_000] },
  { name: 'drain, concurrency 1', round: drainAt(1), counts: [3000, 3000], targets: [1] },
  { name: 'idle latency across processes', round: idleLatency, counts: [100, 100], lowerIsBetter: true },
]

const DURABILITIES = [
  { title: 'fsync each write', durability: 'durable', redis: DURABLE },
  { title: 'relaxed', durability: 'relaxed', redis: { appendonly: 'yes', appendfsync: 'everysec' } },
]

/** No-op jobs of 100 B beside BullMQ at like durability: first on the embedded broker, then on BullMQ's server. */
export default async function jobs(bench) {
  if (redisMissing) bench.skip(redisMissing)
  const folder = bench.folder()
  for (const { title, durability, redis } of DURABILITIES) {
    const server = await startRedis({ ...redis, 'auto-aof-rewrite-percentage': 0 })
    bench.after(server.stop)
    const admin = new Redis(server.url)
    bench.after(() => admin.disconnect())
    const contender = (side, url, round, count) => async () => {
      const place = { side, url: url(), options: { durability, name: randomUUID() } }
      const queue = await SIDES[side](place.url, place.options)
      try {
        return await round(queue, bench.size(count), place)
      } finally {
        await queue.close()
        await admin.flushall()
      }
    }
    const brokers = [
      { broker: 'Embedded', url: () => `file:${join(folder, `${randomUUID()}.db`)}`, rows: ROWS },
      {
        broker: 'Redis',
        url: () => server.url,
        rows: ROWS.slice(0, durability === 'durable' ? ROWS.length : 2),
      },
    ]
    for (const [nth, { broker, url, rows }] of brokers.entries()) {
      for (const { name, round, counts, targets, lowerIsBetter } of rows) {
        const row = await bench.compare({
          name: `${broker}, ${title}: ${name}`,
          unit: lowerIsBetter ? 'ms' : 'jobs/s',
          ours: contender('millrace', url, round, counts[0]),
          peers: { BullMQ: contender('bullmq', () => server.url, round, counts[1]) },
          target: targets?.[nth],
          lowerIsBetter,
        })
        if (lowerIsBetter && nth === 0)
          bench.figure({ ...row, name: `${row.name}, against its limit`, atMost: 3 })
      }
    }
  }
}
