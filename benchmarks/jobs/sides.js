import { randomUUID } from 'node:crypto'
import { Queue, Worker } from 'bullmq'
import { connect } from 'millrace'

// A side is one job queue, empty and ready, behind the same few functions.

export const BATCH = 1000
const padding = 'x'.repeat(80)

/** About 100 bytes as JSON. */
export const payloadOf = (n) => ({ n, padding })

export async function millrace(url, { durability, name = randomUUID() } = {}) {
  const client = await connect(url, { durability })
  const jobs = await client.jobs(name)
  const request = (payload) => ({ queue: 'bench', type: 'work', payload })
  return {
    jobs,
    enqueue: (payload) => jobs.enqueue(request(payload)),
    enqueueBatch: (payloads) => jobs.enqueueBatch(payloads.map(request)),
    work(concurrency, handle) {
      const handlers = { work: async (job) => handle(job.payload) }
      const worker = jobs.worker({ queues: ['bench'], concurrency, handlers })
      return () => worker.close()
    },
    completed: async () => (await jobs.queues()).find(({ name }) => name === 'bench').totals.completed,
    close: () => client.close(),
  }
}

async function bullmq(url, { name = randomUUID() } = {}) {
  const { hostname: host, port } = new URL(url)
  const connection = { host, port: Number(port) }
  // Millrace keeps its last 10,000 completed jobs. Keeping none is BullMQ's fastest setting.
  const queue = new Queue(name, { connection, defaultJobOptions: { removeOnComplete: true } })
  await queue.waitUntilReady()
  let completed = 0
  return {
    enqueue: (data) => queue.add('work', data),
    enqueueBatch: (payloads) => queue.addBulk(payloads.map((data) => ({ name: 'work', data }))),
    work(concurrency, handle) {
      const worker = new Worker(name, async (job) => handle(job.data), { connection, concurrency })
      worker.on('completed', () => completed++)
      return () => worker.close()
    },
    completed: async () => completed,
    close: () => queue.close(),
  }
}

export const SIDES = { millrace, bullmq }

export async function fill(side, count) {
  for (let start = 0; start < count; start += BATCH) {
    const length = Math.min(BATCH, count - start)
    await side.enqueueBatch(Array.from({ length }, (_, n) => payloadOf(start + n)))
  }
}

/** Resolves once `count` jobs have run and their outcomes are stored. */
export async function drain(side, count, concurrency) {
  let stop
  await new Promise((resolve) => {
    let left = count
    stop = side.work(concurrency, () => {
      if (--left === 0) resolve()
    })
  })
  await stop()
  const completed = await side.completed()
  if (completed < count) throw new Error(`Only ${completed} of ${count} jobs completed`)
}
