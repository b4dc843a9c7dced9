import { expect, test } from 'vitest'
import { LOOPBACK } from '../support/network.js'
import { ask, startCluster, startSentinel } from '../support/redis/deployments.js'
import { startRedis } from '../support/redis/server.js'
import {
  clientOf,
  consumedFrom,
  describeWithRedis,
  messagesOf,
  PATIENT,
  serverFor,
  stoppedAfterTest,
  valuesIn,
} from './setup.js'

const distinct = (values) => [...new Set(values)]

/** A topic with a consumer on another client, which has had a first message. */
async function flowing(url) {
  const topic = await (await clientOf(url, { retry: PATIENT })).topic('t')
  const consumed = consumedFrom(await (await clientOf(url)).topic('t'))
  const sent = []
  async function expectToFlow(value) {
    await topic.producer().send(messagesOf(value))
    sent.push(value)
    await expect.poll(() => distinct(consumed)).toEqual(sent)
    expect(await valuesIn(topic)).toEqual(sent)
  }
  await expectToFlow('first')
  return expectToFlow
}

describeWithRedis('Sentinel', () => {
  test('follows one failover after another, and outlives Sentinel itself', async () => {
    const deployment = await stoppedAfterTest(startSentinel())
    const expectToFlow = await flowing(`${deployment.url}?replicas=1`)
    for (const value of ['second', 'third']) {
      await deployment.failOver()
      await expectToFlow(value)
    }
    await deployment.sentinel.kill()
    await expectToFlow('fourth')
  })

  test('leaves a primary that was deposed while it still answers', async () => {
    const { url, sentinel, nodes } = await stoppedAfterTest(startSentinel())
    const producer = (await (await clientOf(url, { retry: PATIENT })).topic('t')).producer()
    await expect.poll(() => ask(sentinel, 'sentinel', 'failover', 'main')).toBe('OK')
    await expect.poll(() => ask(nodes[0], 'client', 'list')).not.toContain('cmd=hgetall')
    await producer.send(messagesOf('a'))
    expect(await valuesIn(await (await clientOf(nodes[1].url)).topic('t'))).toEqual(['a'])
  })

  test('asks which master is meant, and dials no other host unless it is allowed', async () => {
    const primary = await serverFor({ requirepass: 'secret' })
    const watch = [`monitor near ${LOOPBACK} ${primary.port} 1`, `monitor named localhost ${primary.port} 1`]
    const settings = {
      sentinel: ['resolve-hostnames yes', 'announce-hostnames yes', ...watch],
      requirepass: 'other',
    }
    const { port } = await stoppedAfterTest(startRedis(settings, { sentinel: true }))
    const url = `redis://:secret@${LOOPBACK}:${port}?sentinelPassword=other`
    await expect(clientOf(url)).rejects.toThrow(/master=.*near/s)
    await expect(clientOf(`${url}&master=named`)).rejects.toThrow(/localhost.*allowedHosts/)
    await (await clientOf(`${url}&master=near`)).topic('t')
    expect(await (await clientOf(`${url}&master=named`, { allowedHosts: ['localhost'] })).topics()).toEqual([
      't',
    ])
  })
})

describeWithRedis('Cluster', () => {
  test('spreads topics over the nodes, and follows a slot as it moves', async () => {
    const cluster = await stoppedAfterTest(startCluster())
    const client = await clientOf(cluster.url)
    const names = Array.from({ length: 20 }, (_, index) => `{topic}-${index}`).sort()
    for (const name of names) await client.topic(name, { partitions: 3 })
    expect(await client.topics()).toEqual(names)
    for (const node of cluster.nodes) expect(await ask(node, 'keys', '*:topic:*')).not.toEqual([])

    const expectToFlow = await flowing(cluster.url)
    const { node: holder, slot } = await cluster.holderOf('t')
    const next = cluster.nodes.find((node) => node !== holder)
    await ask(next, 'cluster', 'setslot', slot, 'importing', holder.id)
    await ask(holder, 'cluster', 'setslot', slot, 'migrating', next.id)
    const keys = await ask(holder, 'cluster', 'getkeysinslot', slot, 100)
    await ask(holder, 'migrate', LOOPBACK, next.port, '', 0, 5000, 'keys', ...keys)
    expect((await client.topic('t', { create: false })).name).toBe('t')
    const during = expectToFlow('during')
    for (const node of [next, holder]) await ask(node, 'cluster', 'setslot', slot, 'node', next.id)
    await during
    await expectToFlow('after')
  })

  test('follows a failover of the node in its URL', async () => {
    const cluster = await stoppedAfterTest(startCluster({ replicated: true }))
    await (await clientOf(cluster.url)).topic('t')
    const { node } = await cluster.holderOf('t')
    const expectToFlow = await flowing(`${node.url}?replicas=1`)
    await cluster.failOver(node)
    await expectToFlow('second')
  })
})
