import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { freePort, LOOPBACK } from '../network.js'

const PROGRAM = 'iggy-server'
const PACKAGE = 'apache-iggy'
const START_TIMEOUT_MS = 60_000

export const ROOT = { username: 'iggy', password: 'test-password' }

/** The official SDK, if it is installed. */
export const sdk = await import(/* @vite-ignore */ PACKAGE).catch(() => undefined)

const succeeds = (program, ...args) => spawnSync(program, args, { timeout: 10_000 }).status === 0
const sdkMissing = sdk ? undefined : `the SDK is not installed (npm install --no-save ${PACKAGE})`

/** Why no server process can be started here, if none can. Restarts, clusters and TLS need one. */
export const iggyProcessMissing =
  sdkMissing ?? (succeeds(PROGRAM, '--version') ? undefined : `${PROGRAM} is not on the PATH`)

/** Why `anyIggy` cannot work here, if it cannot. */
export const iggyMissing =
  sdkMissing ??
  (iggyProcessMissing && !process.env.IGGY_URL && !succeeds('docker', 'info')
    ? `IGGY_URL is not set, ${iggyProcessMissing}, and Docker is not running`
    : undefined)

const running = new Set()
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})

/** The SDK's own client for a server that was started here. The caller destroys it. */
export function sdkClient({ host = LOOPBACK, port, tls }, credentials = ROOT) {
  const reconnect = { enabled: false, interval: 1000, maxRetries: 0 }
  const transport = tls ? 'TLS' : 'TCP'
  const options = { host, port, noDelay: true, ...tls }
  return new sdk.SimpleClient(sdk.getRawClient({ transport, options, credentials, reconnect }))
}

function urlOf(...addresses) {
  return `iggy://${ROOT.username}:${ROOT.password}@${addresses.join(',')}`
}

/** The port still accepts for a moment after its process has died, so only a login proves that one is ready. */
async function untilLogin(address, whyNot) {
  for (const deadline = Date.now() + START_TIMEOUT_MS; ; await sleep(50)) {
    const client = sdkClient(address)
    try {
      return await client.stream.list()
    } catch (cause) {
      const reason = whyNot() ?? (Date.now() > deadline ? 'no login in time' : undefined)
      if (reason) throw new Error(`${PROGRAM} did not start: ${reason}`, { cause })
    } finally {
      await client.destroy()
    }
  }
}

function settingsFor(folder, port) {
  const storage = {
    PATH: join(folder, 'data'),
    SHARDING_CPU_ALLOCATION: '1',
    SHARDING_PIN_CORES: 'false',
    MEMORY_POOL_SIZE: '512 MiB',
    LOGGING_LEVEL: 'warn',
  }
  // Previews of 0.9 have SYSTEM_ in these names, and releases do not.
  const isPreview = /\b0\.9\.0-edge/.test(spawnSync(PROGRAM, ['--version']).stdout)
  const prefix = isPreview ? 'IGGY_SYSTEM_' : 'IGGY_'
  return {
    ...Object.fromEntries(Object.entries(storage).map(([name, value]) => [prefix + name, value])),
    IGGY_ROOT_USERNAME: ROOT.username,
    IGGY_ROOT_PASSWORD: ROOT.password,
    IGGY_TCP_ADDRESS: `${LOOPBACK}:${port}`,
    IGGY_HTTP_ENABLED: 'false',
    IGGY_QUIC_ENABLED: 'false',
    IGGY_WEBSOCKET_ENABLED: 'false',
  }
}

function node({ port, env, args = [], tls }) {
  if (iggyProcessMissing) throw new Error(iggyProcessMissing)
  const folder = mkdtempSync(join(tmpdir(), 'millrace-iggy-'))
  const logFile = join(folder, 'output.log')
  const settings = { PATH: process.env.PATH, ...settingsFor(folder, port), ...env }
  let child
  const server = {
    port,
    tls,
    folder,
    url: urlOf(`${LOOPBACK}:${port}`),
    get pid() {
      return child.pid
    },
    get isRunning() {
      return running.has(child)
    },
    log: () => readFileSync(logFile, 'utf8'),
    signal: (name) => child.kill(name),
    /** As a crash, unless another signal is given. The data folder stays. */
    async kill(signal = 'SIGKILL') {
      if (!server.isRunning) return
      child.kill(signal)
      await once(child, 'exit')
    },
    /** Kills it if it runs, and starts it again on the same port and data. */
    async restart() {
      await server.kill()
      const output = openSync(logFile, 'a')
      const started = spawn(PROGRAM, args, { cwd: folder, env: settings, stdio: ['ignore', output, output] })
      closeSync(output)
      child = started.on('exit', () => running.delete(started))
      running.add(child)
      await untilLogin(server, () => (server.isRunning ? undefined : server.log().slice(-4000)))
    },
    /** Ends it and removes its data. */
    async stop() {
      await server.kill()
      rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
    },
  }
  return server
}

