import { Redis } from 'ioredis'
import { eventually } from '../eventually.js'
import { freePort, LOOPBACK } from '../network.js'
import { DURABLE, startRedis } from './server.js'

const SETTLE_TIMEOUT_MS = 40_000
const SLOTS = 16_384
const REPLICATED = { ...DURABLE, 'repl-diskless-sync-delay': 0 }

/** Sends one command on a connection of its own. */
export async function ask(server, command, ...args) {
  const options = { protocol: 2, lazyConnect: true, retryStrategy: null, enableReadyCheck: false }
  const redis = new Redis(server.url, { ...options, disconnectTimeout: 0 }).on('error', () => {})
  try {
    await redis.connect()
    return await redis.call(command, ...args)
  } finally {
    redis.disconnect()
  }
}

async function until(what, holds) {
  const held = await eventually(() => holds().catch(() => false), SETTLE_TIMEOUT_MS)
  if (!held) throw new Error(`Gave up waiting until ${what}`)
}

const isInStep = async (replica) =>
  (await ask(replica, 'info', 'replication')).includes('master_link_status:up')
const stopAll = (servers) => async () => void (await Promise.all(servers.map((server) => server.stop())))

/** A primary, a replica and one Sentinel, which knows the primary as `main`. */
export async function startSentinel() {
  const first = await startRedis(REPLICATED)
  const nodes = [first, await startRedis({ ...REPLICATED, replicaof: `${LOOPBACK} ${first.port}` })]
  await until('the replica is in step', () => isInStep(nodes[1]))
  const watch = [`monitor main ${LOOPBACK} ${first.port} 1`, 'down-after-milliseconds main 1000']
  const sentinel = await startRedis(
    { sentinel: [...watch, 'failover-timeout main 3000'] },
    { sentinel: true },
  )

  async function primary() {
    const [, port] = await ask(sentinel, 'sentinel', 'get-master-addr-by-name', 'main')
    return nodes.find((node) => node.port === Number(port))
  }
  async function settle(replica) {
    await until('Sentinel has a replica to promote', async () => {
      const known = await ask(sentinel, 'sentinel', 'replicas', 'main')
      return known.some((fields) => fields.includes('slave'))
    })
    // A link is up a second before writes flow over it.
    const turn = String(await ask(await primary(), 'incr', 'turn'))
    await until('writes reach the replica', async () => (await ask(replica, 'get', 'turn')) === turn)
  }
  await settle(nodes[1])
  return {
    url: sentinel.url,
    sentinel,
    nodes,
    primary,
    /** Kills the primary, waits for the replica to take over, and brings the old one back as its replica. */
    async failOver() {
      const old = await primary()
      await old.kill()
      await until('the replica has taken over', async () => (await primary()) !== old)
      // Left to Sentinel, the old primary would be told of its new role only some ten seconds later.
      await old.restart({ replicaof: `${LOOPBACK} ${(await primary()).port}` })
      await settle(old)
    },
    stop: stopAll([sentinel, ...nodes]),
  }
}

/** Three primaries that share the slots evenly, with a replica each if asked. */
export async function startCluster({ replicated = false } = {}) {
  const nodes = []
  for (let count = 0; count < (replicated ? 6 : 3); count++) {
    const busPort = await freePort()
    const cluster = { 'cluster-enabled': 'yes', 'cluster-port': busPort, 'cluster-node-timeout': 1500 }
    const node = await startRedis({ ...REPLICATED, ...cluster, 'repl-ping-replica-period': 1 })
    Object.assign(node, { id: await ask(node, 'cluster', 'myid') })
    await ask(node, 'cluster', 'set-config-epoch', count + 1)
    for (const other of nodes) await ask(other, 'cluster', 'meet', LOOPBACK, node.port, busPort)
    nodes.push(node)
  }
  const edge = (shard) => Math.floor((SLOTS * shard) / 3)
  for (const [shard, node] of nodes.slice(0, 3).entries()) {
    await ask(node, 'cluster', 'addslotsrange', edge(shard), edge(shard + 1) - 1)
  }
  for (const [shard, replica] of nodes.slice(3).entries()) {
    await until('a replica has met its primary', () => ask(replica, 'cluster', 'replicate', nodes[shard].id))
  }
  for (const node of nodes) {
    await until('the cluster has formed', async () => {
      const listed = (await ask(node, 'cluster', 'slots')).flatMap((range) => range.slice(2))
      return (
        listed.length === nodes.length && (await ask(node, 'cluster', 'info')).includes('cluster_state:ok')
      )
    })
  }
  return { url: nodes[0].url, nodes, stop: stopAll(nodes), ...clusterControls(nodes) }
}

function clusterControls(nodes) {
  const isPrimary = async (node) => (await ask(node, 'role'))[0] === 'master'
  return {
    /** The primary that holds a topic, and its slot. */
    async holderOf(topic) {
      for (const node of nodes) {
        const [key] = await ask(node, 'keys', `*:topic:${topic}`)
        if (key && (await isPrimary(node))) return { node, slot: await ask(node, 'cluster', 'keyslot', key) }
      }
      throw new Error(`No primary holds ${topic}`)
    },
    /** Kills a primary, waits for its replica to take over, and brings it back as the replica. */
    async failOver(node) {
      const partner = nodes[(nodes.indexOf(node) + 3) % 6]
      await node.kill()
      await until('the replica has taken over', () => isPrimary(partner))
      await node.restart()
      await until('the old primary is in step', () => isInStep(node))
    },
  }
}
