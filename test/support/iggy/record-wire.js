// Records test/fixtures/iggy-wire.json from a real 0.9 server. Build first, then: node test/support/iggy/record-wire.js
import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { xxh3 } from '@node-rs/xxhash'
import * as wire from '../../../dist/brokers/iggy/wire.js'
import { toRecord } from '../../../dist/topic/records.js'
import { sdk, sdkClient, startIggy } from './server.js'

const { Consumer, HeaderKeyFactory, HeaderValue, Partitioning, PollingStrategy } = sdk
const server = await startIggy()
const iggy = sdkClient(server)
const raw = await iggy.clientProvider()
const sendCommand = raw.sendCommand.bind(raw)
const recorded = { server: execFileSync('iggy-server', ['--version'], { encoding: 'utf8' }).trim() }

/** Keeps the bodies of the last request that the call makes and of its reply. */
async function record(name, call) {
  raw.sendCommand = async (code, body, options) => {
    const reply = await sendCommand(code, body, options)
    recorded[name] = { request: body.toString('hex'), reply: reply.data.toString('hex') }
    return reply
  }
  await call()
  raw.sendCommand = sendCommand
}

const at = { streamId: 'shop', topicId: 'orders' }
const poll = (pollingStrategy, count) =>
  iggy.message.poll({
    ...at,
    consumer: Consumer.Single,
    partitionId: 1,
    pollingStrategy,
    count,
    autocommit: false,
  })
await iggy.stream.create({ name: 'shop' })
await iggy.topic.create({ ...at, name: 'orders', partitionCount: 3, compressionAlgorithm: 1 })

const header = (name, value) => ({ key: HeaderKeyFactory.String(name), value })
const typed = {
  flag: HeaderValue.Bool(true),
  small: HeaderValue.Int32(-7),
  big: HeaderValue.Uint64(2n ** 60n),
}
const messages = [
  { payload: 'first' },
  { payload: 'typed', headers: Object.entries(typed).map((entry) => header(...entry)) },
  { payload: 'bad', headers: [header('empty', HeaderValue.String(''))] },
]
await iggy.message.send({ ...at, partition: Partitioning.PartitionId(1), messages })

// The server answers a batch only if its checksums are right.
const records = [
  toRecord('héllo', 'ké', { trace: 'abc' }),
  toRecord(new Uint8Array()),
  toRecord(Uint8Array.of(0, 255)),
]
const origin = { nowMs: 1_700_000_000_000, writer: '0123456789abcdef', batchNumber: 5 }
await record('send', () => raw.sendCommand(101, wire.encodeSend(at, 1, records, origin, xxh3.xxh64)))
await record('pollAll', () => poll(PollingStrategy.Offset(0n), 10).catch(() => {}))
await record('pollSlice', async () => {
  const [message] = (await poll(PollingStrategy.Offset(4n), 1)).messages
  recorded.sliceTimestamp = message.headers.timestamp.getTime()
})
await record('pollByTime', () => poll(PollingStrategy.Timestamp(4_000_000_000_000_000n), 1))

await iggy.message.send({ ...at, partition: Partitioning.PartitionId(2), messages: [{ payload: 'only' }] })
await record('topic', () => iggy.topic.get(at))

for (const name of ['audit', 'billing']) await iggy.group.create({ ...at, name })
await iggy.group.join({ ...at, groupId: 'billing' })
recorded.groupId = (await iggy.group.get({ ...at, groupId: 'billing' })).id
await record('member', () => raw.sendCommand(606, wire.encodeSyncGroup({ ...at, groupId: 'billing' })))
await record('stranger', () => raw.sendCommand(606, wire.encodeSyncGroup({ ...at, groupId: 'audit' })))
recorded.clientId = (await iggy.client.getMe()).clientId
await record('client', () => iggy.client.get({ clientId: recorded.clientId }))

writeFileSync(
  new URL('../../fixtures/iggy-wire.json', import.meta.url),
  `${JSON.stringify(recorded, null, 2)}\n`,
)
await iggy.destroy()
await server.stop()
