import { expect, test } from 'vitest'
import { openClient } from '../support/clients.js'

test('a caller that only looks does not spoil it for one that creates', async () => {
  const { client } = await openClient('memory:')
  const [looking, creating] = await Promise.allSettled([
    client.jobs('a', { create: false }),
    client.jobs('a'),
  ])
  expect(looking).toMatchObject({ status: 'rejected', reason: { code: 'NOT_FOUND' } })
  expect(creating.status).toBe('fulfilled')
  expect(await client.jobLogs()).toEqual(['a'])
})
