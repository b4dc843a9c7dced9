import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/base/runtime.js'
import { text } from '../../src/index.js'
import { openClient } from '../support/clients.js'
import { sdk } from '../support/iggy/server.js'
import {
  describeWithServer,
  freshStream,
  MEMBER,
  openIggy,
  openSdk,
  range,
  textHeader,
  textOf,
} from './set-up.js'

const MIB = 2 ** 20

function bytesOnDisk(folder) {
  const logs = readdirSync(folder, { recursive: true }).filter((path) => /streams.*\.log$/.test(path))
  return logs.reduce(
    (sum, path) => sum + (statSync(join(folder, path), { throwIfNoEntry: false })?.size ?? 0),
    0,
  )
}

describeWithServer('topics', (server) => {
  async function setUp(settings = {}, options = {}) {
    const stream = freshStream(server)
    const opened = await openIggy(stream.url, options)
    await opened.broker.ensureTopic('t', { partitions: 1, ...settings })
    return { ...opened, ...stream }
  }

  test('warns once, at the first write, of a topic that is weaker than was asked for', async () => {
    const relaxed = await setUp({}, { durability: 'relaxed' })
    await relaxed.append(['a'])
    const { broker, append, logger } = await openIggy(relaxed.url)
    await broker.ensureTopic('strong', { partitions: 1 })
    await append(['a'], { topic: 'strong' })
    await broker.describeTopic('t')
    expect([...relaxed.logger.lines.warn, ...logger.lines.warn]).toEqual([])
    for (const _ of range(2)) await append(['a']).then(() => broker.describeTopic('t'))
    expect(logger.lines.warn).toEqual([expect.stringMatching(/'t' was not made durable.*can lose them/)])
  })

  test('makes a topic once when many ask at the same time', async () => {
    const { url } = freshStream(server)
    const ensure = async () => (await openIggy(url)).broker.ensureTopic('t', { partitions: 2 })
    expect((await Promise.all(range(4).map(ensure))).map(({ ends }) => ends.length)).toEqual([2, 2, 2, 2])
  })

  test.each([
    [{ retentionBytes: 1000 }, { retentionBytes: MIB }],
    [{ retentionBytes: 5_000_001, partitions: 3 }, { retentionBytes: 5_000_001 }],
    [
      { retentionBytes: 2 ** 40, retentionMs: 1 },
      { retentionBytes: 2 ** 40, retentionMs: 1 },
    ],
  ])('fits its segments to %j', async (settings, kept) => {
    expect(await (await setUp(settings)).broker.describeTopic('t')).toMatchObject(kept)
  })

  test('trimming frees disk, keeps what was not asked for, and goes on doing so', async () => {
    const { broker, append, read } = await setUp({ trimmed: true })
    const before = bytesOnDisk(server.folder)
    for (const below of [9, 21]) {
      for (const _ of range(12)) await append([new Uint8Array(MIB)])
      await broker.trim('t', 0, below)
      await expect.poll(() => bytesOnDisk(server.folder) - before).toBeLessThan(4 * MIB)
      await expect.poll(() => broker.offsetForTime('t', 0, 0).catch(() => {})).toBe(below)
      expect((await read(0))[0].offset).toBe(below)
    }
    await broker.trim('t', 0, 1000)
    await expect.poll(() => broker.offsetForTime('t', 0, 0).catch(() => {})).toBe(24)
    expect(await append(['next'])).toBe(24)
  })

  test("a group's offset holds back a trim", async () => {
    const { broker, append } = await setUp({ trimmed: true })
    for (const _ of range(6)) await append([new Uint8Array(MIB)])
    await broker.resetGroup('t', 'g', new Map([[0, 2]]))
    await broker.trim('t', 0, 5)
    await expect.poll(() => broker.offsetForTime('t', 0, 0).catch(() => {})).toBe(2)
  })

  test('one message with bad headers arrives as invalid, and those around it as they are', async () => {
    const { url, at } = await setUp()
    const messages = [
      { payload: 'before' },
      { payload: 'empty', headers: [textHeader('h', '')] },
      { payload: 'long', headers: [textHeader('h', 'v'.repeat(256))] },
      { payload: 'after' },
    ]
    await openSdk(server).message.send({ ...at, partition: sdk.Partitioning.PartitionId(0), messages })
    const topic = await (await openClient(url)).client.topic('t', { codec: text() })
    const [values, invalid] = [[], []]
    for await (const { value } of topic.read({ onInvalid: (message) => invalid.push(message) }))
      values.push(value)
    expect(values).toEqual(['before', 'after'])
    expect(invalid.map(({ offset, error }) => [offset, error.code])).toEqual([
      [1, 'DATA_FOREIGN'],
      [2, 'DATA_FOREIGN'],
    ])
  })

  test('a reader that is used to small messages gets past large ones that overflow a reply', async () => {
    const { append, read } = await setUp()
    await append(range(100).map(String))
    expect(await read(0)).toHaveLength(100)
    await append(['small'])
    for (const _ of range(3)) await append([new Uint8Array(25 * MIB)], { heavy: true })
    await append(['last'])
    const sizes = []
    while (sizes.length < 5)
      for (const { payload } of await read(100 + sizes.length)) sizes.push(payload.length)
    expect(sizes).toEqual([5, 25 * MIB, 25 * MIB, 25 * MIB, 4])
  })

  test('an idle reader of many partitions asks once for them all, and ever less often', async () => {
    const pauses = []
    const setTimer = (delayMs, ...rest) => {
      if (delayMs < 1000) pauses.push(delayMs)
      return systemClock.setTimer(delayMs, ...rest)
    }
    const { read } = await setUp({ partitions: 100 }, { runtime: { clock: { ...systemClock, setTimer } } })
    for (const partition of range(100)) read(0, { partition, waitMs: 600_000 }).catch(() => {})
    await expect.poll(() => pauses.filter((delayMs) => delayMs > 70).length).toBeGreaterThan(2)
    expect(pauses.length).toBeLessThan(50)
    expect(Math.max(...pauses)).toBeLessThanOrEqual(81)
  })

  test('the first read of a partition is a full one', async () => {
    const { append, read } = await setUp()
    await append(range(1500).map(() => new Uint8Array(100)))
    expect(await read(0)).toHaveLength(1000)
  })

  test('a waiting read wakes at our own append, with no timer', async () => {
    const clock = { ...systemClock, setTimer: () => () => {} }
    const { append, read } = await setUp({}, { runtime: { clock } })
    for (const offset of range(20)) {
      const [records] = await Promise.all([read(offset, { waitMs: 1000 }), append([`${offset}`])])
      expect(records.map(textOf)).toEqual([`${offset}`])
    }
  })

  test("waiting reads see another client's messages, the first of a partition too", async () => {
    const { url, read } = await setUp({ partitions: 100 })
    const waiting = range(100).map((partition) => read(0, { partition, waitMs: 600_000 }).catch(() => {}))
    const other = await openIggy(url)
    for (const partition of [99, 0]) {
      await other.append([`${partition}`], { partition })
      expect((await waiting[partition]).map(textOf)).toEqual([`${partition}`])
    }
  })

  test('a waiting read fails when another client deletes the topic', async () => {
    const { url, read } = await setUp()
    const waiting = read(0, { waitMs: 600_000 }).catch((error) => error)
    await (await openIggy(url)).broker.deleteTopic('t')
    expect(await waiting).toMatchObject({ failure: 'not-found' })
  })

  test("groups are Iggy's own: its tools see members and offsets, and its consumers share the partitions", async () => {
    const { broker, append, at } = await setUp({ partitions: 2 })
    await append(['a', 'b', 'c'])
    const member = await broker.join('t', 'g', MEMBER)
    await member.commit(
      (await member.sync()).find(({ partition }) => partition === 0),
      { next: 2 },
    )
    const iggy = openSdk(server)
    expect(await iggy.group.list(at)).toMatchObject([{ name: 'g', membersCount: 1 }])
    const stored = await iggy.offset.get({ ...at, consumer: sdk.Consumer.Group('g'), partitionId: 0 })
    expect(stored.storedOffset).toBe(1n)
    await iggy.group.join({ ...at, groupId: 'g' })
    await expect.poll(() => member.sync()).toHaveLength(1)
  })

  test('reading ahead holds back no handover', async () => {
    const { broker, append, read } = await setUp({ partitions: 2 })
    await (await broker.join('t', 'g', MEMBER)).sync()
    for (const partition of [0, 1]) await append(['a'], { partition }).then(() => read(0, { partition }))
    expect(await (await broker.join('t', 'g', MEMBER)).sync()).toHaveLength(1)
  })

  test('keeps a commit of offset 0, which Iggy cannot store, until a later one replaces it', async () => {
    const { broker, append, at } = await setUp({ partitions: 2 })
    await broker.resetGroup('t', 'g', new Map([[0, 0]]))
    await append(['a'])
    expect(await broker.groupOffsets('t', 'g')).toEqual([{ next: 0 }, undefined])
    expect(await broker.listGroups('t')).toEqual(['g'])
    await broker.resetGroup('t', 'g', new Map([[0, 1]]))
    expect(await broker.groupOffsets('t', 'g')).toEqual([{ next: 1 }, undefined])
    expect(await openSdk(server).group.list(at)).toMatchObject([{ name: 'g' }])
  })

  test('refuses a commit past the end as invalid', async () => {
    const { broker, append } = await setUp()
    await append(['a'])
    await expect(broker.resetGroup('t', 'g', new Map([[0, 2]]))).rejects.toMatchObject({ failure: 'invalid' })
  })
})
