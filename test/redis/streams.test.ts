import { bytes } from 'millrace'
import { expect, onTestFinished, test } from 'vitest'
import { systemRuntime } from '../../src/base/runtime.js'
import { openBroker } from '../../src/client/connect.js'
import { toRecord } from '../../src/topic/records.js'
import { recordingLogger } from '../support/logger.js'
import { ask } from '../support/redis/deployments.js'
import {
  clientOf,
  consumedFrom,
  describeWithRedis,
  messagesOf,
  PATIENT,
  proxyTo,
  serverFor,
  valuesIn,
} from './setup.js'

const statistic = async (server, name) =>
  Number((await ask(server, 'info', 'all')).match(`\n${name}\\D+(\\d+)`)[1])
const keyOf = async (server, kind) => (await ask(server, 'keys', `*:${kind}:*`))[0]
const filler = (count, size) => Array.from({ length: count }, () => ({ value: new Uint8Array(size) }))

async function brokerOf(url, settings = {}) {
  const broker = await openBroker(url, systemRuntime(recordingLogger()))
  onTestFinished(() => broker.close())
  await broker.ensureTopic('t', { partitions: 1, ...settings })
  const writer = systemRuntime().uniqueId()
  let sequence = 0
  const place = { topic: 't', partition: 0 }
  const append = (...payloads) => {
    const records = payloads.map((payload) => toRecord(payload))
    return broker.append({ ...place, records, mutationId: { writer, sequence: ++sequence }, heavy: false })
  }
  const read = async (offset, request = {}) => {
    const limits = { maxCount: 1000, maxBytes: 2 ** 20, waitMs: 0 }
    const records = await broker.read({ ...place, offset, ...limits, ...request })
    return records.map(({ payload }) => Buffer.from(payload).toString())
  }
  return { broker, append, read }
}

