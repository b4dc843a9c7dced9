import { hasFailure } from '../../retry/failures.js'
import type { BrokerSettings } from '../contract.js'
import { type Connection, fieldsOf } from './connection.js'
import { showAddress } from './url.js'

/** A warning for each way in which the server's settings can lose acknowledged data. */
export async function risksOf(
  connection: Connection,
  durability: BrokerSettings['durability'],
): Promise<string[]> {
  const [info, config] = await Promise.all([
    connection.send<Buffer>('info', ['memory', 'persistence']).then(String, unlessForbidden),
    connection.send('config', ['get', 'appendfsync']).then(fieldsOf, unlessForbidden),
  ])
  const reported = (name: string): string | undefined => info?.match(`(?:^|\n)${name}:(\\S+)`)?.[1]
  const eviction = reported('maxmemory_policy')
  const hasAppendOnlyFile = reported('aof_enabled')
  const fsync = config?.appendfsync
  const orAccept = "Set appendfsync always, or accept the risk with durability: 'relaxed'"
  const risks: string[] = []
  if (eviction !== undefined && eviction !== 'noeviction') {
    risks.push(
      `may evict data when it is full (maxmemory-policy ${eviction}). Set maxmemory-policy noeviction`,
    )
  }
  if (hasAppendOnlyFile === '0') {
    risks.push(
      'loses every write since its last snapshot, if any, when it crashes (appendonly no). Set appendonly yes',
    )
  } else if (durability === 'durable' && fsync !== 'always') {
    risks.push(
      fsync === undefined
        ? 'does not show its persistence settings, so an acknowledged write may not be on disk. ' +
            "Check them, then silence this with durability: 'relaxed'"
        : `can lose acknowledged writes in a power cut (appendfsync ${fsync}). ${orAccept}`,
    )
  }
  return risks.map((risk) => `Redis at ${showAddress(connection.address)} ${risk}`)
}

// Hosted servers often remove or forbid these commands.
function unlessForbidden(error: unknown): undefined {
  if (hasFailure(error, 'invalid') || hasFailure(error, 'unauthorized')) return undefined
  throw error
}
