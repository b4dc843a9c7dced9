import { expect, test } from 'vitest'
import { openFaultyClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'

describeOnEachBroker('health', (target) => {
  test('follows the broker, in one try and within its timeout', async () => {
    const url = await target.freshUrl()
    const { client, faults } = await openFaultyClient(url, { retry: { maxAttempts: 5 } })
    const healthy = await client.health()
    expect(healthy).toEqual({ ok: true, broker: expect.any(Object), latencyMs: expect.any(Number) })
    expect(healthy.broker.address).not.toContain('@')

    faults.fail('ping')
    expect(await client.health()).toMatchObject({ ok: false, error: 'injected unavailable' })
    faults.hold('ping')
    expect(await client.health({ timeoutMs: 20 })).toMatchObject({
      ok: false,
      error: expect.stringContaining('within 20 ms'),
    })
    expect((await client.health()).ok).toBe(true)

    await expect(client.health({ signal: AbortSignal.abort() })).rejects.toMatchObject({ code: 'CANCELLED' })
    await client.close()
    expect(await client.health()).toMatchObject({ ok: false, error: 'The client is closed' })
  })
})
