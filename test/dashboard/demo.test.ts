import { expect, test } from 'vitest'
import { startScript } from '../support/processes.js'
import { ask } from './set-up.js'

test('the demo serves its page over live traffic, and stops at Ctrl+C', async () => {
  const demo = startScript('examples/dashboard.js', { args: ['0'] })
  const [url] = /http:\S+/.exec(await demo.waitForLine('The dashboard is at'))
  expect((await ask(url, '')).text).toContain('<title>Millrace</title>')
  expect((await ask(url, 'main.js')).text).toMatch(/^\/\*! Includes Preact\.\s+The MIT License/)
  const busyQueues = async () =>
    (await ask(url, 'api/overview')).json.queues
      .filter(({ totals }) => totals.completed > 0)
      .map(({ name }) => name)
  await expect.poll(busyQueues).toEqual(['emails', 'images', 'webhooks'])
  demo.signal('SIGINT')
  await demo.succeeded()
  expect(demo.stderr).toBe('')
})
