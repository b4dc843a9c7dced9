import { Cancelled, Closed, connect, InvalidOption } from 'millrace'
import { expect, test } from 'vitest'
import { openClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { startSource } from '../support/processes.js'
import { failureOf } from './helpers.js'

describeOnEachBroker('the client', (target) => {
  test('makes a topic once, and holds callers to its partitions', async () => {
    const { client } = await openClient(await target.freshUrl())
    await expect(client.topic('orders', { create: false })).rejects.toMatchObject({ code: 'NOT_FOUND' })
    await client.topic('orders', { partitions: 4 })
    expect((await client.topic('orders')).partitions).toBe(4)
    await expect(client.topic('orders', { partitions: 2 })).rejects.toThrow(
      /is 2, but topic 'orders' exists with 4/,
    )
    expect(await client.topics()).toEqual(['orders'])
    await client.deleteTopic('orders')
    expect(await client.topics()).toEqual([])
  })

  test('closes twice, from inside a loop, and the process then exits by itself', async () => {
    const program = `
      import { connect } from 'millrace'
      const client = await connect(process.argv[2])
      const topic = await client.topic('orders', { retentionMs: 3_600_000 })
      await topic.producer().send({ value: 1 })
      for await (const _ of topic.read({ follow: true })) await Promise.all([client.close(), client.close()])
      console.log('closed')`
    expect(await startSource(program, { args: [await target.freshUrl()] }).succeeded()).toEqual(['closed'])
  })
})

test('a closed client refuses work', async () => {
  const client = await connect('memory:')
  await client[Symbol.asyncDispose]()
  await expect(client.topic('orders')).rejects.toThrow(Closed)
})

test('connecting can be cancelled', async () => {
  const controller = new AbortController()
  const connecting = connect('memory:', { signal: controller.signal })
  controller.abort()
  await expect(connecting).rejects.toThrow(Cancelled)
})

test('a URL that names no broker is refused without being shown', async () => {
  for (const url of ['kafka://user:secret@localhost', 'secret.db', 'file:', undefined]) {
    const error = await failureOf(connect(url))
    expect(error).toBeInstanceOf(InvalidOption)
    expect(error.message).toContain('file:data/app.db')
    expect(error.message).not.toContain('secret')
  }
})

test.each([{ durability: 'fast' }, { retries: 3 }, { logger: {} }, { allowedHosts: 'a' }, { create: 'no' }])(
  'connect refuses %o',
  (options) => expect(connect('memory:', options)).rejects.toThrow(InvalidOption),
)

test.each([
  ['', {}],
  ['x'.repeat(256), {}],
  ['orders', { partitions: 0 }],
  ['orders', { partitions: 1001 }],
  ['orders', { retentionMs: -1 }],
  ['orders', { codec: () => {} }],
])('topic() refuses bad arguments (%#)', async (name, options) => {
  const { client } = await openClient('memory:')
  await expect(client.topic(name, options)).rejects.toThrow(InvalidOption)
  expect(await client.topics()).toEqual([])
})
