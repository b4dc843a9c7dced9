import Database from 'better-sqlite3'
import { bytes } from 'millrace'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/base/runtime.js'
import { openClient, openFaultyClient } from '../support/clients.js'
import { bytesIn, scratchLog } from '../support/files.js'
import { numbered, readAll, valuesIn } from '../topic/helpers.js'

const MB = 1_000_000
const HOUR_MS = 3_600_000

async function open(settings, url = scratchLog().url, time = { aheadMs: 0 }) {
  const clock = { ...systemClock, now: () => Date.now() + time.aheadMs }
  const { client } = await openFaultyClient(url, { runtime: { clock }, durability: 'relaxed' })
  const topic = await client.topic('events', { codec: bytes(), ...settings })
  const fill = (size) =>
    topic.producer({ batchLength: 10 }).send(Array(size / 10_000).fill({ value: new Uint8Array(10_000) }))
  return { client, topic, fill }
}

test('retention by age frees the disk, and offsets go on', async () => {
  const { url, folder } = scratchLog()
  const time = { aheadMs: 0 }
  const { topic, fill } = await open({ retentionMs: HOUR_MS }, url, time)
  await fill(12 * MB)
  expect(bytesIn(folder)).toBeGreaterThan(12 * MB)
  time.aheadMs = 2 * HOUR_MS
  await fill(10_000)
  await expect.poll(() => bytesIn(folder)).toBeLessThan(MB / 2)
  expect((await readAll(topic)).map(({ offset }) => offset)).toEqual([1200])
})

test('retention by size frees the disk, and each partition keeps the newest of its share', async () => {
  const { url, folder } = scratchLog()
  const { topic, fill } = await open({ partitions: 2, retentionBytes: 2 * MB }, url)
  await fill(20 * MB)
  await expect.poll(() => bytesIn(folder)).toBeLessThan(2.5 * MB)
  const kept = { start: 910, end: 1000 }
  await expect.poll(() => topic.describe()).toMatchObject({ partitions: [kept, kept] })
})

test('a process that lives for one send applies retention', async () => {
  const { url } = scratchLog()
  const first = await open({ retentionMs: HOUR_MS }, url)
  await first.fill(10_000)
  await first.client.close()
  const later = await open({ retentionMs: HOUR_MS }, url, { aheadMs: 2 * HOUR_MS })
  expect((await later.topic.describe()).partitions).toMatchObject([{ start: 1, end: 1 }])
})

test('deleting a topic frees the disk, once a reader that was in the way has gone', async () => {
  const { url, folder, path } = scratchLog()
  const { client, fill } = await open({}, url)
  const other = await client.topic('other')
  await other.producer().send(numbered(2))
  await fill(10 * MB)
  const reader = new Database(path)
  reader.exec('BEGIN; SELECT count(*) FROM batches')
  await client.deleteTopic('events')
  expect(bytesIn(folder)).toBeGreaterThan(10 * MB)
  reader.close()
  await expect.poll(() => bytesIn(folder)).toBeLessThan(MB / 2)
  expect(await valuesIn(other)).toEqual([0, 1])
})

test('a topic keeps the retention that it was made with, and says so', async () => {
  const { client, logger } = await openClient('memory:')
  await client.topic('events', { retentionMs: HOUR_MS })
  const topic = await client.topic('events', { retentionMs: 1 })
  expect((await topic.describe()).retentionMs).toBe(HOUR_MS)
  expect(logger.lines.warn).toEqual([expect.stringContaining('keeps the retentionMs 3600000')])
})
