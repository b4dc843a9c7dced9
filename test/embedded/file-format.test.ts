import { copyFileSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import Database from 'better-sqlite3'
import { connect, UnreadableData } from 'millrace'
import { expect, test } from 'vitest'
import { openClient } from '../support/clients.js'
import { fingerprintsIn, scratchLog } from '../support/files.js'
import { startSource } from '../support/processes.js'
import { failureOf, readAll, valuesIn } from '../topic/helpers.js'

/** A copy of a file that format 1 wrote. It is never written again: every later version must read it. */
function storedLog() {
  const log = scratchLog()
  copyFileSync(new URL('../fixtures/embedded-v1.db', import.meta.url), log.path)
  return log
}

const execute = (path, sql) => new Database(path).exec(sql).close()

function overwrite(path, place) {
  const content = readFileSync(path)
  const at = typeof place === 'string' ? content.indexOf(place) : place
  writeFileSync(path, content.fill(0xee, at, at + 4))
}

test('reads and continues a file of format 1', async () => {
  const { client } = await openClient(storedLog().url)
  const topic = await client.topic('orders', { create: false, partitions: 2 })
  const timestamp = Date.UTC(2026, 0, 1)
  expect(await readAll(topic, { partition: 0 })).toEqual([
    { value: 'first', key: 'żółw', headers: { source: 'shop' }, partition: 0, offset: 0, timestamp },
    { value: { cents: 250 }, key: undefined, headers: {}, partition: 0, offset: 1, timestamp },
    { value: 'third', key: undefined, headers: {}, partition: 0, offset: 2, timestamp },
  ])
  expect(await topic.describe()).toMatchObject({ retentionBytes: 1_000_000 })
  expect(await topic.lag('billing')).toMatchObject([{ committed: 2, lag: 1 }, { lag: 0 }])
  expect(await topic.producer().send({ value: 'fourth', partition: 0 })).toMatchObject([{ baseOffset: 3 }])
  const loop = topic.consumer({ group: 'billing' }).messages()
  expect((await loop.next()).value).toMatchObject({ value: 'third' })
  await loop.return()
})

test.each([
  ['a later format', 'newer', (path) => execute(path, 'PRAGMA user_version = 2')],
  ["another program's database", 'foreign', (path) => execute(path, 'PRAGMA application_id = 0')],
  ['a text file', 'foreign', (path) => writeFileSync(path, 'Dear diary,\n'.repeat(500))],
  ['a file of one byte', 'foreign', (path) => writeFileSync(path, '\n')],
  ['half a file', 'damaged', (path) => truncateSync(path, statSync(path).size / 2)],
  ['a file cut within its header', 'damaged', (path) => truncateSync(path, 80)],
  ['an overwritten page', 'damaged', (path) => overwrite(path, 4096 * 2)],
  ['an overwritten header', 'damaged', (path) => overwrite(path, 16)],
  ['a missing table', 'damaged', (path) => execute(path, 'DROP TABLE offsets')],
])('%s is refused as %s and left untouched', async (_, reason, spoil) => {
  const { url, path, folder } = storedLog()
  spoil(path)
  const before = fingerprintsIn(folder)
  const error = await failureOf(connect(url))
  expect(error).toBeInstanceOf(UnreadableData)
  expect(error).toMatchObject({ reason, code: `DATA_${reason.toUpperCase()}` })
  expect(error.message).toContain(path)
  expect(error.message).toMatch({ newer: /newer/, foreign: /not a Millrace log/, damaged: /damaged/ }[reason])
  expect(fingerprintsIn(folder)).toEqual(before)
})

test.each([
  ['WAL', 'PRAGMA journal_mode = WAL; CREATE TABLE t (a)'],
  ['journal', 'CREATE TABLE t (a); PRAGMA cache_size = 1; BEGIN; INSERT INTO t VALUES (randomblob(500000))'],
])("the %s that another program's crash left is not applied", async (_, sql) => {
  const { url, path, folder } = scratchLog()
  const crash = `
    import Database from 'better-sqlite3'
    new Database(process.argv[2]).exec(process.argv[3])
    process.kill(process.pid, 'SIGKILL')`
  await startSource(crash, { args: [path, sql] }).exited
  // The index of the WAL is scratch space, which any reader rebuilds.
  const contents = () => ({ ...fingerprintsIn(folder), 'log.db-shm': undefined })
  const before = contents()
  expect(Object.keys(before)).toHaveLength(3)
  await expect(connect(url)).rejects.toMatchObject({ reason: 'foreign' })
  expect(contents()).toEqual(before)
})

test('a changed payload stops a reader just there, and what follows can still be read', async () => {
  const { url, path } = storedLog()
  const first = (await openClient(url)).client
  await (await first.topic('orders')).producer().send({ value: 'fourth', partition: 0 })
  await first.close()
  overwrite(path, 'third')
  const topic = await (await openClient(url)).client.topic('orders')
  const reader = topic.read()
  for (const offset of [0, 1]) expect((await reader.next()).value).toMatchObject({ offset })
  await expect(reader.next()).rejects.toThrow(/offset 2 is damaged/)
  expect(await valuesIn(topic, { from: { offset: 3, partition: 0 } })).toEqual(['fourth'])
})

test('a backup made by VACUUM INTO is a log like the first', async () => {
  const { path, folder } = storedLog()
  const backup = join(folder, 'backup.db')
  execute(path, `VACUUM INTO '${backup}'`)
  const { client } = await openClient(`file:${backup}`)
  expect(await valuesIn(await client.topic('orders'))).toHaveLength(3)
  expect(statSync(`${backup}-wal`).isFile()).toBe(true)
})

test('an empty file becomes a log, unless create is false', async () => {
  const { url, path, folder } = scratchLog()
  await expect(connect(url, { create: false })).rejects.toMatchObject({ code: 'NOT_FOUND' })
  expect(fingerprintsIn(folder)).toEqual({})
  writeFileSync(path, '')
  expect(await (await openClient(url)).client.topics()).toEqual([])
})

test('a path that cannot hold a log is named', async () => {
  const { path, folder } = storedLog()
  await expect(connect(`file:${folder}`)).rejects.toThrow(`${folder}, which is not a file`)
  await expect(connect('file:~/app.db', { create: false })).rejects.toThrow('a ~ that was not expanded')
  await expect(connect(`file:${path}/inner.db`)).rejects.toThrow(`Cannot write ${path}/inner.db`)
})
