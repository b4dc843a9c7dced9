import { afterAll, beforeAll, describe, test } from 'vitest'
import { type Target, targets } from './targets.js'

/** Runs a suite on one broker, or says loudly why not. REQUIRE_<NAME>=1 makes its absence a failure. */
export function describeOn(target: Target, title: string, suite: (target: Target) => void) {
  const name = `${title} on ${target.name}`
  if (target.missing) {
    if (process.env[`REQUIRE_${target.name.toUpperCase()}`] === '1') {
      test(name, () => {
        throw new Error(`${target.name} is required: ${target.missing}`)
      })
    } else {
      process.stderr.write(`\nSKIPPED: ${name}: ${target.missing}\n`)
      test.skip(`${name}: ${target.missing}`)
    }
    return
  }
  describe(name, () => {
    beforeAll(() => target.start?.(), 180_000)
    afterAll(() => target.stop?.())
    suite(target)
  })
}

/** Runs a suite on every broker. BROKERS=file,iggy narrows the list. */
export function describeOnEachBroker(title: string, suite: (target: Target) => void) {
  const wanted = process.env.BROKERS?.split(',')
  for (const target of targets) if (!wanted || wanted.includes(target.name)) describeOn(target, title, suite)
}
