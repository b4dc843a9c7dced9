import { expect, test } from 'vitest'
import { startIggyCluster } from '../support/iggy/server.js'
import { startLoad } from './load.js'
import { describeWithServer, freshStream, openIggy } from './set-up.js'

describeWithServer(
  'three nodes',
  (cluster) => {
    test('lose no confirmed message with their leader, and clients that knew only the leader carry on', async () => {
      const leader = await cluster.leader()
      const load = await startLoad(freshStream(leader).url)
      await load.flows()
      await leader.kill()
      await load.flows()
      await load.finish()
      expect(await cluster.leader()).not.toBe(leader)
    }, 120_000)

    test('without a quorum confirm no write', async () => {
      const leader = await cluster.leader()
      const { url } = freshStream(leader)
      // With a node down, a new partition first has to elect its primary.
      const patient = await openIggy(url)
      await patient.broker.ensureTopic('t', { partitions: 1 })
      expect(await patient.append(['stored'])).toBe(0)
      const { append } = await openIggy(url, { requestTimeoutMs: 2000 })
      await append(['stored'])
      await Promise.all(cluster.nodes.filter((node) => node !== leader).map((node) => node.kill()))
      await expect(append(['in doubt'])).rejects.toMatchObject({ unconfirmed: true })
    })
  },
  { start: startIggyCluster },
)
