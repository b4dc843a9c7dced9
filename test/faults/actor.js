// One process of a campaign: node actor.js ROLE NAME URL. It works until its input ends.
import { once } from 'node:events'
import { writeSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { BrokerError, connect, ProducerSendFailed, withRetry } from 'millrace'
import { HISTORY_FD, PARTITIONS, QUEUE, TOPIC } from './cast.js'

const KEYS = 8
const PACE_MS = 10
// Shorter than the campaign's pauses and stalls, so that these run out.
const PATIENCE_MS = 1000

const [role, actor, url] = process.argv.slice(2)
let isStopping = false
const stopped = once(process.stdin.resume(), 'end').then(() => {
  isStopping = true
})

/** Written before it returns, so that no signal can take it back. */
function record(type, fields) {
  writeSync(HISTORY_FD, `${JSON.stringify({ type, actor, ...fields })}\n`)
}

const persistently = (run) => withRetry(run, { mult: 20, maxPow: 4 })
const retry = { maxAttempts: 3, initialBackoffMs: 20 }
const client = await persistently(() =>
  connect(url, { retry, connectTimeoutMs: 3000, requestTimeoutMs: PATIENCE_MS }),
)
const openTopic = () => persistently(() => client.topic(TOPIC, { partitions: PARTITIONS }))
// Snapshots come often, so that faults strike them and the trims that follow.
const openJobs = () => persistently(() => client.jobs({ snapshotEveryBytes: 16_384 }))

/** Offers a few new ids under one key after another. */
async function keepOffering({ most, mayResend = false }, send) {
  for (let turn = 0; !isStopping; turn++) {
    const lane = `key-${turn % KEYS}`
    const ids = Array.from({ length: 1 + (turn % most) }, (_, index) => `${actor}/${turn}.${index}`)
    record('offered', { ids, lane, mayResend })
    await send(ids, lane)
    await sleep(PACE_MS)
  }
}

async function produce(send, ids, key) {
  let committed
  try {
    committed = await send(ids.map((value) => ({ key, value })))
  } catch (error) {
    if (!(error instanceof ProducerSendFailed)) throw error
    const refused = error.failed.filter((message) => !error.unconfirmed.includes(message))
    record('refused', { ids: refused.map(({ value }) => value) })
    committed = error.committed
  }
  let start = 0
  for (const { partition, baseOffset, count } of committed) {
    record('acknowledged', { ids: ids.slice(start, start + count), partition, baseOffset })
    start += count
  }
}

const ROLES = {
  async producer() {
    const producer = (await openTopic()).producer({ batchLength: 4 })
    await keepOffering({ most: 7 }, (ids, key) => produce((messages) => producer.send(messages), ids, key))
  },

  async 'background-producer'() {
    const producer = (await openTopic()).backgroundProducer()
    await keepOffering({ most: 3, mayResend: true }, (ids, key) => {
      produce((messages) => producer.deliver(messages), ids, key)
    })
  },

  async consumer() {
    const consumer = (await openTopic()).consumer({ group: 'campaign', sessionTimeoutMs: PATIENCE_MS })
    consumer.on('assigned', (partitions) => record('assigned', { partitions }))
    const running = consumer.run(({ value, partition, offset }) =>
      record('handled', { id: value, partition, offset }),
    )
    await Promise.race([running, stopped])
  },

  async enqueuer() {
    const jobs = await openJobs()
    // Completed jobs that are kept would hold back trimming.
    await persistently(() => jobs.configure(QUEUE, { keepCompletedCount: 10 }))
    await keepOffering({ most: 4 }, async (ids, orderingKey) => {
      const requests = ids.map((payload) => ({
        queue: QUEUE,
        type: 'step',
        payload,
        orderingKey,
        maxAttempts: 100,
      }))
      try {
        for (const [index, { id }] of (await jobs.enqueueAtomic(requests)).entries()) {
          record('acknowledged', { ids: [ids[index]], jobId: id })
        }
      } catch (error) {
        if (!(error instanceof BrokerError)) throw error
        if (!error.unconfirmed) record('refused', { ids })
      }
    })
  },

  async worker() {
    const jobs = await openJobs()
    const step = async ({ id, payload, attempt }) => {
      record('started', { id: payload, jobId: id, attempt, at: Number(process.hrtime.bigint() / 1000n) })
      await sleep(PACE_MS)
    }
    const worker = jobs.worker({ queues: [QUEUE], concurrency: 4, leaseMs: PATIENCE_MS, handlers: { step } })
    worker.on('completed', ({ id, payload }) => record('completed', { id: payload, jobId: id }))
    await stopped
  },
}

await ROLES[role]()
await client.close({ timeoutMs: 30_000 })