describeWithRedis('failures', () => {
  test('an append whose answer was lost is unconfirmed, and stored once when retried', async () => {
    const proxy = await proxyTo(await serverFor())
    const topic = await (await clientOf(proxy.url)).topic('t')
    proxy.cutAfterRequest('first')
    const lost = await topic.producer().trySend(messagesOf('first'))
    expect(lost.unconfirmed).toEqual(messagesOf('first'))
    const cut = proxy.cutAfterRequest('second')
    const committed = await topic.producer({ retry: PATIENT }).send(messagesOf('second'))
    await cut
    expect(committed).toEqual([{ partition: 0, baseOffset: 1, count: 1 }])
    expect(await valuesIn(topic)).toEqual(['first', 'second'])
  })

  test('an append is certainly refused while the server is down, and unconfirmed when it is silent', async () => {
    const server = await serverFor()
    const client = await clientOf(server.url, { requestTimeoutMs: 1000 })
    const producer = (await client.topic('t')).producer()
    server.signal('SIGSTOP')
    expect((await producer.trySend(messagesOf('a'))).unconfirmed).toHaveLength(1)
    await server.kill()
    expect(await producer.trySend(messagesOf('b'))).toMatchObject({
      failed: [{ value: 'b' }],
      unconfirmed: [],
    })
  })

  test('a consumer goes on after a crash of the server, and after its scripts are flushed', async () => {
    const server = await serverFor()
    const consumed = consumedFrom(await (await clientOf(server.url)).topic('t'))
    const producer = (await (await clientOf(server.url)).topic('t')).producer({ retry: PATIENT })
    await producer.send(messagesOf('a'))
    await expect.poll(() => consumed).toEqual(['a'])
    await server.restart()
    await producer.send(messagesOf('b'))
    await ask(server, 'script', 'flush')
    await producer.send(messagesOf('c'))
    await expect.poll(() => consumed).toEqual(['a', 'b', 'c'])
  })

  test('a waiting read ends at once when it finds that the log has lost its tail', async () => {
    const server = await serverFor()
    const { append, read } = await brokerOf(server.url)
    await append('a')
    const waiting = read(1, { waitMs: 600_000 })
    await expect.poll(() => ask(server, 'pubsub', 'shardchannels')).toHaveLength(1)
    await ask(server, 'hset', await keyOf(server, 'topic'), 'end:0', 0)
    await ask(server, 'client', 'kill', 'type', 'pubsub')
    expect(await waiting).toEqual([])
  })

  test('a full server refuses appends whole, and can still be drained and emptied', async () => {
    const server = await serverFor()
    const client = await clientOf(server.url)
    const topic = await client.topic('t')
    await topic.producer().send(messagesOf('a'))
    await ask(server, 'config', 'set', 'maxmemory', 1)
    const refused = await topic.producer().trySend(messagesOf('b'))
    expect(refused).toMatchObject({ failed: [{ value: 'b' }], unconfirmed: [] })
    expect(refused.error.message).toContain('OOM')
    const consumer = topic.consumer({ group: 'g' })
    consumer.run(() => {})
    await expect.poll(() => topic.lag('g')).toMatchObject([{ committed: 1, end: 1 }])
    await consumer.close()
    await client.deleteTopic('t')
    expect(await ask(server, 'keys', '*')).toEqual(['millrace:layout'])
  })

  test('with replicas in the URL, an append that none has is unconfirmed', async () => {
    const topic = await (await clientOf(`${(await serverFor()).url}?replicas=1`)).topic('t')
    const { unconfirmed, error } = await topic.producer().trySend(messagesOf('a'))
    expect([unconfirmed.length, error.message]).toEqual([1, expect.stringContaining('0 of 1 replicas')])
  })

  test('says so when keys were edited or evicted', async () => {
    const server = await serverFor()
    const { broker, append, read } = await brokerOf(server.url)
    const damaged = { code: 'DATA_DAMAGED' }
    await append('a', 'b')
    await broker.resetGroup('t', 'g', new Map([[0, 1]]))
    await ask(server, 'hset', await keyOf(server, 'offsets'), '0:g', '00000000{"next":2}')
    await expect(broker.groupOffsets('t', 'g')).rejects.toMatchObject(damaged)
    const stream = await keyOf(server, 'stream')
    await ask(server, 'xadd', stream, '*', 'some', 'field')
    await ask(server, 'xdel', stream, '2-2')
    await expect(read(0)).rejects.toMatchObject({
      ...damaged,
      message: expect.stringMatching(/by Millrace$/),
    })
    await ask(server, 'hset', await keyOf(server, 'topic'), 'end:0', 'two')
    await expect(broker.describeTopic('t')).rejects.toMatchObject(damaged)
    await ask(server, 'del', await keyOf(server, 'topic'))
    await expect(broker.ensureTopic('t', { partitions: 1 })).rejects.toMatchObject(damaged)
  })
})

