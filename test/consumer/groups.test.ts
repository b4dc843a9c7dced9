import { once } from 'node:events'
import { setTimeout as delay } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { deferred } from '../../src/base/waiting.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { startSource } from '../support/processes.js'
import { range, setUp } from './set-up.js'

const quickly = { group: 'g', commitIntervalMs: 5 }

/** A running member that notes what it handles and which partitions come and go. */
function member(topic, { handler = () => {}, concurrency = undefined, ...options } = {}) {
  const consumer = topic.consumer({ ...quickly, ...options })
  const self = { consumer, seen: [], assigned: [], revoked: [], owned: () => consumer.assignment }
  for (const event of ['assigned', 'revoked'])
    consumer.on(event, (partitions) => self[event].push(...partitions))
  void consumer.run((message, context) => self.seen.push(message.value) && handler(message, context), {
    concurrency,
  })
  return self
}

const shares =
  (...members) =>
  () =>
    members.map(({ owned }) => owned().length)

describeOnEachBroker('a group', (target) => {
  async function setUpGroup(partitions, trait, skip) {
    const context = await setUp(target, { partitions })
    if (trait && !context.traits[trait]) skip(`${target.name} declares no ${trait}`)
    return { ...context, other: (await context.another()).topic }
  }

  test('shares the partitions among its members and commits what they handled', async () => {
    const { topic, other, send, committed } = await setUpGroup(4)
    const [a, b] = [member(topic), member(other)]
    await expect.poll(shares(a, b)).toEqual([2, 2])
    for (const partition of range(4)) await send(range(10, partition * 10), { partition })
    await expect.poll(committed).toEqual([10, 10, 10, 10])
    expect([a.seen.length, b.seen.length]).toEqual([20, 20])
    expect([...a.seen, ...b.seen].sort((x, y) => x - y)).toEqual(range(40))
  })

  test('moves only the partitions that must move, at a join and at a leave', async ({ skip }) => {
    const { topic, other } = await setUpGroup(6, 'stickyAssignment', skip)
    const a = member(topic)
    await expect.poll(a.owned).toEqual(range(6))
    const b = member(other)
    await expect.poll(shares(a, b)).toEqual([3, 3])
    const c = member(other)
    await expect.poll(shares(a, b, c)).toEqual([2, 2, 2])
    await b.consumer.close()
    await expect.poll(shares(a, b, c)).toEqual([3, 0, 3])
    expect([a, b, c].map(({ revoked }) => revoked.length)).toEqual([4, 3, 0])
    expect([a, b, c].map(({ assigned }) => assigned.length)).toEqual([7, 3, 3])
  })

  test('hands over after the running handler, whatever is read ahead, and repeats nothing', async ({
    skip,
  }) => {
    const { topic, other, send, committed } = await setUpGroup(2, 'gracefulHandover', skip)
    for (const partition of range(2)) await send(range(100, partition * 100), { partition })
    const gates = range(2).map(() => deferred())
    const a = member(topic, {
      handler: ({ offset }) => gates[Math.min(offset, 1)].promise,
      commitIntervalMs: 60_000,
    })
    await expect.poll(() => a.seen.length).toBe(2)
    a.consumer.pause()
    const b = member(other)
    await delay(200)
    expect([a.revoked, b.assigned]).toEqual([[], []])
    gates[0].resolve()
    await expect.poll(committed).toContain(100)
    expect(b.seen).toEqual(range(99, a.revoked[0] * 100 + 1))
  })

  test('passes on what was finished behind a message that was not', async ({ skip }) => {
    const { topic, other, send, committed } = await setUpGroup(1, 'gracefulHandover', skip)
    await send(range(10))
    const a = member(topic, { concurrency: 4, handler: ({ value }) => value === 2 && new Promise(() => {}) })
    await expect.poll(() => a.seen.length).toBe(10)
    await a.consumer.close({ timeoutMs: 10 })
    const b = member(other)
    await expect.poll(committed).toEqual([10])
    expect(b.seen).toEqual([2])
  })

  test.for(['auto', 'manual'])(
    'takes a partition from a slow batch, whose %s commit then moves nothing',
    async (commit) => {
      const { topic, other, send, committed } = await setUpGroup(2)
      for (const partition of range(2)) await send(range(10), { partition })
      const a = topic.consumer({ ...quickly, commit, handoverTimeoutMs: 100 })
      // Which partition moves is the broker's choice, so a first join finds it out.
      const held = a.batches({ maxMessages: 3 })
      a.pause()
      const first = held.next()
      await expect.poll(() => a.assignment).toEqual([0, 1])
      const scout = member(other, { commit: 'manual' })
      await expect.poll(() => [a.assignment.length, scout.owned().length]).toEqual([1, 1])
      const [moving] = scout.owned()
      await scout.consumer.close()
      await expect.poll(() => a.assignment).toEqual([0, 1])
      a.resume([moving])
      const { value: slow } = await first

      member(other)
      await expect.poll(async () => (await committed())[moving]).toBe(10)
      await expect.poll(() => slow.signal.aborted).toBe(true)
      if (commit === 'manual') await expect(a.commit(slow)).rejects.toMatchObject({ code: 'FENCED' })
      a.resume()
      expect((await held.next()).value.partition).toBe(1 - moving)
      await held.return()
      expect((await committed())[moving]).toBe(10)
    },
  )

  test('keeps a member whose handler awaits three times the session timeout', async () => {
    const { topic, other, send, committed } = await setUpGroup(1)
    await send(['slow'])
    const a = member(topic, { sessionTimeoutMs: 800, handler: () => delay(2400) })
    await expect.poll(() => a.seen).toEqual(['slow'])
    const b = member(other)
    await expect.poll(committed).toEqual([1])
    expect([a.seen, a.revoked, b.seen]).toEqual([['slow'], [], []])
  })

  test("takes over a killed process's partitions from its last commit", async () => {
    const { url, topic, send, committed } = await setUpGroup(1)
    await send(range(6))
    const victim = startSource(
      `import { connect } from 'millrace'
      const topic = await (await connect(process.argv[2])).topic('t')
      await topic.consumer({ group: 'g', sessionTimeoutMs: 1000 }).run(({ value }) => value < 3 || new Promise(() => {}))`,
      { args: [url] },
    )
    await expect.poll(committed).toEqual([3])
    const heir = member(topic)
    await victim.kill()
    await expect.poll(committed, { timeout: 8000 }).toEqual([6])
    expect(heir.seen).toEqual([3, 4, 5])
  })

  test('a member that is cut off gives up its partitions, and joins again by itself', async ({ skip }) => {
    const { topic, other, send, faults } = await setUpGroup(1, 'sessionTimeouts', skip)
    await send([0])
    const a = member(topic, {
      sessionTimeoutMs: 500,
      handler: ({ value }, { signal }) => value || once(signal, 'abort'),
    })
    await expect.poll(() => a.seen).toEqual([0])
    const outage = faults.outage()
    const b = member(other)
    await expect.poll(() => [a.revoked, b.seen]).toEqual([[0], [0]])
    await b.consumer.close()
    outage.end()
    await send([1])
    await expect.poll(() => a.seen).toEqual([0, 1])
  })

  test('lets a revoked listener make the last manual commit', async () => {
    const { topic, send, committed } = await setUpGroup(1)
    await send(range(3))
    const { consumer, seen } = member(topic, { commit: 'manual' })
    consumer.on('revoked', ([partition]) => consumer.commit({ partition, offset: seen.at(-1) }))
    await expect.poll(() => seen).toEqual([0, 1, 2])
    await consumer.close()
    expect(await committed()).toEqual([3])
  })
})
