import { expect, onTestFinished, test } from 'vitest'
import { systemRuntime } from '../../src/base/runtime.js'
import { openBroker } from '../../src/client/connect.js'
import { toRecord } from '../../src/topic/records.js'
import { describeOn, describeOnEachBroker } from '../support/each-broker.js'
import { recordingLogger } from '../support/logger.js'

const MEMBER = { sessionTimeoutMs: 10_000, handoverTimeoutMs: 30_000 }
const textOf = (record) => Buffer.from(record.payload).toString()

/** Keeps a membership synced, as a consumer does. Unless told to hold on, it releases what is asked back. */
async function member(broker, { holdsOn = false, ...settings } = {}) {
  const membership = await broker.join('t', 'g', { ...MEMBER, ...settings })
  const stopping = new AbortController()
  const self = {
    membership,
    grants: [],
    partitions: () => self.grants.map((grant) => grant.partition).sort(),
    fallSilent: () => stopping.abort(),
    async leave() {
      stopping.abort()
      await membership.leave()
    },
  }
  const keepSyncing = async () => {
    while (!stopping.signal.aborted) {
      self.grants = await membership.sync(stopping.signal)
      for (const grant of self.grants) if (grant.askedBack && !holdsOn) await membership.release(grant)
    }
  }
  keepSyncing().catch(() => {})
  onTestFinished(() => stopping.abort())
  return self
}

