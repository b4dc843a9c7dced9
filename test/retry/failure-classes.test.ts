import { BrokerError } from 'millrace'
import { describe, expect, test, vi } from 'vitest'
import { openFaultyClient } from '../support/clients.js'
import { failureOf, skippingClock } from '../topic/helpers.js'

async function open(retry = { maxAttempts: 3, jitter: false }) {
  const clock = skippingClock()
  return { clock, ...(await openFaultyClient('memory:', { retry, runtime: { clock } })) }
}

/** Fails with each class in turn, and then always with the last. */
function failing(...classes) {
  return vi.fn(async () => {
    throw new BrokerError(classes.length > 1 ? classes.shift() : classes[0], 'injected')
  })
}

describe.each([
  // class, may it have applied, tries of: freely, with-mutation-id, never, heavy
  ['unavailable', false, [3, 3, 3, 3]],
  ['overloaded', false, [3, 3, 3, 3]],
  ['deadline-exceeded', true, [3, 3, 1, 1]],
  ['aborted', true, [3, 3, 1, 1]],
  ['cancelled', true, [1, 1, 1, 1]],
  ['not-found', false, [1, 1, 1, 1]],
  ['invalid', false, [1, 1, 1, 1]],
  ['unauthorized', false, [1, 1, 1, 1]],
  ['fenced', false, [1, 1, 1, 1]],
])('%s', (failure, unconfirmed, tries) => {
  const kinds = ['freely', 'with-mutation-id', 'never', 'heavy'].map((kind, index) => [kind, tries[index]])
  test.each(kinds)('a request of the kind %s is tried %d times', async (kind, expected) => {
    const { link } = await open()
    const run = failing(failure)
    expect(await failureOf(link.call(kind, run))).toMatchObject({ failure, unconfirmed })
    expect(run).toHaveBeenCalledTimes(expected)
  })
})

test.each(['unavailable', 'not-found'])('an ambiguous try stays so after a later %s', async (later) => {
  const { link } = await open()
  const error = await failureOf(link.call('with-mutation-id', failing('aborted', later)))
  expect(error).toMatchObject({ failure: later, unconfirmed: true })
})

test('a mutation id is not repeated after ten minutes', async () => {
  const { link } = await open({
    maxAttempts: 99,
    initialBackoffMs: 240_000,
    maxBackoffMs: 240_000,
    jitter: false,
  })
  const run = failing('aborted')
  await failureOf(link.call('with-mutation-id', run))
  expect(run).toHaveBeenCalledTimes(3)
})

test("the client's policy paces its requests, and an outage is reported once", async () => {
  const { client, faults, clock, logger } = await open({ maxAttempts: 4, jitter: false })
  const events = []
  client.on('disconnected', () => events.push('down')).on('reconnected', () => events.push('up'))
  client.on('disconnected', () => {
    throw new Error('a careless listener')
  })
  faults.fail('listTopics', { times: 3 })
  expect(await client.topics()).toEqual([])
  expect(clock.waits).toEqual([100, 200, 400])
  expect(events).toEqual(['down', 'up'])
  expect(logger.lines.error).toEqual([expect.stringContaining('a careless listener')])
})

test('closing the client ends a backoff', async () => {
  const { client, faults } = await openFaultyClient('memory:', {
    retry: { maxAttempts: 2, initialBackoffMs: 1e7, maxBackoffMs: 1e7 },
  })
  const outage = faults.outage()
  const failure = failureOf(client.topics())
  await outage.reached
  await client.close()
  expect(await failure).toMatchObject({ failure: 'cancelled', unconfirmed: false })
})
