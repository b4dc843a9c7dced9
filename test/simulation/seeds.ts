import { beforeAll, vi } from 'vitest'
import { createTestClient } from '../../src/testing/index.js'

vi.mock('node:os', async (original) => ({ ...(await original()), hostname: () => 'simulated' }))

// A stored stack would hold the path of the checkout and the line of the test.
vi.mock('../../src/jobs/outcomes.js', async (original) => {
  const real = await original()
  return { ...real, toStoredError: (error) => ({ ...real.toStoredError(error), stack: undefined }) }
})

/** Takes out of a run the little that does not come from its seed. */
export function pinTheMachine() {
  beforeAll(async () => {
    // The first topic of a process compiles WebAssembly, which takes real time.
    const { client } = await createTestClient()
    await client.topic('warm-up').finally(() => client.close())
    // A record names its worker by host and process.
    const real = Object.getOwnPropertyDescriptor(process, 'pid')
    Object.defineProperty(process, 'pid', { value: 1 })
    return () => Object.defineProperty(process, 'pid', real)
  })
}

/** SEED is the first, and SEEDS how many. SEED alone runs that one. */
export function chosenSeeds(byDefault: number) {
  const { SEED, SEEDS = SEED ? 1 : byDefault } = process.env
  return Array.from({ length: Number(SEEDS) }, (_, nth) => Number(SEED ?? 1) + nth)
}
