import { onTestFinished } from 'vitest'
import { openClient } from '../support/clients.js'
import { describeOn } from '../support/each-broker.js'
import { startProxy } from '../support/network.js'
import { DURABLE, redisProcessMissing, startRedis } from '../support/redis/server.js'

/** A suite whose tests start their own servers. */
export function describeWithRedis(title, suite) {
  describeOn({ name: 'redis', missing: redisProcessMissing, freshUrl: undefined }, title, suite)
}

export async function stoppedAfterTest(starting) {
  const started = await starting
  onTestFinished(() => started.stop())
  return started
}

export function serverFor(settings = {}) {
  return stoppedAfterTest(startRedis({ ...DURABLE, ...settings }))
}

export async function proxyTo(server) {
  const proxy = await startProxy(server.port)
  onTestFinished(() => proxy.close())
  return Object.assign(proxy, { url: `redis://127.0.0.1:${proxy.port}` })
}

export async function clientOf(url, options = {}) {
  return (await openClient(url, options)).client
}

export const PATIENT = { maxAttempts: 400, initialBackoffMs: 10, maxBackoffMs: 100 }

export const messagesOf = (...values) => values.map((value) => ({ value }))

export async function valuesIn(topic) {
  const values = []
  for await (const { value } of topic.read({ from: 'earliest', follow: false })) values.push(value)
  return values
}

/** The values that a group's member has been given so far. It runs until its client closes. */
export function consumedFrom(topic) {
  const values = []
  topic.consumer({ group: 'g', from: 'earliest' }).run(({ value }) => void values.push(value))
  return values
}