async function startAll(nodes) {
  try {
    await Promise.all(nodes.map((each) => each.restart()))
  } catch (error) {
    await Promise.all(nodes.map((each) => each.stop()))
    throw error
  }
}

/**
 * Starts one server on a free loopback port. `env` adds to its settings, and `tls` is what a client needs if
 * they turn TLS on. Resolves with `{ port, url, folder, pid, signal, kill, restart, stop }`; add `/stream` to `url`.
 */
export async function startIggy({ env, tls } = {}) {
  const server = node({ port: await freePort(), env, tls })
  await startAll([server])
  return server
}

/** Starts three nodes. Resolves with `{ nodes, url, leader, stop }`, where each node is as from `startIggy`. */
export async function startIggyCluster({ env } = {}) {
  const transports = ['TCP', 'TCP_REPLICA', 'QUIC', 'HTTP', 'WEBSOCKET']
  const free = new Set()
  while (free.size < 3 * transports.length) free.add(await freePort())
  const ports = [...free]
  const settings = { IGGY_CLUSTER_ENABLED: 'true', IGGY_CLUSTER_NAME: 'millrace-test', ...env }
  const nodes = [0, 1, 2]
    .map((id) => {
      const fields = { NAME: `node-${id}`, IP: LOOPBACK, REPLICA_ID: id }
      for (const transport of transports) fields[`PORTS_${transport}`] = ports.pop()
      for (const [name, value] of Object.entries(fields))
        settings[`IGGY_CLUSTER_NODES_${id}_${name}`] = `${value}`
      return { port: fields.PORTS_TCP, env: settings, args: ['--replica-id', `${id}`] }
    })
    .map(node)
  await startAll(nodes)
  return {
    nodes,
    url: urlOf(...nodes.map(({ port }) => `${LOOPBACK}:${port}`)),
    /** The node that leads now. */
    async leader() {
      const client = sdkClient(nodes.find((each) => each.isRunning))
      const roster = await client.cluster.getClusterMetadata().finally(() => client.destroy())
      const { endpoints } = roster.nodes.find(({ role }) => role === 'Leader')
      return nodes.find(({ port }) => port === endpoints.tcp)
    },
    stop: async () => void (await Promise.all(nodes.map((each) => each.stop()))),
  }
}

/** The server at IGGY_URL, else a new process, else a new container. Resolves with `{ url, stop }` at least. */
export async function anyIggy() {
  if (iggyMissing) throw new Error(iggyMissing)
  const given = process.env.IGGY_URL
  if (given) return { url: given.replace(/(@[^@/?]+)\/[^/?]*(?=\?|$)/, '$1'), stop: async () => {} }
  return iggyProcessMissing ? startContainer() : startIggy()
}

async function startContainer() {
  const { GenericContainer } = await import('testcontainers')
  const container = new GenericContainer(
    process.env.IGGY_IMAGE ?? `apache/iggy:${sdk.CommitPolicy ? '0.10.0' : '0.9.0'}`,
  )
  const started = await container
    .withEnvironment({
      IGGY_ROOT_USERNAME: ROOT.username,
      IGGY_ROOT_PASSWORD: ROOT.password,
      IGGY_TCP_ADDRESS: '0.0.0.0:8090',
      IGGY_NODE_ADVERTISED_ADDRESS: 'localhost',
    })
    .withAddedCapabilities('SYS_NICE')
    .withSecurityOpt('seccomp=unconfined')
    .withUlimits({ memlock: { soft: -1, hard: -1 } })
    .withExposedPorts(8090)
    .start()
  const address = { host: started.getHost(), port: started.getMappedPort(8090) }
  await untilLogin(address, () => undefined)
  return {
    ...address,
    url: urlOf(`${address.host}:${address.port}`),
    stop: async () => void (await started.stop()),
  }
}

/** The server's URL with a stream in it. */
export function streamUrl(server, stream) {
  return server.url.replace(/(\?tls=\w+)?$/, (query) => `/${stream}${query}`)
}
