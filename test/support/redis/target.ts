import { randomUUID } from 'node:crypto'
import type { Target } from '../targets.js'
import { DURABLE, redisMissing, startRedis } from './server.js'

const deployments = () => import('./deployments.js')

// REDIS_DEPLOYMENT=sentinel or cluster runs the shared suites on one of those.
const START = {
  single: () => startRedis({ ...DURABLE, 'auto-aof-rewrite-percentage': 0 }),
  sentinel: async () => (await deployments()).startSentinel(),
  cluster: async () => (await deployments()).startCluster(),
}

let deployment: { url: string; stop(): Promise<void> }

export const target: Target = {
  name: 'redis',
  missing: redisMissing,
  async start() {
    deployment = await START[process.env.REDIS_DEPLOYMENT ?? 'single']()
  },
  stop: () => deployment.stop(),
  freshUrl: async () => `${deployment.url}?prefix=${randomUUID()}`,
}
