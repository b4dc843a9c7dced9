import { randomUUID } from 'node:crypto'
import { onTestFinished } from 'vitest'
import { systemRuntime } from '../../src/base/runtime.js'
import { openBroker } from '../../src/client/connect.js'
import { toRecord } from '../../src/topic/records.js'
import { describeOn } from '../support/each-broker.js'
import { iggyProcessMissing, ROOT, sdkClient, startIggy, streamUrl } from '../support/iggy/server.js'
import { recordingLogger } from '../support/logger.js'
import { LOOPBACK, startProxy } from '../support/network.js'

export const MEMBER = { sessionTimeoutMs: 400, handoverTimeoutMs: 30_000 }

export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index)
export const textOf = (record) => Buffer.from(record.payload).toString()

/** A suite with a server process of its own, which is filled in before its first test. */
export function describeWithServer(title, suite, { start = startIggy, missing = iggyProcessMissing } = {}) {
  const server = {}
  const target = {
    name: 'iggy',
    missing,
    start: async () => void Object.defineProperties(server, Object.getOwnPropertyDescriptors(await start())),
    stop: () => server.stop?.(),
  }
  describeOn(target, title, () => suite(server))
}

/** A new stream's URL, and the address of its topic "t" as the SDK takes it. */
export function freshStream(server) {
  const streamId = randomUUID()
  return { url: streamUrl(server, streamId), at: { streamId, topicId: 't' } }
}

export function withLogin(url, login) {
  return url.replace(`${ROOT.username}:${ROOT.password}`, login)
}

/** The official SDK, with nothing of ours in between. */
export function openSdk(server) {
  const iggy = sdkClient(server)
  onTestFinished(() => iggy.destroy())
  return iggy
}

export async function behindProxy(server, url) {
  const proxy = await startProxy(server.port)
  onTestFinished(() => proxy.close())
  return { proxy, url: url.replace(`${LOOPBACK}:${server.port}`, `${LOOPBACK}:${proxy.port}`) }
}

/** The broker itself, with short ways to write to and read from topic "t". */
export async function openIggy(url, options = {}) {
  const logger = recordingLogger()
  const broker = await openBroker(url, { ...systemRuntime(logger), ...options.runtime }, options)
  onTestFinished(() => broker.close())
  const mutationId = { writer: '0123456789abcdef', sequence: 1 }
  const append = (payloads, request = {}, signal = undefined) => {
    const records = payloads.map((payload) => toRecord(payload))
    return broker.append({ topic: 't', partition: 0, records, mutationId, heavy: false, ...request }, signal)
  }
  const read = (offset, request = {}) =>
    broker.read({
      topic: 't',
      partition: 0,
      offset,
      maxCount: 1000,
      maxBytes: 2 ** 20,
      waitMs: 0,
      ...request,
    })
  return { broker, logger, append, read }
}

/** Makes a user with the given global permissions, and returns the login for a URL. */
export async function addUser(iggy, global) {
  const username = `user-${randomUUID()}`
  await iggy.user.create({ username, password: 'secret', status: 1, permissions: { global, streams: [] } })
  return `${username}:secret`
}

export const textHeader = (name, value) => ({ key: { kind: 2, value: name }, value: { kind: 2, value } })
