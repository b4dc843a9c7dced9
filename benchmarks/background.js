import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import Database from 'better-sqlite3'
import { bytes, connect, json } from 'millrace'
import { liveBytes, rate } from './harness.js'

const BATCH = 1000
const BUFFER_BYTES = 32 * 2 ** 20
const quiet = { info() {}, warn() {}, error: console.error }

const payloads = Array.from({ length: BATCH }, () => randomBytes(100))
const keys = Array.from({ length: BATCH }, (_, n) => `customer-${n}`)
const order = (n) => ({ id: 1000 + (n % 9000), paid: true, note: 'x'.repeat(67) })

const LOADS = [
  { label: '100 B', codec: bytes(), partitions: 1, message: (n) => ({ value: payloads[n % BATCH] }) },
  { label: '100 B of JSON', codec: json(), partitions: 1, message: (n) => ({ value: order(n) }) },
  {
    label: '100 B of JSON, keyed, 4 partitions',
    codec: json(),
    partitions: 4,
    message: (n) => ({ key: keys[n % BATCH], value: order(n) }),
  },
]

async function sendSingly(topic, count, message) {
  const producer = topic.backgroundProducer()
  for (let n = 0; n < count; n++) await producer.send(message(n))
  await producer.close()
}

/** A call holds a full request for each partition. */
async function sendInBatches(topic, count, message) {
  const producer = topic.producer()
  for (let n = 0; n < count; ) {
    const messages = []
    while (n < count && messages.length < BATCH * topic.partitions) messages.push(message(n++))
    await producer.send(messages)
  }
}

async function expectStored(topic, count) {
  const stored = (await topic.describe()).partitions.reduce((sum, { end }) => sum + end, 0)
  if (stored !== count) throw new Error(`Stored ${stored} messages of ${count}`)
}

async function compareRates(bench, client, { label, codec, partitions, message }) {
  const count = bench.size(300_000)
  const round = (send) => async () => {
    const topic = await client.topic('written', { codec, partitions })
    const figure = await rate(count, () => send(topic, count, message))
    await expectStored(topic, count)
    await client.deleteTopic(topic.name)
    return figure
  }
  const peers = { 'Direct producer, batches of 1,000': round(sendInBatches) }
  await bench.compare({
    name: `Single sends, ${label}`,
    unit: 'msg/s',
    target: 0.5,
    ours: round(sendSingly),
    peers,
  })
}

/** Another connection holds the file's write lock, so every request fails, while the service keeps sending. */
async function measureOutage(bench, file, { label, outageMs, value }) {
  const client = await connect(`file:${file}`, { requestTimeoutMs: 200, logger: quiet })
  const topic = await client.topic(`outage, ${label}`, { partitions: 4 })
  const producer = topic.backgroundProducer({ maxBufferBytes: BUFFER_BYTES })
  const blocker = new Database(file).exec('BEGIN IMMEDIATE')
  const before = liveBytes()
  let sent = 0
  const sendWhileDown = async () => {
    while (blocker.open) await producer.send({ key: keys[sent % BATCH], value: value(sent++) })
  }
  const sending = sendWhileDown()
  let peak = 0
  for (let sample = 0; sample < 4 || producer.bufferedBytes < 0.99 * BUFFER_BYTES; sample++) {
    await sleep(outageMs / 4)
    peak = Math.max(peak, liveBytes() - before)
  }
  peak = Math.max(peak, liveBytes() - before)
  blocker.close()
  await sending
  await producer.close({ timeoutMs: 60_000 })
  await expectStored(topic, sent)
  await client.close()
  const name = `Memory through an outage, ${label}, 32 MiB buffer`
  bench.figure({ name, unit: 'MiB', value: peak / 2 ** 20, atMost: (2 * BUFFER_BYTES) / 2 ** 20 })
}

/** One `send` for each message beside the direct producer's batches, both with fsync on the embedded broker. */
export default async function background(bench) {
  const file = join(bench.folder(), 'log.db')
  const client = await connect(`file:${file}`)
  bench.after(() => client.close())
  for (const load of LOADS) await compareRates(bench, client, load)

  // Every note is a string of its own, as it would be in a service.
  const withNote = (length) => (n) => ({ id: n, paid: true, note: randomBytes(length / 2).toString('hex') })
  await measureOutage(bench, file, {
    label: '100 B of JSON',
    outageMs: bench.size(10_000),
    value: withNote(66),
  })
  await measureOutage(bench, file, {
    label: '10 kB of JSON',
    outageMs: bench.size(2000),
    value: withNote(10_000),
  })
}
