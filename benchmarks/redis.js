import { randomBytes, randomUUID } from 'node:crypto'
import { Redis } from 'ioredis'
import { bytes, connect } from 'millrace'
import { DURABLE, redisMissing, startRedis } from '../test/support/redis/server.js'
import { rate } from './harness.js'

const BATCH = 1000
const SENDERS = 100
const value = randomBytes(100)

async function repeat(times, step) {
  for (let turn = 0; turn < times; turn++) await step()
}

// A side makes an empty stream. `follow` starts a reader at its beginning, and gives a function that resolves with
// how many more messages it has read.

function millrace(client) {
  return async (name) => {
    const topic = await client.topic(name, { codec: bytes() })
    const producer = topic.producer()
    let consumer
    return {
      sendOne: () => producer.send({ value }),
      sendBatch: () => producer.send(Array.from({ length: BATCH }, () => ({ value }))),
      length: async () => (await topic.lag('none'))[0].end,
      follow() {
        consumer = topic.consumer({ group: randomUUID() })
        const batches = consumer.batches({ maxMessages: BATCH })[Symbol.asyncIterator]()
        return async () => (await batches.next()).value.messages.length
      },
      unfollow: () => consumer?.close({ timeoutMs: 0 }),
      remove: () => client.deleteTopic(name),
    }
  }
}

/** The least that ioredis can do: a plain XREAD, which keeps no group and acknowledges nothing. */
function rawStreams(writer, reader) {
  return async (name) => ({
    sendOne: () => writer.xadd(name, '*', 'v', value),
    async sendBatch() {
      const commands = Array(BATCH).fill(['xadd', name, '*', 'v', value])
      const failed = (await writer.pipeline(commands).exec()).find(([error]) => error)
      if (failed) throw failed[0]
    },
    length: () => writer.xlen(name),
    follow() {
      let lastId = '0'
      return async () => {
        const [[, entries]] = await reader.xreadBuffer('COUNT', BATCH, 'BLOCK', 0, 'STREAMS', name, lastId)
        lastId = entries.at(-1)[0]
        return entries.length
      }
    },
    remove: () => writer.del(name),
  })
}

const produce = (stream, count) => rate(count, () => repeat(count / BATCH, stream.sendBatch))

const consume = (stream, count) =>
  rate(count, async () => {
    const next = stream.follow()
    for (let seen = 0; seen < count; ) seen += await next()
  })

const sendSingly = (senders) => (stream, count) =>
  rate(count, () =>
    Promise.all(Array.from({ length: senders }, () => repeat(count / senders, stream.sendOne))),
  )

async function echo(stream, count) {
  const next = stream.follow()
  await stream.sendOne()
  for (let backlog = await stream.length(); backlog > 0; ) backlog -= await next()
  return rate(count, () => repeat(count, () => Promise.all([next(), stream.sendOne()])))
}

const ROWS = [
  { name: 'Produce, batches of 1,000', round: produce, count: 20_000, target: 1 },
  { name: 'Consume, batches of 1,000', round: consume, count: 200_000, target: 1, isFilled: true },
  { name: `Produce singly, ${SENDERS} senders`, round: sendSingly(SENDERS), count: 5000 },
  { name: 'Produce singly, one sender', round: sendSingly(1), count: 500 },
  { name: 'Send one and read it back', round: echo, count: 500 },
]

/** 100 B messages through one server, which has each write on disk before it answers. */
export default async function redis(bench) {
  if (redisMissing) bench.skip(redisMissing)
  const server = await startRedis({ ...DURABLE, 'auto-aof-rewrite-percentage': 0 })
  bench.after(server.stop)
  const client = await connect(server.url)
  bench.after(() => client.close())
  const [plain, pipelining, reader] = [false, true, false].map((enableAutoPipelining) => {
    const connection = new Redis(server.url, { enableAutoPipelining })
    bench.after(() => connection.disconnect())
    return connection
  })

  const sides = {
    Millrace: millrace(client),
    ioredis: rawStreams(plain, reader),
    'ioredis, auto-pipelined': rawStreams(pipelining, reader),
  }
  for (const { name, round, count, target, isFilled } of ROWS) {
    const streams = []
    const contenders = {}
    // A batch is a pipeline already.
    for (const side of Object.keys(sides).slice(0, target ? 2 : 3)) {
      const stream = await sides[side](side)
      if (isFilled) await produce(stream, bench.size(count))
      streams.push(stream)
      contenders[side] = () => round(stream, bench.size(count)).finally(stream.unfollow)
    }
    const { Millrace: ours, ...peers } = contenders
    await bench.compare({ name, unit: 'msg/s', target, ours, peers })
    for (const stream of streams) await stream.remove()
  }
}
