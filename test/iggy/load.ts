import { expect } from 'vitest'
import { openClient } from '../support/clients.js'
import { range } from './set-up.js'

const PARTITIONS = 4

/** A producer and two members of a group that run until `finish`, which checks what became of every message. */
export async function startLoad(url) {
  const open = async () => (await openClient(url)).client.topic('t', { partitions: PARTITIONS })
  const [confirmed, refused, handled] = [new Map(), [], new Set()]
  const consumers = await Promise.all(range(2).map(async () => (await open()).consumer({ group: 'g' })))
  const consuming = consumers.map((consumer) => consumer.run(({ value }) => void handled.add(value)))
  const topic = await open()
  let isRunning = true

  async function produce(partition) {
    const producer = topic.producer()
    for (let batch = 0; isRunning; batch++) {
      const messages = range(5).map((index) => ({ value: `${partition}.${batch}.${index}`, partition }))
      const { committed, failed, unconfirmed } = await producer.trySend(messages)
      if (failed.length > unconfirmed.length) refused.push(...failed.map(({ value }) => value))
      if (committed.length === 0) continue
      for (const [index, { value }] of messages.entries())
        confirmed.set(value, committed[0].baseOffset + index)
    }
  }
  const producing = Promise.all(range(PARTITIONS).map(produce))

  return {
    /** Waits until every partition has had a new message both confirmed and handled. */
    async flows() {
      const before = confirmed.size
      const flowing = () =>
        new Set(
          [...confirmed.keys()]
            .slice(before)
            .filter((v) => handled.has(v))
            .map((v) => v[0]),
        )
      await expect.poll(() => flowing().size, { timeout: 45_000, interval: 100 }).toBe(PARTITIONS)
    },
    async finish() {
      isRunning = false
      await producing
      const stored = new Map()
      let count = 0
      for await (const { value, offset } of topic.read()) {
        stored.set(value, offset)
        count++
      }
      expect([...confirmed].filter(([value, offset]) => stored.get(value) !== offset)).toEqual([])
      expect(refused.filter((value) => stored.has(value))).toEqual([])
      await expect.poll(async () => (await topic.lag('g')).map(({ lag }) => lag)).toEqual([0, 0, 0, 0])
      expect([...stored.keys()].filter((value) => !handled.has(value))).toEqual([])
      await Promise.all([...consumers.map((consumer) => consumer.close()), ...consuming])
      return { duplicates: count - stored.size }
    },
  }
}
