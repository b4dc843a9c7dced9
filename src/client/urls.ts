import { InvalidOption } from '../base/errors.js'
import type { OpenBroker } from '../brokers/contract.js'

const embedded = async (): Promise<OpenBroker> => (await import('../brokers/embedded/open.js')).openEmbedded
const redis = async (): Promise<OpenBroker> => (await import('../brokers/redis/open.js')).openRedis

/** Each broker is loaded when its scheme is first used, so that using one loads no other. */
const BROKERS = new Map<string, () => Promise<OpenBroker>>([
  ['file', embedded],
  ['memory', embedded],
  ['iggy', async () => (await import('../brokers/iggy/open.js')).openIggy],
  ['redis', redis],
  ['rediss', redis],
])

export function brokerFor(url: string): Promise<OpenBroker> {
  const scheme = typeof url === 'string' ? /^([a-z][a-z\d+]*):/i.exec(url)?.[1]?.toLowerCase() : undefined
  const load = BROKERS.get(scheme ?? '')
  if (load) return load()
  // The URL is not shown, since it may hold a password.
  const schemes = [...BROKERS.keys()].map((known) => `${known}:`).join(', ')
  throw new InvalidOption('url', `must start with one of ${schemes} as in file:data/app.db`)
}