describeWithRedis('costs', () => {
  test('waits on 300 partitions over two connections, and is woken by another client', async () => {
    const server = await serverFor()
    const proxy = await proxyTo(server)
    const { read } = await brokerOf(proxy.url, { partitions: 300 })
    const reads = Array.from({ length: 300 }, (_, partition) => read(0, { partition, waitMs: 4000 }))
    await expect.poll(() => ask(server, 'pubsub', 'shardchannels')).toHaveLength(300)
    expect(proxy.connections).toBe(2)
    const topic = await (await clientOf(server.url)).topic('t')
    await topic.producer().send(reads.map((_, partition) => ({ value: partition, partition })))
    expect(await Promise.all(reads)).toEqual(reads.map((_, partition) => [String(partition)]))
  })

  test('a waiting reader gets what its own client wrote without asking the server', async () => {
    const server = await serverFor()
    const { append, read } = await brokerOf(server.url)
    for (let offset = 0; offset < 200; offset++) {
      const [values] = await Promise.all([read(offset, { waitMs: 10_000 }), append(`${offset}`)])
      expect(values).toEqual([`${offset}`])
    }
    expect(await statistic(server, 'cmdstat_evalsha:')).toBeLessThan(230)
  })

  test('readers that write too all see the one order that is stored', async () => {
    const server = await serverFor()
    const brokers = await Promise.all([0, 1, 2].map(() => brokerOf(server.url)))
    const follow = async ({ read }) => {
      const seen = []
      while (seen.length < 900) seen.push(...(await read(seen.length, { waitMs: 10_000, maxCount: 3 })))
      return seen
    }
    const write = async ({ append }, writer) => {
      for (let turn = 0; turn < 150; turn++) await append(`${writer}.${turn}a`, `${writer}.${turn}b`)
    }
    const [seen] = await Promise.all([Promise.all(brokers.map(follow)), ...brokers.map(write)])
    const stored = await brokers[0].read(0)
    expect(seen).toEqual([stored, stored, stored])
  })

  test('one old message costs one small entry, however large its request was', async () => {
    const server = await serverFor()
    const { append, read } = await brokerOf(server.url)
    await append(...Array.from({ length: 20_000 }, (_, index) => String(index).padEnd(100)))
    const before = await statistic(server, 'total_net_output_bytes')
    expect(await read(7777, { maxCount: 1 })).toEqual(['7777'.padEnd(100)])
    expect((await statistic(server, 'total_net_output_bytes')) - before).toBeLessThan(50_000)
  })

  test('appends of one moment share a script, and a repeat among them is still recognised', async () => {
    const server = await serverFor()
    const { broker, read } = await brokerOf(server.url)
    const append = (sequence) => {
      const records = [toRecord(`${sequence}a`), toRecord(`${sequence}b`)]
      return broker.append({
        topic: 't',
        partition: 0,
        records,
        mutationId: { writer: 'w', sequence },
        heavy: false,
      })
    }
    expect(await Promise.all([1, 2, 3].map(append))).toEqual([0, 2, 4])
    expect(await ask(server, 'xlen', await keyOf(server, 'stream'))).toBe(1)
    expect(await Promise.all([4, 2, 5].map(append))).toEqual([6, 2, 8])
    expect(await Promise.all([6, 6].map(append))).toEqual([10, 10])
    expect((await read(0)).join('')).toBe('1a1b2a2b3a3b4a4b5a5b6a6b')
  })

  test('keeps a bounded number of receipts, but never drops that of a retried append', async () => {
    const server = await serverFor()
    const proxy = await proxyTo(server)
    const { broker, append } = await brokerOf(proxy.url)
    const mutationId = { writer: 'w', sequence: 1 }
    const retried = { topic: 't', partition: 0, records: [toRecord('retried')], mutationId, heavy: false }
    proxy.cutAfterRequest('retried')
    await expect(broker.append(retried)).rejects.toMatchObject({ failure: 'aborted' })
    await broker.append(retried)
    for (let round = 0; round < 40; round++) await Promise.all(Array.from({ length: 100 }, () => append('a')))
    expect(await ask(server, 'hlen', await keyOf(server, 'receipts'))).toBeLessThan(1300)
    expect(await ask(server, 'pttl', await keyOf(server, 'receipts'))).toBeGreaterThan(600_000)
    expect(await broker.append(retried)).toBe(0)
  })

  test('retention and trimming give memory back', async () => {
    const server = await serverFor({ appendonly: 'no' })
    const client = await clientOf(server.url)
    const used = () => statistic(server, 'used_memory')
    const ceiling = (await used()) + 6e6
    for (const [name, retention] of Object.entries({
      aged: { retentionMs: 300 },
      sized: { retentionBytes: 1e6 },
    })) {
      const topic = await client.topic(name, { codec: bytes(), partitions: 20, ...retention })
      await topic.producer({ batchLength: 50 }).send(filler(2000, 10_000))
      await expect.poll(used).toBeLessThan(ceiling)
    }
    const { broker, append } = await brokerOf(server.url)
    for (let batch = 0; batch < 50; batch++) await append('x'.repeat(400_000))
    expect(await used()).toBeGreaterThan(ceiling)
    await broker.trim('t', 0, 49)
    await expect.poll(used).toBeLessThan(ceiling)
    expect((await broker.describeTopic('t')).sizeBytes).toBeCloseTo(400_000, -3)
  })
})
