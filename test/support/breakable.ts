import Database from 'better-sqlite3'
import { onTestFinished } from 'vitest'
import { LOOPBACK, startProxy } from './network.js'

/** A URL whose broker can really be taken away: a file by locking it, a server behind a proxy. */
export async function breakable(target, skip) {
  const url = new URL(await target.freshUrl())
  if (url.protocol === 'file:') {
    const blocker = new Database(url.pathname)
    onTestFinished(() => blocker.close())
    const lock = () => blocker.exec('BEGIN IMMEDIATE')
    return { url: url.href, refuse: lock, stall: lock, resume: () => blocker.exec('ROLLBACK') }
  }
  if (url.hostname !== LOOPBACK || process.env.REDIS_DEPLOYMENT || process.env.IGGY_URL) {
    skip('the proxy needs a single server that the tests started')
  }
  const proxy = await startProxy(Number(url.port))
  onTestFinished(proxy.close)
  url.port = proxy.port
  return { ...proxy, url: url.href }
}
