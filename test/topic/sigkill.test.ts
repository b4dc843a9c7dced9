import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { openClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { scratchFolder } from '../support/files.js'
import { startSource } from '../support/processes.js'
import { range, readAll } from './helpers.js'

const SEED = Number(process.env.SEED ?? 1)
const KILLS = 5
const BATCH = 10

// Each notes its progress with a synchronous write, which a SIGKILL cannot take back.
const OPENING = `
  import { appendFileSync } from 'node:fs'
  import { setTimeout as sleep } from 'node:timers/promises'
  import { connect } from 'millrace'
  const [url, notes, name] = process.argv.slice(2)
  const client = await connect(url, { retry: { maxAttempts: 10 } })
  const topic = await client.topic('events')`

const PRODUCER = `${OPENING}
  const producer = topic.producer()
  for (let batch = 0; ; batch++) {
    const ids = Array.from({ length: ${BATCH} }, (_, index) => name + ':' + (batch * ${BATCH} + index))
    await producer.send(ids.map((value) => ({ value, key: name + '/' + (batch % 5) })))
    appendFileSync(notes, ids.join('\\n') + '\\n')
    if (batch === 0) console.log('working')
    if (batch % 4 === 3) await sleep(5)
  }`

const CONSUMER = `${OPENING}
  const consumer = topic.consumer({ group: 'workers', sessionTimeoutMs: 1000, commitIntervalMs: 5 })
  consumer.on('assigned', () => console.log('working'))
  for await (const { value, offset } of consumer) {
    if (offset % 50 === 0) await sleep(5)
    appendFileSync(notes, '\\n' + value + '\\n')
  }`

describeOnEachBroker('SIGKILL at random moments', (target) => {
  test(`loses no confirmed message and leaves none unhandled (SEED=${SEED})`, {
    timeout: 120_000,
  }, async () => {
    const url = await target.freshUrl()
    const { client } = await openClient(url)
    const topic = await client.topic('events', { partitions: 4 })
    const [confirmed, handled] = ['confirmed', 'handled'].map((name) => join(scratchFolder(), name))
    const noted = (file) => new Set(readFileSync(file, 'utf8').split('\n').slice(0, -1))
    writeFileSync(handled, '')

    const lifetimes = fc.sample(fc.noBias(fc.nat(300)), { seed: SEED, numRuns: KILLS * 4 })
    const killAgainAndAgain = async (source, notes, lane) => {
      for (const life of range(KILLS)) {
        const child = startSource(source, { args: [url, notes, `${lane}-${life}`] })
        await child.waitForLine('working')
        await sleep(lifetimes[lane * KILLS + life])
        expect(await child.kill(), child.stderr).toMatchObject({ signal: 'SIGKILL' })
      }
    }
    await Promise.all([
      ...[0, 1].map((lane) => killAgainAndAgain(PRODUCER, confirmed, lane)),
      ...[2, 3].map((lane) => killAgainAndAgain(CONSUMER, handled, lane)),
    ])

    const stored = await readAll(topic)
    const storedIds = new Set(stored.map(({ value }) => value))
    expect(storedIds.size, 'messages stored once').toBe(stored.length)
    expect(noted(confirmed).size).toBeGreaterThanOrEqual(2 * KILLS * BATCH)
    expect([...noted(confirmed)].filter((id) => !storedIds.has(id))).toEqual([])
    for (const key of new Set(stored.map((message) => message.key))) {
      const numbers = stored
        .filter((each) => each.key === key)
        .map(({ value }) => Number(value.split(':')[1]))
      expect(numbers).toEqual(numbers.toSorted((a, b) => a - b))
      expect(numbers.length % BATCH, 'the remains of a torn request').toBe(0)
    }

    startSource(CONSUMER, { args: [url, handled] })
    const lags = async () => (await topic.lag('workers')).map(({ lag }) => lag)
    await expect.poll(lags, { timeout: 60_000, interval: 100 }).toEqual([0, 0, 0, 0])
    const handledIds = noted(handled)
    expect([...storedIds].filter((id) => !handledIds.has(id))).toEqual([])
  })
})
