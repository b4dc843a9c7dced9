import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { freePort, LOOPBACK } from '../network.js'

// REDIS_SERVER=valkey-server runs everything on Valkey.
const PROGRAM = process.env.REDIS_SERVER ?? 'redis-server'
const IMAGE = 'redis:7'
const START_TIMEOUT_MS = 30_000

const succeeds = (program, ...args) => spawnSync(program, args, { timeout: 10_000 }).status === 0

/** Why no server process can be started here, if none can. Signals, Sentinel, Cluster and TLS need one. */
export const redisProcessMissing = succeeds(PROGRAM, '--version')
  ? undefined
  : `${PROGRAM} is not on the PATH (on Debian: apt-get install redis-server)`

/** Why `startRedis` cannot work here, if it cannot. */
export const redisMissing =
  redisProcessMissing && !succeeds('docker', 'info')
    ? `${redisProcessMissing}, and Docker is not running`
    : undefined

/** Settings under which an acknowledged write is on disk. */
export const DURABLE = { appendonly: 'yes', appendfsync: 'always' }

const running = new Set()
process.on('exit', () => {
  for (const child of running) child.kill('SIGKILL')
})

/**
 * Starts a server on a free loopback port. `settings` are lines of redis.conf, with an array for a name that
 * repeats; by default nothing is saved. Resolves with `{ port, url, signal, kill, restart, stop }`.
 */
export async function startRedis(settings = {}, { sentinel = false } = {}) {
  if (redisMissing) throw new Error(redisMissing)
  const port = await freePort()
  if (redisProcessMissing) return startContainer(port, { save: '', ...settings })

  const folder = mkdtempSync(join(tmpdir(), 'millrace-redis-'))
  const file = join(folder, 'redis.conf')
  // A certificate makes the port speak TLS alone.
  const ports = settings['tls-cert-file'] ? { port: 0, 'tls-port': port } : { port }
  const all = { bind: LOOPBACK, dir: folder, ...ports, ...(sentinel ? {} : { save: '' }), ...settings }
  writeFileSync(file, configText(all))

  let child
  const server = {
    port,
    url: `${ports.port ? 'redis' : 'rediss'}://${LOOPBACK}:${port}`,
    get pid() {
      return child.pid
    },
    signal: (name) => child.kill(name),
    /** As a crash. The data folder stays. */
    async kill() {
      if (!running.has(child)) return
      child.kill('SIGKILL')
      await once(child, 'exit')
    },
    /** Kills it if it runs, and starts it again on the same port and data, with any further settings. */
    async restart(changes = {}) {
      await server.kill()
      appendFileSync(file, configText(changes))
      child = await launch(sentinel ? [file, '--sentinel'] : [file])
    },
    /** Ends it and removes its data. */
    async stop() {
      await server.kill()
      rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
    },
  }
  await server.restart()
  return server
}

function configText(settings) {
  return Object.entries(settings)
    .flatMap(([name, value]) => [value].flat().map((each) => `${name} ${each === '' ? '""' : each}\n`))
    .join('')
}

function launch(args) {
  const child = spawn(PROGRAM, args, { stdio: ['ignore', 'pipe', 'pipe'] })
  running.add(child)
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => child.kill('SIGKILL'), START_TIMEOUT_MS)
    let log = ''
    const listen = (text) => {
      log += text
      if (!/Ready to accept connections|Sentinel ID is/i.test(log)) return
      clearTimeout(timer)
      for (const output of [child.stdout, child.stderr]) output.off('data', listen)
      resolve(child)
    }
    for (const output of [child.stdout, child.stderr]) output.on('data', listen)
    child.on('exit', () => running.delete(child))
    child.on('close', () => {
      clearTimeout(timer)
      reject(new Error(`${PROGRAM} did not start:\n${log}`))
    })
  })
}

async function startContainer(port, settings) {
  const { GenericContainer, Wait } = await import('testcontainers')
  const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)])
  const container = await new GenericContainer(IMAGE)
    .withCommand(['redis-server', ...flags])
    .withExposedPorts({ container: 6379, host: port })
    .withWaitStrategy(Wait.forLogMessage('Ready to accept connections'))
    .start()
  const signal = (name) => succeeds('docker', 'kill', '--signal', name, container.getId())
  return {
    port,
    url: `redis://${container.getHost()}:${port}`,
    signal,
    kill: async () => void signal('SIGKILL'),
    restart: () => container.restart({ timeout: 0 }),
    stop: async () => void (await container.stop()),
  }
}
