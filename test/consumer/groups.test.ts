import { expect, test } from 'vitest'
import { describeOnEachBroker } from '../support/each-broker.js'
import { range, setUp } from './set-up.js'

describeOnEachBroker('a group', (target) => {
  test('shares the partitions among its members and commits what they handled', async () => {
    const { topic, another, send, committed } = await setUp(target, { partitions: 4 })
    const members = [topic, (await another()).topic].map((each) => each.consumer({ group: 'g' }))
    const seen = members.map(() => [])
    const runs = members.map((member, index) => member.run(({ value }) => seen[index].push(value)))
    await expect.poll(() => members.map(({ assignment }) => assignment.length)).toEqual([2, 2])
    for (const partition of range(4)) await send(range(10, partition * 10), { partition })

    await expect.poll(committed).toEqual([10, 10, 10, 10])
    expect(seen.map(({ length }) => length)).toEqual([20, 20])
    expect(seen.flat().sort((a, b) => a - b)).toEqual(range(40))
    await Promise.all([...members.map((member) => member.close()), ...runs])
  })
})
