import { expect, test } from 'vitest'
import { describeOn } from '../support/each-broker.js'
import { runCampaign } from './run.js'
import { STAGES } from './stages.js'

// Failovers take too long for every run. The full campaign has them.
for (const name of process.env.BROKERS?.split(',') ?? ['file', 'redis', 'iggy']) {
  describeOn({ name, missing: STAGES[name].missing, freshUrl: undefined }, 'a short fault campaign', () => {
    test('breaks no promise under one round of every fault', { timeout: 300_000 }, async () => {
      const { findings, history, note } = await runCampaign(name, { seconds: 0, seed: 1, mount: true })
      if (note?.startsWith('SKIPPED')) process.stderr.write(`\n${note}\n`)
      expect(findings.slice(0, 10)).toEqual([])
      expect(history.filter(({ type }) => type === 'fault').length).toBeGreaterThanOrEqual(10)
    })
  })
}
