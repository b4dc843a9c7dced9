import { createHmac } from 'node:crypto'
import { expect, onTestFinished, test } from 'vitest'
import { startReceiver } from '../../examples/webhooks/receiver.js'
import { publish, startSender } from '../../examples/webhooks/sender.js'
import { startScript } from '../support/processes.js'
import { all, DAY, HOUR, range, virtualJobs } from './set-up.js'

/** Real requests to a local receiver, in virtual time. */
async function sending(answer) {
  const kit = await virtualJobs(undefined, { handlerWaitMs: 30_000 })
  const requests = []
  const receiver = await startReceiver((customer, { id }, headers) => {
    requests.push({ customer, id, at: kit.elapsed(), headers })
    return answer({ customer, id, at: kit.elapsed() })
  })
  onTestFinished(receiver.close)
  await startSender(kit.jobs, receiver.endpointOf)
  return {
    ...kit,
    requests,
    send: (customer, ids) => Promise.all(ids.map((id) => publish(kit.jobs, customer, { id }))),
    seenBy: (name) => requests.filter(({ customer }) => customer === name).map(({ id, at }) => [id, at]),
  }
}

test('each customer gets its events once, in order and five a second, whatever the others have waiting', async () => {
  const { send, seenBy, advance } = await sending(() => [200])
  await send('busy', [...range(12), 0])
  await send('quiet', [0])
  await advance(HOUR)
  expect(seenBy('busy')).toEqual(range(12).map((id) => [id, 1000 * Math.floor(id / 5)]))
  expect(seenBy('quiet')).toEqual([[0, 0]])
})

test('an endpoint that is down for two days loses nothing and keeps its order', async () => {
  const { jobs, send, requests, advance } = await sending(({ at }) => [at < 2 * DAY ? 503 : 200])
  await send('down', range(3))
  await advance(3 * DAY)
  expect(requests.map(({ id }) => id)).toEqual([...range(9).map(() => 0), 1, 2])
  expect((await jobs.queues())[0].totals).toMatchObject({ completed: 3, dead: 0 })
})

test('an event is given up after three days, and the next one goes', async () => {
  const { jobs, send, seenBy, advance } = await sending(({ id }) => [id === 0 ? 500 : 200])
  await send('picky', [0, 1])
  await advance(3 * DAY)
  expect(await jobs.counts()).toMatchObject({ scheduled: 1, blocked: 1 })
  await advance(HOUR)
  expect(await all(jobs.deadLetters())).toMatchObject([
    { attempt: 10, lastError: { message: 'The endpoint answered 500' } },
  ])
  expect(seenBy('picky').at(-1)[0]).toBe(1)
})

test('Retry-After is honoured, and 410 is final', async () => {
  const slow = (at) => (at === 0 ? [429, { 'retry-after': '90' }] : [200])
  const { send, seenBy, advance } = await sending(({ customer, at }) =>
    customer === 'gone' ? [410] : slow(at),
  )
  await Promise.all([send('gone', [0]), send('slow', [0])])
  await advance(DAY)
  expect([seenBy('gone').length, seenBy('slow').map(([, at]) => at)]).toEqual([1, [0, 90_000]])
})

test('a request is signed', async () => {
  const { send, requests, settle } = await sending(() => [200])
  const [{ id }] = await send('acme', [7])
  await settle()
  const signature = createHmac('sha256', 'secret of acme').update(`${id}.{"id":7}`).digest('hex')
  expect(requests).toMatchObject([{ headers: { 'webhook-id': id, 'webhook-signature': signature } }])
})

test('the example runs by itself', async () => {
  expect((await startScript('examples/webhooks.js').succeeded()).at(-1)).toBe('11 of 12 delivered')
})
