import { expect, test } from 'vitest'
import { startIggyCluster } from '../support/iggy/server.js'
import { startSource } from '../support/processes.js'
import { startLoad } from './load.js'
import { describeWithServer, freshStream } from './set-up.js'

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

    test('without a quorum refuse a login, and the SDK that was repeating it holds the process no longer', async () => {
      const leader = await cluster.leader()
      const [last, ...others] = cluster.nodes.filter((node) => node.isRunning && node !== leader)
      await Promise.all([leader, ...others].map((node) => node.kill()))
      const child = startSource(
        `import { connect } from 'millrace'
        import { setTimeout as sleep } from 'node:timers/promises'
        console.log(await connect(process.argv[2], { connectTimeoutMs: 6000 }).catch((error) => error.failure))
        await sleep(500)
        console.log(process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length)`,
        { args: [last.url] },
      )
      expect(await child.succeeded()).toEqual(['unavailable', '0'])
    })
  },
  { start: startIggyCluster },
)
