import type * as Ioredis from 'ioredis'
import { InvalidOption } from '../../base/errors.js'
import { abortable } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
import type { Broker, BrokerSettings, TlsOptions } from '../contract.js'
import { loadDriver } from '../driver.js'
import { RedisBroker } from './broker.js'
import { Keys } from './keys.js'
import { ensureLayout, hasLayout } from './layout.js'
import { Pool } from './pool.js'
import { risksOf } from './risks.js'
import { Servers } from './servers.js'
import { Topology } from './topology.js'
import { parseRedisUrl, type RedisUrl } from './url.js'

/** Opens `redis://` or `rediss://`. The server says whether it is single, a Sentinel or part of a cluster. */
export async function openRedis(text: string, settings: BrokerSettings): Promise<Broker> {
  const { runtime, allowedHosts, connectTimeoutMs, requestTimeoutMs, signal } = settings
  const url = parseRedisUrl(text)
  const tls = tlsFor(url, settings.tls)
  const { Redis, Command } = await loadDriver<typeof Ioredis>('ioredis', 'ioredis@6')
  const { login, database } = url
  const pool = new Pool(
    { Redis, clock: runtime.clock, tls, login, database, connectTimeoutMs, requestTimeoutMs },
    url.sentinelLogin,
  )
  const slotOf = (key: string): number => new Command('get', [key]).getSlot() as number
  const topology = new Topology(pool, { url, allowedHosts, runtime, slotOf })
  const servers = new Servers(pool, topology)
  const keys = new Keys(url.prefix)
  try {
    await abortable(topology.discover(), signal)
    if (settings.create) await ensureLayout(servers, keys, signal)
    else if (!(await hasLayout(servers, keys, signal))) {
      throw new BrokerError(
        'not-found',
        `There is no Millrace log at ${url.shown} under the prefix ${url.prefix}`,
      )
    }
    // A cluster's node that is down must not keep us from the others.
    const checks = await Promise.allSettled(
      servers.onEachPrimary((primary) => risksOf(primary, settings.durability), signal),
    )
    for (const check of checks) {
      if (check.status === 'fulfilled') for (const risk of check.value) runtime.logger.warn(risk)
    }
    return new RedisBroker(servers, keys, url, runtime)
  } catch (error) {
    servers.close()
    throw error
  }
}

function tlsFor(url: RedisUrl, option: BrokerSettings['tls']): TlsOptions | undefined {
  if (url.isSecure && option === false)
    throw new InvalidOption('tls', 'is false, but the URL starts with rediss:')
  if (typeof option === 'object') return option
  return option || url.isSecure ? {} : undefined
}
