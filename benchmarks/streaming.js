import { fork } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { join } from 'node:path'
import { Redis } from 'ioredis'
import { bytes, connect, json } from 'millrace'
import { DURABLE, redisMissing, startRedis } from '../test/support/redis/server.js'
import { liveBytes, median, rate } from './harness.js'

const BATCH = 1000
const MESSAGE_BYTES = 100

const asBytes = {
  codec: bytes(),
  values: Array.from({ length: BATCH }, () => randomBytes(MESSAGE_BYTES)),
  encode: (value) => value,
  decode: (payload) => payload,
}
const asJson = {
  codec: json(),
  values: Array.from({ length: BATCH }, (_, n) => ({ id: 1000 + n, paid: true, note: 'x'.repeat(67) })),
  encode: JSON.stringify,
  decode: JSON.parse,
}

function expectCount(seen, count) {
  if (seen !== count) throw new Error(`Read ${seen} messages of ${count}`)
}

function millrace(client, { codec, values }) {
  return {
    async produce(name, count) {
      const producer = (await client.topic(name, { codec })).producer()
      for (let sent = 0; sent < count; sent += BATCH) await producer.send(values.map((value) => ({ value })))
    },
    async consume(name, group, count, onBatch) {
      const consumer = (await client.topic(name, { codec })).consumer({ group })
      let seen = 0
      for await (const { messages } of consumer.batches({ maxMessages: BATCH })) {
        seen += messages.length
        onBatch?.(seen)
        if (seen >= count) consumer.close()
      }
      expectCount(seen, count)
    },
    async consumeEach(name, group, count) {
      const consumer = (await client.topic(name, { codec })).consumer({ group })
      let seen = 0
      for await (const _ of consumer) if (++seen === count) consumer.close()
      expectCount(seen, count)
    },
    remove: (name) => client.deleteTopic(name),
  }
}

/** Each batch is one pipeline. An acknowledgement travels with the next read, so that it costs no round trip. */
function redisStreams(redis, { values, encode, decode }) {
  async function consume(name, group, count) {
    await redis.xgroup('CREATE', name, group, '0')
    let seen = 0
    let acknowledging
    while (seen < count) {
      const reading = redis.xreadgroupBuffer('GROUP', group, 'one', 'COUNT', BATCH, 'STREAMS', name, '>')
      const [[[, entries]]] = await Promise.all([reading, acknowledging])
      seen += entries.map(([, [, payload]]) => decode(payload)).length
      acknowledging = redis.xack(name, group, ...entries.map(([id]) => id))
    }
    await acknowledging
    expectCount(seen, count)
  }
  return {
    async produce(name, count) {
      for (let sent = 0; sent < count; sent += BATCH) {
        const pipeline = redis.pipeline()
        for (const value of values) pipeline.xadd(name, '*', 'v', encode(value))
        for (const [error] of await pipeline.exec()) if (error) throw error
      }
    },
    consume,
    consumeEach: consume,
    remove: (name) => redis.del(name),
  }
}

async function compareRates(bench, client, redis, { label, format, targets = {} }) {
  // The sizes differ so that a round takes each side about as long.
  const ours = { ...millrace(client, format), count: bench.size(400_000) }
  const theirs = { ...redisStreams(redis, format), count: bench.size(40_000) }
  const row = (name, target, round) => {
    const peers = { 'Redis Streams': () => round(theirs) }
    return bench.compare({ name, unit: 'msg/s', target, ours: () => round(ours), peers })
  }
  await row(`Produce ${label}`, targets.produce, async (side) => {
    const figure = await rate(side.count, () => side.produce('written', side.count))
    await side.remove('written')
    return figure
  })
  let groups = 0
  const consuming = (how) => (side) =>
    rate(side.count, () => side[how]('read', `group-${++groups}`, side.count))
  for (const side of [ours, theirs]) await side.produce('read', side.count)
  await row(`Consume ${label}, by batch`, targets.consume, consuming('consume'))
  if (targets.consume) await row(`Consume ${label}, by message`, undefined, consuming('consumeEach'))
  for (const side of [ours, theirs]) await side.remove('read')
}

/** The most that is live while a topic is read, for one topic and for another ten times its size. */
async function measureMemory(bench, client) {
  const side = millrace(client, asBytes)
  const peakFor = async (count) => {
    await side.produce('large', count)
    let peak = liveBytes()
    let samples = 0
    await side.consume('large', 'group', count, (seen) => {
      if (seen < (count * samples) / 10) return
      samples++
      peak = Math.max(peak, liveBytes())
    })
    await side.remove('large')
    return peak
  }
  const count = bench.size(200_000)
  const small = await peakFor(count)
  const large = await peakFor(count * 10)
  const sizes = [count, count * 10].map((each) => each.toLocaleString('en-US')).join(' to ')
  bench.figure({
    name: `Memory growth, ${sizes} messages`,
    unit: 'MB',
    value: (large - small) / 1e6,
    atMost: 5,
  })
}

async function measureWakeUp(bench, client, url) {
  const count = bench.size(300)
  const topic = await client.topic('wake-ups')
  const exited = once(fork(new URL('streaming/writer.js', import.meta.url), [url, `${count}`]), 'exit')
  const delaysMs = []
  for await (const { value } of topic.read({ follow: true, signal: AbortSignal.timeout(60_000) })) {
    if (delaysMs.push(Number(process.hrtime.bigint() - BigInt(value)) / 1e6) === count) break
  }
  await exited
  expectCount(delaysMs.length, count)
  bench.figure({
    name: 'From a send to a reader in another process',
    unit: 'ms',
    value: median(delaysMs),
    atMost: 5,
  })
}

/** 100 B messages in batches of 1,000, each batch on disk before the next, through a consumer group. */
export default async function streaming(bench) {
  const url = `file:${join(bench.folder(), 'log.db')}`
  const client = await connect(url)
  bench.after(() => client.close())
  await measureMemory(bench, client)
  await measureWakeUp(bench, client, url)

  if (redisMissing) bench.skip(redisMissing)
  // A rewrite of its log in the background would slow both sides at random.
  const server = await startRedis({ ...DURABLE, 'auto-aof-rewrite-percentage': 0 })
  bench.after(() => server.stop())
  const redis = new Redis(server.url)
  bench.after(() => redis.disconnect())
  const targets = { produce: 5, consume: 10 }
  await compareRates(bench, client, redis, { label: '100 B', format: asBytes, targets })
  await compareRates(bench, client, redis, { label: '100 B of JSON', format: asJson })
}
