import { expect, test } from 'vitest'
import { openClient } from '../support/clients.js'
import { sdk } from '../support/iggy/server.js'
import { startLoad } from './load.js'
import {
  addUser,
  describeWithServer,
  freshStream,
  MEMBER,
  openIggy,
  openSdk,
  range,
  withLogin,
} from './set-up.js'

describeWithServer('a server that is killed', (server) => {
  test('under load keeps every confirmed message, and producers and groups carry on', async () => {
    const load = await startLoad(freshStream(server).url)
    await load.flows()
    for (const _ of range(2)) {
      await server.restart()
      await load.flows()
    }
    expect((await load.finish()).duplicates).toBe(0)
  })

  test('loses what a relaxed topic had not saved, and a reader reports the gap', async () => {
    const { client } = await openClient(freshStream(server).url, { durability: 'relaxed' })
    const topic = await client.topic('t')
    await topic.producer().send(range(10).map((value) => ({ value })))
    const reader = topic.read({ follow: true, onOutOfRange: 'fail' })
    for (const _ of range(10)) await reader.next()
    const next = reader.next().catch((error) => error)
    await server.restart()
    expect(await next).toMatchObject({ code: 'OFFSET_OUT_OF_RANGE', requested: 10, end: 0 })
  })

  test('trims no further when it is back', async () => {
    const { url } = freshStream(server)
    const before = await openIggy(url)
    await before.broker.ensureTopic('t', { partitions: 1, trimmed: true })
    for (const _ of range(6)) await before.append([new Uint8Array(2 ** 20)])
    await before.broker.trim('t', 0, 2)
    await server.restart()
    const { broker, append } = await openIggy(url)
    expect(await append(['a'])).toBe(6)
    await expect.poll(() => broker.offsetForTime('t', 0, 0).catch(() => {})).toBe(2)
  })
})

describeWithServer('a group with members from before a restart', (server) => {
  /** Four partitions of five messages, of which the group has handled 0 to 3. */
  async function haunted(signal = 'SIGKILL') {
    const { url, at } = freshStream(server)
    const before = await openIggy(url)
    await before.broker.ensureTopic('t', { partitions: 4 })
    for (const partition of range(4)) await before.append(range(5).map(String), { partition })
    const member = await before.broker.join('t', 'g', MEMBER)
    for (const grant of await member.sync()) await member.commit(grant, { next: grant.partition })
    await server.kill(signal)
    await server.restart()
    return { url, at }
  }

  test.for(['SIGKILL', 'SIGTERM'])('is read again from its offsets after %s', async (signal) => {
    const { url } = await haunted(signal)
    const topic = await (await openClient(url)).client.topic('t', {
      codec: { encode: String, decode: String },
    })
    const firsts = new Map()
    for await (const { partition, offset } of topic.consumer({ group: 'g', from: 'latest' })) {
      if (!firsts.has(partition) && firsts.set(partition, offset).size === 4) break
    }
    expect([...firsts].sort()).toEqual(range(4).map((partition) => [partition, partition]))
  })

  test('is mended by many at once, and nothing of the mending stays behind', async () => {
    const { url, at } = await haunted()
    const opened = await Promise.all(range(4).map(() => openIggy(url)))
    const members = await Promise.all(opened.map(({ broker }) => broker.join('t', 'g', MEMBER)))
    const shares = async () =>
      (await Promise.all(members.map((member) => member.sync()))).map(({ length }) => length)
    await expect.poll(shares).toEqual([1, 1, 1, 1])
    const iggy = openSdk(server)
    const stored = (partitionId) => iggy.offset.get({ ...at, consumer: sdk.Consumer.Group('g'), partitionId })
    expect((await Promise.all(range(4).map(stored))).map((each) => each?.storedOffset)).toEqual([
      undefined,
      0n,
      1n,
      2n,
    ])
    expect((await iggy.group.list(at)).filter(({ name }) => name.includes('saved'))).toEqual([])
  })

  test('counts as idle for a reset', async () => {
    const { broker } = await openIggy((await haunted()).url)
    await broker.resetGroup('t', 'g', new Map([[1, 5]]))
    expect((await broker.groupOffsets('t', 'g')).map(({ next }) => next)).toEqual([0, 5, 2, 3])
  })

  test('is reported loudly to a user who may not mend it', async ({ skip }) => {
    if (sdk.CommitPolicy) skip('server 0.10 expires dead members by itself')
    const { url } = await haunted()
    const login = await addUser(openSdk(server), { ReadStreams: true, ReadTopics: true, PollMessages: true })
    const { broker, logger } = await openIggy(withLogin(url, login))
    expect(await (await broker.join('t', 'g', MEMBER)).sync()).toHaveLength(2)
    expect(logger.lines.error).toEqual([expect.stringMatching(/partitions go unread.*read_servers/)])
  })
})
