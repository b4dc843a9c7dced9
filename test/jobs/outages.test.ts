import { expect, test } from 'vitest'
import { breakable } from '../support/breakable.js'
import { openClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { startSource } from '../support/processes.js'
import { job, realJobs } from './set-up.js'

// It listens for no errors, so one that escaped would end it.
const SERVICE = `
  import { once } from 'node:events'
  import { createInterface } from 'node:readline'
  import { connect } from 'millrace'
  const client = await connect(process.argv[2], { requestTimeoutMs: 1000, logger: console })
  const jobs = await client.jobs()
  const report = (what) => [(value) => console.log(what, value), ({ code }) => console.log(what, code)]
  const input = createInterface({ input: process.stdin })[Symbol.asyncIterator]()
  const ended = once(process.stdin, 'end')
  const t = async ({ payload }) => {
    console.log('started', payload)
    if (payload === 'held') await input.next()
    return 'done'
  }
  jobs.worker({ queues: ['q'], handlers: { t }, concurrency: 2 }).on('completed', () => {
    throw new Error('from a listener')
  })
  const topic = await client.topic('orders')
  jobs.bridge(topic, { group: 'g', map: ({ value }) => ({ queue: 'q', type: 't', payload: value }) })
  jobs.reserve({ queues: ['manual'], waitMs: Infinity }).then(([{ payload }]) => payload).then(...report('reserve'))
  const { id } = await jobs.enqueue({ queue: 'q', type: 't', payload: 'held' })
  jobs.result(id).then(...report('result'))
  await topic.producer().send([{ value: 'before' }])
  await ended
  await Promise.all([client.close({ timeoutMs: 300 }), jobs.close({ timeoutMs: 300 }), client.close()])
  console.log('closed')`

describeOnEachBroker('a job service whose broker really goes away', (target) => {
  async function start(skip) {
    const broker = await breakable(target, skip)
    const service = startSource(SERVICE, { args: [broker.url] })
    await service.waitForLine('started held')
    await service.waitForLine('started before')
    return { broker, service }
  }

  test('survives, reports the fault and goes on', async ({ skip }) => {
    const { broker, service } = await start(skip)
    broker.refuse()
    service.tell('finish the held job')
    await expect.poll(() => service.stderr).toContain('is failing')
    broker.resume()
    const { client } = await openClient(broker.url)
    await (await client.topic('orders')).producer().send([{ value: 'after' }])
    await (await client.jobs()).enqueue(job('by hand', { queue: 'manual' }))
    for (const line of ['result done', 'started after', 'reserve by hand']) await service.waitForLine(line)
    service.process.stdin.end()
    expect((await service.succeeded()).filter((line) => line.startsWith('started'))).toHaveLength(3)
    expect(service.stderr).toContain('A listener threw: from a listener')
  })

  test.for(['refuse', 'stall'])(
    'closes twice and exits by itself while it is made to %s',
    async (how, { skip }) => {
      const { broker, service } = await start(skip)
      broker[how]()
      service.process.stdin.end()
      expect(await service.succeeded()).toEqual(
        expect.arrayContaining(['reserve CLOSED', 'result CLOSED', 'closed']),
      )
    },
  )
})

describeOnEachBroker('a close from inside a handler', (target) => {
  // The deadline is far beyond the test's, so waiting it out fails.
  test.for([
    ['await worker.close(patiently)', { state: 'completed', attempt: 1 }],
    ['await jobs.close(patiently)', { state: 'completed', attempt: 1 }],
    ['void client.close(patiently)', { state: 'completed', attempt: 1 }],
    ['await client.close(patiently)', { state: 'ready', attempt: 0 }],
  ])('%s ends, and the process exits by itself', async ([closing, expected]) => {
    const { url, jobs, add } = await realJobs(target)
    const id = await add()
    const source = `
      import { connect } from 'millrace'
      const client = await connect(process.argv[2])
      const jobs = await client.jobs()
      const patiently = { timeoutMs: 600_000 }
      const t = async () => {
        ${closing}
        console.log('handled')
      }
      const worker = jobs.worker({ queues: ['q'], handlers: { t } })
      worker.on('completed', () => client.close(patiently))`
    expect(await startSource(source, { args: [url] }).succeeded()).toEqual(['handled'])
    expect(await jobs.get(id)).toMatchObject(expected)
  })
})
