import { setTimeout as delay } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { describeOnEachBroker } from '../support/each-broker.js'
import { range, setUp } from './set-up.js'

const SEED = Number(process.env.SEED ?? 20_240_611)
const KEYS = 24
const OPERATIONS = ['read', 'commit', 'sync', 'release', 'join', 'groupOffsets', 'describeTopic']

const STYLES = {
  run: (consumer, handle) => consumer.run(handle, { concurrency: 8 }),
  async messages(consumer, handle) {
    for await (const message of consumer) await handle(message)
  },
  async batches(consumer, handle) {
    for await (const { messages } of consumer.batches({ maxMessages: 7 }))
      for (const each of messages) await handle(each)
  },
}

/** Members come and go while a producer keeps sending. The seed fixes the steps, though not their timing. */
async function churn(target, { actions, sessionTimeoutMs }) {
  const { topic, another, faults } = await setUp(target, { partitions: 5 })
  const producer = topic.backgroundProducer({ retry: { initialBackoffMs: 5 } })
  const handled = []
  const members = []
  const endings = []
  let sent = 0

  // A kill seldom falls just after a commit that came too early, so every commit is checked as it is made.
  const handledOffsets = range(topic.partitions).map(() => new Set())
  const earlyCommits = []
  const checkCommit = ({ partition }, { next, finishedAhead = [] }) => {
    const early = [...range(next), ...finishedAhead].find((offset) => !handledOffsets[partition].has(offset))
    if (early !== undefined) earlyCommits.push({ partition, offset: early })
  }

  const act = {
    async join({ style }) {
      const opened = await another()
      const self = {
        ...opened,
        consumer: opened.topic.consumer({ group: 'g', sessionTimeoutMs, commitIntervalMs: 20 }),
      }
      const handle = async ({ value, partition, offset }) => {
        await (value % 13 === 0 ? delay(10) : new Promise(setImmediate))
        if (self.isDead) return
        handled.push(value)
        handledOffsets[partition].add(offset)
      }
      opened.faults.watch('commit', (...args) => self.isDead || checkCommit(...args))
      members.push(self)
      endings.push(STYLES[style](self.consumer, handle).catch((error) => error))
    },
    leave: ({ pick }) => members.splice(pick % members.length, 1)[0]?.client.close(),
    // Nothing more that it does counts or reaches the broker, which hears no goodbye.
    kill({ pick }) {
      const [victim] = members.splice(pick % members.length, 1)
      if (!victim) return
      victim.isDead = true
      victim.faults.outage()
      endings.push(victim.client.close({ timeoutMs: 0 }))
    },
    fail: ({ pick, operation }) => members[pick % members.length]?.faults.fail(operation),
    loseAnswer: ({ pick, operation }) =>
      members[pick % members.length]?.faults.loseAnswer(operation === 'join' ? 'commit' : operation),
    failAppend: () => faults.fail('append', { times: 2 }),
  }
  const step = fc.record({
    action: fc.constantFrom(...actions),
    style: fc.constantFrom(...Object.keys(STYLES)),
    operation: fc.constantFrom(...OPERATIONS),
    pick: fc.nat(100),
    gapMs: fc.nat(120),
  })
  for (const each of fc.sample(step, { seed: SEED, numRuns: 40, unbiased: true })) {
    await producer.send(range(150, sent).map((value) => ({ value, key: `k${value % KEYS}` })))
    sent += 150
    await act[members.length < 2 ? 'join' : members.length > 4 ? 'leave' : each.action](each)
    await delay(each.gapMs)
  }
  await producer.close()
  const lag = async () => (await topic.lag('g')).reduce((sum, { lag }) => sum + lag, 0)
  await expect.poll(lag, { timeout: 40_000 }).toBe(0)
  await Promise.all(members.map(({ client }) => client.close()))
  expect((await Promise.all(endings)).filter(Boolean)).toEqual([])
  expect(earlyCommits).toEqual([])
  return { handled, sent }
}

const byKey = (values) => values.toSorted((a, b) => (a % KEYS) - (b % KEYS))

describeOnEachBroker(`a group in churn (SEED=${SEED})`, (target) => {
  test('loses nothing through joins, leaves, kills and broker faults', async () => {
    const actions = ['join', 'leave', 'kill', 'fail', 'loseAnswer', 'failAppend']
    const { handled, sent } = await churn(target, { actions, sessionTimeoutMs: 600 })
    expect(byKey([...new Set(handled)])).toEqual(byKey(range(sent)))
  })

  test('repeats nothing while every change is graceful', async ({ skip }) => {
    if (!(await setUp(target)).traits.gracefulHandover) skip(`${target.name} declares no gracefulHandover`)
    const { handled, sent } = await churn(target, { actions: ['join', 'leave'], sessionTimeoutMs: 30_000 })
    expect(byKey(handled)).toEqual(byKey(range(sent)))
  })
})
