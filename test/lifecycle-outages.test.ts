import { expect, test } from 'vitest'
import { range } from './consumer/set-up.js'
import { breakable } from './support/breakable.js'
import { describeOnEachBroker } from './support/each-broker.js'
import { startSource } from './support/processes.js'

// It listens for no errors, so one that escaped would end it.
const SERVICE = `
  import { createInterface } from 'node:readline'
  import { connect } from 'millrace'
  const client = await connect(process.argv[2], { requestTimeoutMs: 1000, logger: console })
  const topic = await client.topic('t')
  const producer = topic.backgroundProducer()
  const run = topic.consumer({ group: 'g' }).run(({ value }) => console.log('handled', value))
  for await (const line of createInterface({ input: process.stdin })) await producer.send({ value: Number(line) })
  await client.close({ timeoutMs: 300 }).catch(({ failed }) => console.log('undelivered', failed[0].value))
  await run`

describeOnEachBroker('a service whose broker really goes away', (target) => {
  async function start(skip) {
    const broker = await breakable(target, skip)
    const service = startSource(SERVICE, { args: [broker.url] })
    service.tell('0')
    await service.waitForLine('handled 0')
    return { broker, service }
  }

  test('survives, reports the fault and reconnects', async ({ skip }) => {
    const { broker, service } = await start(skip)
    broker.refuse()
    for (const value of range(3, 1)) service.tell(String(value))
    await expect.poll(() => service.stderr).toContain('is failing')
    broker.resume()
    await service.waitForLine('answering again')
    await service.waitForLine('handled 3')
    service.process.stdin.end()
    const handled = (await service.succeeded()).filter((line) => line.startsWith('handled'))
    expect([...new Set(handled)]).toEqual(range(4).map((value) => `handled ${value}`))
  })

  test.for(['refuse', 'stall'])(
    'closes and exits by itself while the broker is made to %s',
    async (how, { skip }) => {
      const { broker, service } = await start(skip)
      broker[how]()
      service.process.stdin.end('1\n')
      expect(await service.succeeded()).toContain('undelivered 1')
    },
  )
})
