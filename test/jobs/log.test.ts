import { readFileSync, writeFileSync } from 'node:fs'
import { crc32 } from 'node:zlib'
import { UnreadableData } from 'millrace'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/base/runtime.js'
import { encodeMessage } from '../../src/jobs/format/message.js'
import { TopicLog } from '../../src/topic/log.js'
import { toRecord } from '../../src/topic/records.js'
import { hashOf } from '../simulation/state-hash.js'
import { openFaultyClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { bytesIn, scratchLog } from '../support/files.js'

const MIB = 2 ** 20
const MONTH_MS = 30 * 86_400_000
const mail = (payload, more = {}) => ({ queue: 'mail', type: 'send', payload, ...more })
const onTopic = (kind) => ({ when: (it) => (it.topic ?? it) === `millrace.${kind}.default`, times: Infinity })

async function open(url, options = {}, clientOptions = {}) {
  const opened = await openFaultyClient(url, clientOptions)
  const raw = (kind) => TopicLog.open(opened.link, `millrace.${kind}.default`, { create: false })
  return { ...opened, raw, jobs: await opened.client.jobs(options) }
}

async function payloadsIn(jobs) {
  const payloads = []
  for await (const { payload } of jobs.list()) payloads.push(payload)
  return payloads
}

/** Two snapshots, a log that is trimmed up to them, and a job after them. */
async function compactedLog(url) {
  const opened = await open(url)
  const { jobs } = opened
  await jobs.configure('mail', { keepCompletedCount: 0 })
  await jobs.enqueue(mail('done'))
  await (await jobs.reserve({ queues: ['mail'] }))[0].ack()
  await jobs.enqueue(mail('before'))
  await jobs.compact()
  await jobs.enqueue(mail('after'))
  return { ...opened, checkpoints: jobs.log.replica.state.ledger.checkpoints }
}

/** The reader gets other bytes for the parts of these snapshots. */
function spoil(faults, checkpoints) {
  const isSpoilt = ({ key }) => checkpoints.some(({ token }) => token === key)
  faults.intercept('read', onTopic('snapshots'), async (read) =>
    (await read()).map((record) =>
      isSpoilt(record) ? { ...record, payload: record.payload.subarray(1) } : record,
    ),
  )
}

/** Runs 20 MB of jobs past a far-future job and a dead letter. */
async function runManyJobs(url) {
  const opened = await open(url, { snapshotEveryBytes: MIB }, { durability: 'relaxed' })
  const { jobs } = opened
  await jobs.configure('mail', { keepCompletedCount: 10 })
  const later = await jobs.enqueue(mail('next month', { delayMs: MONTH_MS }))
  const dead = await jobs.enqueue(mail('hopeless'))
  await (await jobs.reserve({ queues: ['mail'] }))[0].nack({ reason: 'No such user', retry: 'dead-letter' })
  const worker = jobs.worker({ queues: ['mail'], concurrency: 200, handlers: { send: () => {} } })
  for (let round = 0; round < 20; round++) {
    await jobs.enqueueBatch(Array(500).fill(mail('x'.repeat(2000))))
    await expect.poll(() => jobs.counts('mail')).toMatchObject({ ready: 0, leased: 0 })
  }
  await worker.close()
  const expectBothKept = async () => {
    const { jobs } = await open(url)
    expect(await jobs.get(later.id)).toMatchObject({ state: 'scheduled', payload: 'next month' })
    expect(await jobs.get(dead.id)).toMatchObject({
      payload: 'hopeless',
      lastError: { message: 'No such user' },
    })
  }
  return { ...opened, expectBothKept }
}

describeOnEachBroker('the job log', (target) => {
  test('workers keep it small, though a far-future job and a dead letter are its first records', async () => {
    const { jobs, raw, traits, expectBothKept } = await runManyJobs(await target.freshUrl())
    await jobs.log.upkeep.idle
    const log = await raw('jobs')
    // A broker that frees disk in large units still has to be told that it may.
    expect(jobs.log.replica.state.ledger.floor).toBeGreaterThan((await log.end(0)) / 2)
    if (traits.promptRetention)
      await expect.poll(async () => (await log.describe()).sizeBytes).toBeLessThan(8 * MIB)
    await expectBothKept()
  })

  test('a new client starts from the snapshot, and reads nothing that it covers', async () => {
    const url = await target.freshUrl()
    const { checkpoints } = await compactedLog(url)
    const { jobs, faults } = await open(url)
    const offsets = []
    faults.intercept('read', onTopic('jobs'), (read, [{ offset }]) => offsets.push(offset) && read())
    expect(await jobs.counts()).toMatchObject({ ready: 2 })
    expect(Math.min(...offsets)).toBe(checkpoints[1].position)
    expect(await payloadsIn(jobs)).toEqual(['before', 'after'])
  })

  test('a snapshot of many parts loads whole, though some were stored twice', async () => {
    const url = await target.freshUrl()
    const { jobs, faults } = await open(url, {}, { retry: { maxAttempts: 2 } })
    const keyed = (_, n) =>
      mail(n, { idempotencyKey: `${n}`, orderingKey: `${n % 700}`, delayMs: (n % 3) * MONTH_MS })
    await jobs.enqueueBatch(Array.from({ length: 12_000 }, keyed))
    const repeat = faults.loseAnswer('append', { ...onTopic('snapshots'), times: 1, skip: 2 })
    await jobs.compact()
    expect(repeat.hits).toBe(1)
    expect(jobs.log.replica.state.ledger.checkpoints[1].parts).toBeGreaterThan(3)
    const newcomer = await open(url)
    expect(await newcomer.jobs.counts()).toEqual(await jobs.counts())
    expect(hashOf(newcomer.jobs.log.replica.state)).toBe(hashOf(jobs.log.replica.state))
    expect(newcomer.logger.lines.warn).toEqual([])
  })

  test('a damaged newest snapshot is passed over for the older', async () => {
    const url = await target.freshUrl()
    const { checkpoints } = await compactedLog(url)
    const { jobs, faults, logger } = await open(url)
    spoil(faults, [checkpoints[1]])
    expect(await payloadsIn(jobs)).toEqual(['before', 'after'])
    expect(logger.lines.warn).toEqual([
      expect.stringContaining(`at ${checkpoints[1].position} cannot be read`),
    ])
  })

  test('a replica that a trim has overtaken reloads, and says so', async ({ skip }) => {
    const url = await target.freshUrl()
    const [behind, ahead] = [await open(url), await open(url)]
    if (!ahead.traits.promptRetention) skip(`${target.name} declares no promptRetention`)
    await behind.jobs.configure('mail', { priority: 1 })
    await ahead.jobs.enqueue(mail('kept'))
    await ahead.jobs.compact()
    const log = await ahead.raw('jobs')
    await expect.poll(() => log.start(0)).toBeGreaterThan(0)
    expect(await payloadsIn(behind.jobs)).toEqual(['kept'])
    expect(behind.logger.lines.info).toEqual([expect.stringMatching(/no longer continues.*Loading it again/)])
  })

  test('a replica whose state differs at a checkpoint reloads, and says so', async () => {
    const url = await target.freshUrl()
    const [wrong, right] = [await open(url), await open(url)]
    await right.jobs.enqueue(mail('kept'))
    await wrong.jobs.counts()
    wrong.jobs.log.replica.state.queues.get('mail').paused = true
    await right.jobs.compact()
    expect(await wrong.jobs.queues()).toMatchObject([{ paused: false }])
    expect(wrong.logger.lines.error).toEqual([expect.stringMatching(/differs from the state here/)])
  })

  test('foreign messages in any of its topics are skipped, and those in the log counted and reported', async () => {
    const url = await target.freshUrl()
    const { raw, jobs: writer } = await compactedLog(url)
    const foreign = ['{"op":"tick"}', 'MRJL and then no record', Uint8Array.of(0)].map((it) => toRecord(it))
    for (const kind of ['jobs', 'snapshots', 'limits']) await (await raw(kind)).append(0, foreign)
    await writer.enqueue(mail('last'))
    const { jobs, logger } = await open(url)
    expect(await payloadsIn(jobs)).toEqual(['before', 'after', 'last'])
    expect(logger.lines.warn).toEqual([expect.stringMatching(/Skipped 3 message/)])
  })

  test('a later rules version stops readers, which say to upgrade', async () => {
    const url = await target.freshUrl()
    const { jobs, raw } = await open(url)
    const errors = []
    jobs.worker({ queues: ['mail'], handlers: { send: () => {} } }).on('error', (error) => errors.push(error))
    const message = encodeMessage({ writer: 'ab'.repeat(8), sequence: 1 }, true, {
      records: [],
      bodies: [],
      bodyBytes: 0,
    })
    message[8] = 2
    message.writeUInt32LE(crc32(message.subarray(8)), 4)
    await (await raw('jobs')).append(0, [toRecord(message)])
    const refusal = {
      code: 'DATA_NEWER',
      message: expect.stringMatching(/rules version 2.*Upgrade Millrace/),
    }
    await expect.poll(() => errors).toMatchObject([refusal])
    await expect(jobs.counts()).rejects.toMatchObject(refusal)
    await expect((await open(url)).jobs.reserve({ queues: ['mail'] })).rejects.toMatchObject(refusal)
  })
})

test('compacting gives the disk back', async () => {
  const { url, folder } = scratchLog()
  const { jobs, client, expectBothKept } = await runManyJobs(url)
  await jobs.compact()
  const sizeOf = async (name) => (await (await client.topic(name)).describe()).sizeBytes
  await expect.poll(() => sizeOf('millrace.jobs.default')).toBeLessThan(MIB / 2)
  await expect.poll(() => sizeOf('millrace.snapshots.default')).toBeLessThan(MIB / 16)
  await client.close()
  expect(bytesIn(folder)).toBeLessThan(2 * MIB)
  await expectBothKept()
})

test('a snapshot that is damaged on disk is passed over', async () => {
  const { url, path } = scratchLog()
  const { client, checkpoints } = await compactedLog(url)
  await client.close()
  const content = readFileSync(path)
  const at = content.indexOf(`["log",{"last":{"offset":${checkpoints[1].position},`)
  writeFileSync(path, content.fill(0, at, at + 4))
  const { jobs, logger } = await open(url)
  expect(await payloadsIn(jobs)).toEqual(['before', 'after'])
  expect(logger.lines.warn).toEqual([expect.stringContaining('cannot be read')])
})

test('a trimmed log with no snapshot left is refused as damaged', async () => {
  const { url } = scratchLog()
  const { checkpoints } = await compactedLog(url)
  const { jobs, faults } = await open(url)
  spoil(faults, checkpoints)
  await expect(jobs.counts()).rejects.toThrow(UnreadableData)
  await expect(jobs.counts()).rejects.toMatchObject({ reason: 'damaged' })
})

test.each([
  ['jobs', async (url) => (await open(url)).jobs.enqueueBatch([mail('before'), mail('after')])],
  ['jobs', compactedLog],
  ['snapshots', compactedLog],
])(
  'empty reads of the %s topic count as an outage, not as damage or an empty log (%#)',
  async (kind, fill) => {
    const { url } = scratchLog()
    await fill(url)
    const { jobs, faults } = await open(url)
    const silence = faults.intercept('read', onTopic(kind), () => [])
    await expect(jobs.counts()).rejects.toMatchObject({ failure: 'unavailable' })
    silence.end()
    expect(await jobs.counts()).toMatchObject({ ready: 2 })
  },
)

test('nothing is trimmed on the strength of a snapshot that the broker has lost', async () => {
  const { url } = scratchLog()
  const { jobs, faults } = await compactedLog(url)
  const isParts = ({ records }) => records[0].headers?.part !== undefined
  faults.intercept('append', { when: isParts, times: Infinity }, () => undefined)
  for (let tries = 0; tries < 3; tries++) await expect(jobs.compact()).rejects.toThrow('cannot be read back')
  expect(await payloadsIn((await open(url)).jobs)).toEqual(['before', 'after'])
})

test('cancelling a whole family cancels each member, and dead-letters none', async () => {
  const { jobs } = await open(scratchLog().url)
  const [, { id: child }] = await jobs.enqueueAtomic([mail('parent'), mail('child', { after: [0] })])
  await jobs.enqueue(mail('grandchild', { after: [child], orderingKey: 'busy' }))
  await jobs.enqueue(mail('behind it', { after: [child], orderingKey: 'busy' }))
  expect(await jobs.cancel({ queue: 'mail' })).toMatchObject({ count: 4 })
  expect(await jobs.counts()).toMatchObject({ dead: 0 })
})

test('of two configures that overlap, the later binds enqueuers', async () => {
  const { url } = scratchLog()
  const [slow, quick] = [await open(url), await open(url)]
  await quick.jobs.configure('mail', {})
  const held = slow.faults.hold('append', { ...onTopic('limits'), times: 1 })
  const configuring = slow.jobs.configure('mail', { allowedTypes: ['other'] })
  await held.reached
  await quick.jobs.configure('mail', { allowedTypes: null })
  held.end()
  await configuring
  expect(await (await open(url)).jobs.enqueueBatch([mail(1)])).toMatchObject([{ ok: true }])
})

test('a worker publishes the limits of a configure that failed halfway', async () => {
  const { url } = scratchLog()
  const { jobs, faults } = await open(url)
  faults.fail('append', onTopic('limits'))
  await expect(jobs.configure('mail', { maxPayloadBytes: 1 })).rejects.toMatchObject({
    failure: 'unavailable',
  })
  const hasty = { ...systemClock, monotonic: () => systemClock.monotonic() * 1000 }
  const working = await open(url, {}, { runtime: { clock: hasty } })
  working.jobs.worker({ queues: ['mail'], handlers: { send: () => {} } })
  await expect
    .poll(() => jobs.enqueueBatch([mail('long')]))
    .toMatchObject([{ rejection: { kind: 'PayloadTooLarge' } }])
})
