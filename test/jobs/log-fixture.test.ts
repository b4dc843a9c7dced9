import { copyFileSync, readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/base/runtime.js'
import { JobMessage } from '../../src/jobs/format/message.js'
import { readFrom } from '../../src/jobs/log/reading.js'
import { contentsOf } from '../fixtures/job-log-contents.js'
import { openFaultyClient } from '../support/clients.js'
import { scratchLog } from '../support/files.js'

// Rules version 1 wrote these files, and they are never written again. If a change alters the state's hash, then
// old and new processes would disagree about one log, and the change needs a new rules version.
const fixture = (extension) => new URL(`../fixtures/job-log-v1.${extension}`, import.meta.url)
const { now, ...stored } = JSON.parse(readFileSync(fixture('json'), 'utf8'))

/** At the time of its last record, so that nothing in it has expired. */
async function openStoredLog() {
  const { path, url } = scratchLog()
  copyFileSync(fixture('db'), path)
  return openFaultyClient(url, { runtime: { clock: { ...systemClock, now: () => now } } })
}

test('a log of rules version 1 opens from its snapshot with the same contents and state', async () => {
  const { client, faults, logger } = await openStoredLog()
  const jobs = await client.jobs({ create: false })
  const replay = faults.fail('read', {
    when: ({ topic, offset }) => topic === jobs.log.topic.name && offset === 0,
  })
  await jobs.counts()
  replay.end()
  expect(await contentsOf(jobs)).toMatchObject(stored)
  expect(logger.lines.warn).toEqual([expect.stringContaining('Skipped 2')])
})

test('and replays from its first record to the same', async () => {
  const { client } = await openStoredLog()
  await client.deleteTopic('millrace.snapshots.default')
  expect(await contentsOf(await client.jobs())).toMatchObject(stored)
})

test('and can be worked on', async () => {
  const jobs = await (await openStoredLog()).client.jobs({ strict: true })
  const request = { queue: 'mail-1', type: 'send', idempotencyKey: 'once' }
  const [repeat, refused] = await jobs.enqueueBatch([request, { ...request, type: 'other' }])
  expect(refused).toMatchObject({ rejection: { kind: 'TypeNotAllowed' } })
  const [first] = await jobs.reserve({ queues: ['mail-1'] })
  expect(repeat).toEqual({ ok: true, id: first.id, deduplicated: true })
  await first.ack('sent')
  await jobs.compact()
  const reserved = await jobs.reserve({ queues: ['mail-1'], maxJobs: 10 })
  expect(await reserved.find(({ payload }) => payload === 'child').parentResults()).toEqual([
    { rows: 3 },
    'sent',
  ])
})

test('it holds every kind of record, both under its snapshot and after it', async () => {
  const { log } = await (await openStoredLog()).client.jobs()
  const ops = (await readFrom(log.topic, 0)).flatMap(({ payload }) => JobMessage.decode(payload)?.ops ?? [])
  const names = ops.map(({ op }) => op)
  const kinds =
    `enqueue reserve ack nack extend release abandon progress tick configure pause cancel discard replay
    schedule unschedule fire move`.split(/\s+/)
  expect(new Set(names.slice(0, names.indexOf('mark')))).toEqual(new Set(kinds))
  expect(new Set(names.slice(names.lastIndexOf('checkpoint') + 1))).toEqual(new Set(kinds))
})
