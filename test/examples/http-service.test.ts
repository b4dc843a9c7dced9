import { expect, test } from 'vitest'
import { range, stored } from '../consumer/set-up.js'
import { openClient } from '../support/clients.js'
import { startScript } from '../support/processes.js'
import { fileTarget } from '../support/targets.js'

async function startService() {
  const url = await fileTarget.freshUrl()
  const service = startScript('examples/http-service.js', { args: [url], env: { PORT: '0' } })
  const address = (await service.waitForLine('Listening')).split(' ').at(-1)
  const post = async (body, key = 'k') =>
    (await fetch(`${address}/?key=${key}`, { method: 'POST', body })).status
  return {
    service,
    post,
    published: async () => stored(await (await openClient(url)).client.topic('events')),
  }
}

test('the HTTP service stores every event that it accepted, through a SIGTERM under load', async () => {
  const { service, post, published } = await startService()
  const accepted = []
  const keepPosting = async (user) => {
    for (let id = user; (await post(String(id), `user-${user}`).catch(() => 0)) === 202; id += 8) {
      if (accepted.push(id) === 300) service.signal('SIGTERM')
    }
  }
  await Promise.all(range(8).map(keepPosting))
  expect(await service.succeeded()).toContain('Stopped with every event delivered')
  const byUser = (ids) => ids.toSorted((a, b) => (a % 8) - (b % 8))
  expect(accepted.length).toBeGreaterThanOrEqual(300)
  expect(byUser(await published())).toEqual(byUser(accepted))
})

test('the HTTP service refuses what it cannot store', async () => {
  const { post } = await startService()
  expect(await post('{oops')).toBe(400)
  expect(await post('1', 'k'.repeat(256))).toBe(400)
  expect(await post('1'.repeat(2 ** 20 + 1))).toBe(413)
})