function conformance(target) {
  async function setUp(settings = {}, trait = undefined, skip = undefined) {
    const broker = await openBroker(await target.freshUrl(), systemRuntime(recordingLogger()))
    onTestFinished(() => broker.close())
    if (trait && !broker.traits[trait]) skip(`${target.name} declares no ${trait}`)
    await broker.ensureTopic('t', { partitions: 2, ...settings })
    let sequence = 0
    const append = (payloads, request = {}) =>
      broker.append({
        topic: 't',
        partition: 0,
        records: payloads.map((each) => (each.size === undefined ? toRecord(each) : each)),
        mutationId: { writer: '0123456789abcdef', sequence: ++sequence },
        heavy: false,
        ...request,
      })
    const read = (offset, request = {}, signal = undefined) =>
      broker.read(
        { topic: 't', partition: 0, offset, maxCount: 1000, maxBytes: 2 ** 20, waitMs: 0, ...request },
        signal,
      )
    const committed = async () => (await broker.groupOffsets('t', 'g')).map((offset) => offset?.next)
    return { broker, append, read, committed }
  }

  test('ensures, describes, lists and deletes topics', async () => {
    const { broker, append } = await setUp({ retentionMs: 3_600_000 })
    await append(['a'])
    const again = await broker.ensureTopic('t', { partitions: 5 })
    expect(again).toMatchObject({
      name: 't',
      ends: [1, 0],
      retentionMs: 3_600_000,
      retentionBytes: undefined,
    })
    const odd = `Zürich {a}:b/../*"' ${'é'.repeat(117)}`
    await broker.ensureTopic(odd, { partitions: 1 })
    expect((await broker.listTopics()).sort()).toEqual([odd, 't'])
    await broker.resetGroup('t', 'g', new Map([[0, 1]]))
    await broker.deleteTopic('t')
    expect(await broker.listTopics()).toEqual([odd])
    expect((await broker.ensureTopic('t', { partitions: 1 })).ends).toEqual([0])
    expect(await broker.groupOffsets('t', 'g')).toEqual([undefined])
  })

  test('refuses a missing topic or partition as not found', async () => {
    const { broker, append, read } = await setUp()
    const calls = [
      () => broker.describeTopic('none'),
      () => broker.deleteTopic('none'),
      () => broker.groupOffsets('none', 'g'),
      () => broker.join('none', 'g', MEMBER),
      () => append(['a'], { topic: 'none' }),
      () => append(['a'], { partition: 2 }),
      () => read(0, { topic: 'none' }),
    ]
    for (const call of calls)
      await expect(call()).rejects.toMatchObject({ failure: 'not-found', unconfirmed: false })
    expect(await broker.listTopics()).toEqual(['t'])
  })

  test('gives back keys, headers and payloads as they were', async () => {
    const { append, read } = await setUp()
    const headers = JSON.parse(`{"ключ": "${'v'.repeat(255)}", "__proto__": "plain"}`)
    await append([
      toRecord('héllo', 'ké', headers),
      toRecord(new Uint8Array()),
      toRecord(Uint8Array.of(0, 255)),
    ])
    const records = await read(0)
    expect(records.map(({ offset, key }) => [offset, key])).toEqual([
      [0, 'ké'],
      [1, undefined],
      [2, undefined],
    ])
    expect(records.map((record) => Object.entries(record.headers))).toEqual([Object.entries(headers), [], []])
    expect(records.map((record) => [...record.payload])).toEqual([[...Buffer.from('héllo')], [], [0, 255]])
  })

  test('keeps each of many concurrent appends whole and contiguous', async () => {
    const { broker, append, read } = await setUp()
    const batches = Array.from({ length: 20 }, (_, batch) => [0, 1, 2].map((index) => `${batch}.${index}`))
    const bases = await Promise.all(batches.map((batch) => append(batch)))
    const stored = await read(0)
    for (const [batch, base] of bases.entries())
      expect(stored.slice(base, base + 3).map(textOf)).toEqual(batches[batch])
    const times = stored.map((record) => record.timestamp)
    expect(times).toEqual(times.toSorted((a, b) => a - b).map(Math.floor))
    expect((await broker.describeTopic('t')).ends).toEqual([60, 0])
  })

  test('bounds a read by count and bytes, but gives at least one message', async () => {
    const { append, read } = await setUp()
    await append(['a', 'b', 'c', 'd'].map((letter) => letter.repeat(1000)))
    const offsets = async (...args) => (await read(...args)).map((record) => record.offset)
    expect(await offsets(1, { maxCount: 2 })).toEqual([1, 2])
    expect(await offsets(0, { maxBytes: 2500 })).toEqual([0, 1])
    expect(await offsets(3, { maxBytes: 1 })).toEqual([3])
    expect(await offsets(4)).toEqual([])
    expect(await offsets(9)).toEqual([])
  })

  test('reads past messages that together exceed a reply', async () => {
    const { append, read } = await setUp()
    await append(['small'])
    for (const fill of [1, 2]) await append([new Uint8Array(40_000_000).fill(fill)], { heavy: true })
    const seen = []
    while (seen.length < 3)
      for (const { payload } of await read(seen.length)) seen.push([payload.length, payload.at(-1)])
    expect(seen).toEqual([
      [5, 108],
      [40_000_000, 1],
      [40_000_000, 2],
    ])
  })

  test('a waiting read ends with data, at its timeout, at its signal or at close', async () => {
    const { broker, append, read } = await setUp()
    const waiting = read(0, { waitMs: 600_000 })
    expect(await read(0, { waitMs: 30 })).toEqual([])
    await append(['a'])
    expect((await waiting).map(textOf)).toEqual(['a'])
    await expect(read(1, { waitMs: 600_000 }, AbortSignal.timeout(20))).rejects.toMatchObject({
      code: 'CANCELLED',
    })
    const atClose = expect(read(1, { waitMs: 600_000 })).rejects.toThrow()
    await broker.close()
    await atClose
  })

  test('finds the offset for a time', async () => {
    const { broker, append, read } = await setUp()
    expect(await broker.offsetForTime('t', 0, 0)).toBe(0)
    const times = []
    for (const offset of [0, 2, 4]) {
      await append(['a', 'b'])
      times.push((await read(offset))[0].timestamp)
      await expect.poll(() => Date.now()).toBeGreaterThan(times.at(-1) + 2)
    }
    const asked = [0, times[0], times[0] + 1, times[1], times[2], times[2] + 1]
    expect(await Promise.all(asked.map((time) => broker.offsetForTime('t', 0, time)))).toEqual([
      0, 0, 2, 2, 4, 6,
    ])
  })

  test('trims no more than asked, and offsets go on', async () => {
    const { broker, append, read } = await setUp({ trimmed: true })
    for (let batch = 0; batch < 8; batch++) await append([new Uint8Array(600_000), 'x'])
    await broker.trim('t', 0, 11)
    await expect.poll(() => broker.offsetForTime('t', 0, 0)).toBeGreaterThan(0)
    expect((await read(0))[0].offset).toBeLessThanOrEqual(11)
    expect((await read(11))[0].offset).toBe(11)
    expect(await append(['y'])).toBe(16)
  })

  test('removes messages by age', async ({ skip }) => {
    const { broker, append, read } = await setUp({ retentionMs: 200 }, 'promptRetention', skip)
    await append(['a', 'b'])
    await expect.poll(() => read(0)).toEqual([])
    expect(await broker.offsetForTime('t', 0, 0)).toBe(2)
    expect(await append(['c'])).toBe(2)
  })

  test('removes the oldest messages by size', async ({ skip }) => {
    const { broker, append, read } = await setUp({ retentionBytes: 2_000_000 }, 'promptRetention', skip)
    for (let batch = 0; batch < 30; batch++) await append([new Uint8Array(100_000)])
    await expect.poll(() => broker.offsetForTime('t', 0, 0)).toBeGreaterThanOrEqual(19)
    expect((await read(0))[0].offset).toBeLessThanOrEqual(22)
  })

  test('answers a repeated mutation id with the first answer', async ({ skip }) => {
    const { append, read } = await setUp({}, 'deduplicatesAppends', skip)
    const mutationId = { writer: 'fedcba9876543210', sequence: 1 }
    await append(['a'], { mutationId })
    await append(['b'], { mutationId: { ...mutationId, sequence: 2 } })
    expect(await append(['a'], { mutationId })).toBe(0)
    expect((await read(0)).map(textOf)).toEqual(['a', 'b'])
  })

  test('stores offsets, forwards and backwards, and resets only an idle group', async () => {
    const { broker, append, committed } = await setUp()
    await append(['a', 'b', 'c'])
    expect(await committed()).toEqual([undefined, undefined])
    expect(await broker.listGroups('t')).toEqual([])
    const a = await member(broker)
    await expect.poll(a.partitions).toEqual([0, 1])
    const grant = a.grants.find(({ partition }) => partition === 0)
    for (const next of [3, 1]) {
      await a.membership.commit(grant, { next })
      expect(await committed()).toEqual([next, undefined])
    }
    await expect(broker.resetGroup('t', 'g', new Map([[0, 2]]))).rejects.toMatchObject({ failure: 'fenced' })
    await a.leave()
    await broker.resetGroup('t', 'g', new Map([[0, 2]]))
    expect(await committed()).toEqual([2, undefined])
    await broker.resetGroup('t', 'g', new Map([[0, 0]]))
    expect(await committed()).toEqual([0, undefined])
    expect(await broker.listGroups('t')).toEqual(['g'])
  })

  test('keeps a commit of offset 0, also in an empty partition', async () => {
    const { broker, append, committed } = await setUp()
    const a = await member(broker)
    await expect.poll(a.partitions).toEqual([0, 1])
    await a.membership.commit(
      a.grants.find(({ partition }) => partition === 0),
      { next: 0 },
    )
    await a.leave()
    await append(['a'])
    expect(await committed()).toEqual([0, undefined])
  })

  test('shares partitions, and a member that lost one cannot move its offset', async () => {
    const { broker, append, committed } = await setUp()
    for (const partition of [0, 1]) await append(['a', 'b'], { partition })
    const a = await member(broker)
    await expect.poll(a.partitions).toEqual([0, 1])
    const first = a.grants
    const b = await member(broker)
    await expect.poll(() => [a.grants.length, b.grants.length]).toEqual([1, 1])
    const [moved] = b.grants
    await b.membership.commit(moved, { next: 2 })
    const stale = first.find(({ partition }) => partition === moved.partition)
    await expect(a.membership.commit(stale, { next: 1 })).rejects.toMatchObject({ failure: 'fenced' })
    await b.leave()
    await expect.poll(a.partitions).toEqual([0, 1])
    await expect(a.membership.commit(stale, { next: 1 })).rejects.toMatchObject({ failure: 'fenced' })
    expect((await committed())[moved.partition]).toBe(2)
  })

  test('a partition waits for its owner to commit and release', async ({ skip }) => {
    const { broker, append } = await setUp({}, 'gracefulHandover', skip)
    for (const partition of [0, 1]) await append(['a', 'b', 'c'], { partition })
    const a = await member(broker, { holdsOn: true })
    await expect.poll(a.partitions).toEqual([0, 1])
    const b = await member(broker)
    await expect.poll(() => a.grants.filter((grant) => grant.askedBack)).toHaveLength(1)
    const asked = a.grants.find((grant) => grant.askedBack)
    await a.membership.commit(asked, { next: 1, finishedAhead: [2] })
    expect(b.grants).toEqual([])
    await a.membership.release(asked)
    await expect.poll(b.partitions).toEqual([asked.partition])
    expect((await broker.groupOffsets('t', 'g'))[asked.partition]).toEqual({ next: 1, finishedAhead: [2] })
  })

  test('a partition that is never released moves at the deadline', async () => {
    const { broker } = await setUp()
    await member(broker, { holdsOn: true, handoverTimeoutMs: 100 })
    const b = await member(broker)
    await expect.poll(b.partitions).toHaveLength(1)
  })

  test("a leave moves only the leaver's partitions", async ({ skip }) => {
    const { broker } = await setUp({ partitions: 6 }, 'stickyAssignment', skip)
    const [a, b, c] = [await member(broker), await member(broker), await member(broker)]
    await expect.poll(() => [a, b, c].map(({ grants }) => grants.length)).toEqual([2, 2, 2])
    const before = [a.grants, c.grants]
    await b.leave()
    await expect.poll(() => [a.grants.length, c.grants.length]).toEqual([3, 3])
    expect([a.grants, c.grants]).toEqual(before.map((grants) => expect.arrayContaining(grants)))
  })

  test('a silent member expires and is fenced', async ({ skip }) => {
    const { broker } = await setUp({}, 'sessionTimeouts', skip)
    const a = await member(broker, { sessionTimeoutMs: 300 })
    a.fallSilent()
    const b = await member(broker)
    await expect.poll(b.partitions).toEqual([0, 1])
    await expect(a.membership.sync()).rejects.toMatchObject({ failure: 'fenced' })
  })
}

describeOn({ name: 'memory', freshUrl: async () => 'memory:' }, 'the broker contract', conformance)
describeOnEachBroker('the broker contract', conformance)
