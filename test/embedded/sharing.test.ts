import { mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import Database from 'better-sqlite3'
import { expect, onTestFinished, test } from 'vitest'
import { systemClock } from '../../src/base/runtime.js'
import { openClient, openFaultyClient } from '../support/clients.js'
import { scratchLog } from '../support/files.js'
import { startSource } from '../support/processes.js'
import { range, readAll, valuesIn } from '../topic/helpers.js'

const WRITER = `
  import { once } from 'node:events'
  import { connect } from 'millrace'
  const [url, key, count] = process.argv.slice(2)
  console.log('ready')
  await once(process.stdin, 'data')
  process.stdin.destroy()
  const client = await connect(url)
  const producer = (await client.topic('events')).producer()
  for (let value = 0; value < Number(count); value++) await producer.send({ key, value })
  await client.close()`

async function write(url, keys, count) {
  const writers = keys.map((key) => startSource(WRITER, { args: [url, key, String(count)] }))
  await Promise.all(writers.map((writer) => writer.waitForLine('ready')))
  for (const writer of writers) writer.tell('go')
  await Promise.all(writers.map((writer) => writer.succeeded()))
}

test('processes that race to create and write one file leave every message, in order and with no gaps', async () => {
  const url = `file:${join(scratchLog().folder, 'not/yet/there.db')}`
  const keys = ['a', 'b', 'c', 'd']
  await write(url, keys, 150)
  const stored = await readAll(await (await openClient(url)).client.topic('events'))
  expect(stored.map(({ offset }) => offset)).toEqual(range(600))
  for (const key of keys) {
    expect(stored.filter((message) => message.key === key).map(({ value }) => value)).toEqual(range(150))
  }
})

/** Starts to follow a topic, and resolves once the reader has found it empty. */
async function waitingReader(url, clock) {
  const { client, faults } = await openFaultyClient(url, { runtime: { clock } })
  const next = (await client.topic('events')).read({ follow: true }).next()
  await expect.poll(() => faults.count('read')).toBe(1)
  return { next }
}

test('a write in another process wakes a reader without any timer, also through a link', async () => {
  const { url, path, folder } = scratchLog()
  await openClient(url)
  symlinkSync(path, join(folder, 'link.db'))
  const setTimer = (delayMs, ...rest) => (delayMs >= 20 ? () => {} : systemClock.setTimer(delayMs, ...rest))
  const { next } = await waitingReader(`file:${join(folder, 'link.db')}`, { ...systemClock, setTimer })
  await write(url, ['a'], 1)
  expect((await next).value).toMatchObject({ key: 'a' })
})

test('a poll wakes the reader where the signal file cannot be used', async () => {
  const { url, path } = scratchLog()
  mkdirSync(`${path}-signal`)
  const setTimer = (delayMs, ...rest) => (delayMs > 1000 ? () => {} : systemClock.setTimer(delayMs, ...rest))
  const { next } = await waitingReader(url, { ...systemClock, setTimer })
  await write(url, ['a'], 1)
  expect((await next).value).toMatchObject({ key: 'a' })
})

async function locked(options?) {
  const { url, path } = scratchLog()
  const topic = await (await openClient(url, options)).client.topic('events')
  await topic.producer().send({ value: 'first' })
  const holder = new Database(path)
  onTestFinished(() => void holder.close())
  holder.exec('BEGIN IMMEDIATE')
  return { url, topic, unlock: () => holder.exec('COMMIT') }
}

test('a busy file holds up writes, in order, but not the event loop, reads or new clients', async () => {
  const { url, topic, unlock } = await locked()
  const producer = topic.producer()
  const sending = Promise.all(range(50).map((value) => producer.send({ value })))
  // The lock is held by this very thread, so a wait that blocked it could only end in failure.
  for (const _ of range(100)) await new Promise(setImmediate)
  expect(await valuesIn(await (await openClient(url)).client.topic('events'))).toEqual(['first'])
  unlock()
  await sending
  expect(await valuesIn(topic)).toEqual(['first', ...range(50)])
})

test('a wait for a busy file ends at the timeout or the signal, and nothing is stored', async () => {
  const { topic, unlock } = await locked({ requestTimeoutMs: 100 })
  const send = (options?) => topic.producer().trySend({ value: 'late' }, options)
  expect(await Promise.all([send(), send({ signal: AbortSignal.timeout(1) })])).toMatchObject([
    { unconfirmed: [], error: { cause: { code: 'OVERLOADED', message: expect.stringContaining('locked') } } },
    { unconfirmed: [], error: { cause: { code: 'CANCELLED' } } },
  ])
  unlock()
  await topic.producer().send({ value: 'second' })
  expect(await valuesIn(topic)).toEqual(['first', 'second'])
})

test('a loop of sends that never wait for anything still lets the event loop turn', async () => {
  const producer = (await (await openClient('memory:')).client.topic('events')).producer()
  let hasTurned = false
  setImmediate(() => {
    hasTurned = true
  })
  for (let sent = 0; sent < 100_000 && !hasTurned; sent++) await producer.send({ value: sent })
  expect(hasTurned).toBe(true)
})

test('a path and a file URL name the same log, while each memory: is its own', async () => {
  const path = join(scratchLog().folder, 'with space #1.db')
  for (const [first, second, shared] of [
    [`file:${path}`, pathToFileURL(path).href, ['events']],
    ['memory:', 'memory:', []],
  ]) {
    await (await openClient(first)).client.topic('events')
    expect(await (await openClient(second)).client.topics()).toEqual(shared)
  }
})
