import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { text } from '../../src/index.js'
import { openClient } from '../support/clients.js'
import { iggyProcessMissing, ROOT, sdk } from '../support/iggy/server.js'
import { LOOPBACK } from '../support/network.js'
import { Child } from '../support/processes.js'
import { describeWithServer, freshStream, openSdk, range, textHeader } from './set-up.js'

const PYTHON = process.env.IGGY_PYTHON ?? 'python3'
const pythonMissing =
  spawnSync(PYTHON, ['-c', 'from apache_iggy import Partitioning']).status === 0
    ? undefined
    : `${PYTHON} has no apache-iggy 0.9.0 or later. Install it with pip, and name that Python in IGGY_PYTHON`

const PARTITIONS = 7
const KEYS = range(100).map((index) => `ключ-${index}`)

/** `peer` writes each key, routed its own way, and answers with all that it then finds in the topic. */
async function exchange(server, peer) {
  const { url, at } = freshStream(server)
  const topic = await (await openClient(url)).client.topic('t', { partitions: PARTITIONS, codec: text() })
  await topic.producer().send(KEYS.map((key) => ({ key, value: `ours ${key}`, headers: { n: '7' } })))
  const theyRead = await peer(at)
  const weRead = []
  for await (const message of topic.read()) weRead.push(message)
  const expected = KEYS.flatMap((key) =>
    ['ours', 'theirs'].map((by) => `${topic.partitionFor(key)} ${by} ${key} ${key} 7`),
  )
  const line = ({ partition, value, headers, key = headers['millrace-key'] }) =>
    `${partition} ${value} ${key} ${headers.n}`
  for (const found of [theyRead, weRead]) expect(found.map(line).sort()).toEqual(expected.sort())
}

describeWithServer('sharing a topic', (server) => {
  test("with the Node SDK's typed calls: each reads the other, and keys land alike", () =>
    exchange(server, async (at) => {
      const iggy = openSdk(server)
      for (const key of KEYS) {
        const headers = [textHeader('millrace-key', key), textHeader('n', '7')]
        const messages = [{ payload: `theirs ${key}`, headers }]
        await iggy.message.send({ ...at, partition: sdk.Partitioning.MessageKey(key), messages })
      }
      const first = sdk.PollingStrategy.Offset(0n)
      const everything = sdk.CommitPolicy
        ? { strategy: first }
        : { pollingStrategy: first, count: 1000, autocommit: false }
      const poll = async (partition) => {
        const { messages } = await iggy.message.poll({
          ...at,
          ...everything,
          consumer: sdk.Consumer.Single,
          partitionId: partition,
        })
        return messages.map(({ payload, userHeaders }) => {
          const headers = Object.fromEntries(userHeaders.map(({ key, value }) => [key.value, value.value]))
          return { partition, value: payload.toString(), headers }
        })
      }
      return (await Promise.all(range(PARTITIONS).map(poll))).flat()
    }))
})

describeWithServer(
  'sharing a topic with Python',
  (server) => {
    test('each reads the other, and keys land alike', () =>
      exchange(server, async ({ streamId: stream, topicId: topic }) => {
        const job = {
          address: `${LOOPBACK}:${server.port}`,
          ...ROOT,
          stream,
          topic,
          partitions: PARTITIONS,
          keys: KEYS,
        }
        const script = join(import.meta.dirname, 'python-peer.py')
        return JSON.parse((await new Child(PYTHON, [script, JSON.stringify(job)]).succeeded()).at(-1))
      }))
  },
  { missing: iggyProcessMissing ?? pythonMissing },
)
