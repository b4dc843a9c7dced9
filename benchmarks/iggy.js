import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { bytes, connect } from 'millrace'
import { iggyProcessMissing, sdk, sdkClient, startIggy, streamUrl } from '../test/support/iggy/server.js'
import { percentile, rate } from './harness.js'

const STREAM = 'bench'
const BATCH = 1000
const IDLE_PARTITIONS = 100
const values = Array.from({ length: BATCH }, () => randomBytes(100))

function expectCount(seen, count) {
  if (seen !== count) throw new Error(`Read ${seen} messages of ${count}`)
}

async function produce(topic, count) {
  const producer = topic.producer()
  for (let sent = 0; sent < count; sent += BATCH) await producer.send(values.map((value) => ({ value })))
}

function sdkSend(iggy, topic, payloads) {
  const messages = payloads.map((payload) => ({ payload }))
  return iggy.message.send({
    streamId: STREAM,
    topicId: topic.name,
    partition: sdk.Partitioning.PartitionId(0),
    messages,
  })
}

async function sdkPoll(iggy, topic, offset, count) {
  const strategy = sdk.PollingStrategy.Offset(BigInt(offset))
  const range = sdk.CommitPolicy
    ? { strategy, options: { count } }
    : { pollingStrategy: strategy, count, autocommit: false }
  const from = { streamId: STREAM, topicId: topic.name, consumer: sdk.Consumer.Single, partitionId: 0 }
  return (await iggy.message.poll({ ...from, ...range })).messages
}

/** Millrace makes every topic, so all contenders write to durable ones. */
async function throughput(bench, client, iggy) {
  const count = bench.size(600_000)
  const onNewTopic = (amount, work) => async () => {
    const topic = await client.topic('written', { codec: bytes() })
    return rate(amount, () => work(topic)).finally(() => client.deleteTopic(topic.name))
  }
  await bench.compare({
    name: 'Produce 100 B messages in batches of 1,000',
    unit: 'msg/s',
    target: 3.5,
    ours: onNewTopic(count, (topic) => produce(topic, count)),
    peers: {
      'SDK message.send': onNewTopic(count / 4, async (topic) => {
        for (let sent = 0; sent < count / 4; sent += BATCH) await sdkSend(iggy, topic, values)
      }),
    },
  })

  // The SDK reads the topic that we read last. Ours is new each round, so that the first batch counts too.
  const fill = async () => {
    const topic = await client.topic('read', { codec: bytes() })
    await produce(topic, count)
    return topic
  }
  let full = await fill()
  const peers = {
    'SDK message.poll': () =>
      rate(count, async () => {
        let seen = 0
        while (seen < count) seen += (await sdkPoll(iggy, full, seen, BATCH)).length
        expectCount(seen, count)
      }),
  }
  const consume = async () => {
    await client.deleteTopic(full.name)
    full = await fill()
    let startedAt
    // The SDK's connection is logged in beforehand too.
    const consumer = full.consumer({ group: 'g' }).on('assigned', () => (startedAt = performance.now()))
    let seen = 0
    for await (const { messages } of consumer.batches({ maxMessages: BATCH })) {
      seen += messages.length
      if (seen < count) continue
      expectCount(seen, count)
      return (count * 1000) / (performance.now() - startedAt)
    }
  }
  await bench.compare({
    name: 'Consume them in a group',
    unit: 'msg/s',
    target: 2,
    ours: consume,
    peers,
  })
}

async function roundTrips(bench, client, iggy) {
  const count = bench.size(1000)
  const topic = await client.topic('echo', { codec: bytes() })
  const producer = topic.producer()
  const ours = async () => {
    const [{ end }] = (await topic.describe()).partitions
    const reader = topic.read({ from: { offset: end }, partition: 0, follow: true })
    return rate(count, async () => {
      for (let sent = 0; sent < count; sent++)
        await Promise.all([reader.next(), producer.send({ value: values[0] })])
    }).finally(() => reader.return())
  }
  const sendThenPoll = () =>
    rate(count, async () => {
      for (let sent = 0; sent < count; sent++) {
        const { confirmations } = await sdkSend(iggy, topic, [values[0]])
        expectCount((await sdkPoll(iggy, topic, confirmations[0].baseOffset, 1)).length, 1)
      }
    })
  const peers = { 'SDK send, then poll': sendThenPoll }
  await bench.compare({ name: 'Write one message and read it back', unit: 'trips/s', ours, peers, rounds: 3 })
}

async function idleness(bench, client, iggy) {
  const topic = await client.topic('idle', { partitions: IDLE_PARTITIONS, codec: bytes() })
  const consumer = topic.consumer({ group: 'g' })
  const messages = consumer[Symbol.asyncIterator]()
  let next = messages.next()
  await sleep(2000)

  const idleMs = bench.size(15_000)
  globalThis.gc()
  const before = process.cpuUsage()
  await sleep(idleMs)
  const { user, system } = process.cpuUsage(before)
  const name = `An idle consumer of ${IDLE_PARTITIONS} partitions`
  bench.figure({ name, unit: '% of a core', value: (user + system) / 10 / idleMs, atMost: 2 })

  const delays = []
  while (delays.length < bench.size(20)) {
    // Long enough for the consumer to slow down again, and out of step with it.
    await sleep(300 + delays.length * 11)
    const sentAt = performance.now()
    await Promise.all([sdkSend(iggy, topic, [values[0]]), next])
    delays.push(performance.now() - sentAt)
    next = messages.next()
  }
  bench.figure({
    name: "Its longest wait for another client's message",
    unit: 'ms',
    value: percentile(delays, 1),
    atMost: 100,
  })
  await consumer.close()
}

export default async function (bench) {
  if (iggyProcessMissing) bench.skip(iggyProcessMissing)
  const server = await startIggy()
  bench.after(() => server.stop())
  const client = await connect(streamUrl(server, STREAM))
  bench.after(() => client.close())
  const iggy = sdkClient(server)
  bench.after(() => iggy.destroy())
  for (const measure of [throughput, roundTrips, idleness]) await measure(bench, client, iggy)
}
