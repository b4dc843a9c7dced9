import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { eventually } from '../support/eventually.js'
import { iggyProcessMissing, startIggy, startIggyCluster } from '../support/iggy/server.js'
import { startProxy } from '../support/network.js'
import { startCluster, startSentinel } from '../support/redis/deployments.js'
import { DURABLE, redisProcessMissing, startRedis } from '../support/redis/server.js'
import { TOPIC } from './cast.js'
import { fillableDisk } from './disk.js'

/** A fault that lasts for the `durationMs` that it is given. */
export function lasting(begin, end) {
  return async ({ durationMs, actors }) => {
    await begin(actors)
    await sleep(durationMs)
    await end(actors)
  }
}

/** One server behind a proxy. */
async function single(server) {
  const proxy = await startProxy(server.port)
  return {
    url: server.url.replace(`:${server.port}`, `:${proxy.port}`),
    faults: {
      'crash the broker': lasting(
        () => server.kill(),
        () => server.restart(),
      ),
      'freeze the broker': lasting(
        () => server.signal('SIGSTOP'),
        () => server.signal('SIGCONT'),
      ),
      'cut connections': proxy.cut,
      'refuse connections': lasting(proxy.refuse, proxy.resume),
      'stall connections': lasting(proxy.stall, proxy.resume),
      async 'lose answers'({ durationMs }) {
        // Only a write names an actor.
        const isWrite = (bytes) => bytes.includes('producer-') || bytes.includes('enqueuer-')
        for (const end = Date.now() + durationMs; Date.now() < end; ) {
          await Promise.race([proxy.cutAfterRequest(isWrite), sleep(end - Date.now())])
          await sleep(50)
        }
        proxy.cutAfterRequest(() => false)
      },
    },
    stop: () => Promise.all([proxy.close(), server.stop()]),
  }
}

const replicated = (deployment, failOver) => ({
  url: `${deployment.url}?replicas=1`,
  faults: { 'fail over': failOver },
  stop: deployment.stop,
})

/** Each broker with what docs/faults.md promises for it. `start` gives `{ url, faults, stop }` and perhaps a `note`. */
export const STAGES = {
  file: {
    promises: { deduplicates: false, finalReads: true },
    start(options) {
      const { folder, note, fill, free, remove } = fillableDisk(options)
      const faults = fill ? { 'fill the disk': lasting(fill, free) } : {}
      return { url: `file:${join(folder, 'log.db')}`, note, faults, stop: remove }
    },
  },
  redis: {
    missing: redisProcessMissing,
    promises: { deduplicates: true, finalReads: true },
    start: async () => single(await startRedis(DURABLE)),
  },
  'redis-sentinel': {
    missing: redisProcessMissing,
    promises: { deduplicates: true, finalReads: false },
    async start() {
      const deployment = await startSentinel()
      return replicated(deployment, deployment.failOver)
    },
  },
  'redis-cluster': {
    missing: redisProcessMissing,
    promises: { deduplicates: true, finalReads: false },
    async start() {
      const cluster = await startCluster({ replicated: true })
      return replicated(cluster, async () => cluster.failOver((await cluster.holderOf(TOPIC)).node))
    },
  },
  iggy: {
    missing: iggyProcessMissing,
    promises: { deduplicates: false, finalReads: true },
    start: async () => single(await startIggy()),
  },
  'iggy-cluster': {
    missing: iggyProcessMissing,
    promises: { deduplicates: false, finalReads: true },
    async start() {
      const { url, nodes, leader, stop } = await startIggyCluster()
      async function failOver() {
        const old = await leader()
        await old.kill()
        const hasNewLeader = async () => (await leader().catch(() => old)) !== old
        if (!(await eventually(hasNewLeader, 60_000, 200))) {
          const logs = nodes.map(
            (node) => `${node.isRunning ? 'running' : 'ended'}: ${node.log().slice(-600)}`,
          )
          throw new Error(`Iggy elected no new leader. Its nodes last said:\n${logs.join('\n')}`)
        }
        await old.restart()
        // Iggy does not say when a node has caught up. Losing the next leader before then can wreck its metadata.
        await sleep(15_000)
      }
      return { url, faults: { 'fail over': failOver }, stop }
    },
  },
}
