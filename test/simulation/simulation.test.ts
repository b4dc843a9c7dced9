import { expect, test } from 'vitest'
import { chosenSeeds, pinTheMachine } from './seeds.js'
import { simulate } from './simulate.js'

pinTheMachine()

const seeds = chosenSeeds(30)
const reached = new Set()

test.each(seeds)('seed %i keeps every rule, and every job settles', async (seed) => {
  for (const what in (await simulate(seed)).tally) reached.add(what)
})

test.runIf(seeds.length >= 30)('those runs reach every fault and every kind of record', () => {
  const faults = `lost answer, refusal, late append, repeated append, empty read, crash, restart, stall, outage,
    suspension, lost tail of jobs, lost tail of snapshots, lost tail of limits, foreign message, trim, reload,
    lost lease, comparison`
  const records = `enqueue reserve ack nack extend release abandon progress tick configure pause cancel discard
    replay schedule unschedule fire mark checkpoint move`
  const expected = [...faults.split(/,\s+/), ...records.split(/\s+/).map((op) => `${op} record`)]
  expect(expected.filter((what) => !reached.has(what))).toEqual([])
})

test('one seed gives the same run twice, and another seed another', async () => {
  const first = await simulate(seeds[0])
  expect(await simulate(seeds[0])).toEqual(first)
  expect((await simulate(seeds[0] + 1)).trace).not.toBe(first.trace)
})
