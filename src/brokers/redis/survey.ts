import { DriverUnusable, InvalidOption } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { type Connection, fieldsOf } from './connection.js'
import { type Address, showAddress } from './url.js'

const OLDEST_MAJOR_VERSION = 7
const LAST_SLOT = 16_383

export interface Shard {
  readonly firstSlot: number
  readonly lastSlot: number
  readonly primary: Address
}

/** One server's account of the deployment. */
export interface Survey {
  readonly kind: 'single' | 'sentinel' | 'cluster'
  readonly shards: readonly Shard[]
  /** Who else can be asked. */
  readonly peers: readonly Address[]
}

type SlotsReply = [first: number, last: number, ...nodes: [host: Buffer | null, port: number][]][]

export async function survey(connection: Connection, master: string | undefined): Promise<Survey> {
  const { mode, version } = await connection.ready
  if (!(Number.parseInt(version ?? '', 10) >= OLDEST_MAJOR_VERSION)) {
    const found = `${showAddress(connection.address)} runs version ${show(version)}`
    throw new DriverUnusable(
      'ioredis',
      `Millrace needs Redis ${OLDEST_MAJOR_VERSION} or Valkey, but ${found}`,
    )
  }
  if (mode === 'sentinel') return surveySentinel(connection, master)
  if (master !== undefined) {
    throw new InvalidOption('url', `names a master, but ${showAddress(connection.address)} is no Sentinel`)
  }
  if (mode === 'cluster') return surveyCluster(connection)
  return { kind: 'single', shards: [everySlot(connection.address)], peers: [] }
}

async function surveySentinel(sentinel: Connection, master: string | undefined): Promise<Survey> {
  const names = (await sentinel.send<unknown[]>('sentinel', ['masters'])).map((each) => fieldsOf(each).name)
  const name = master ?? (names.length === 1 ? names[0] : undefined)
  if (name === undefined || !names.includes(name)) {
    throw new InvalidOption(
      'url',
      `needs ?master= with one of the names that this Sentinel watches: ${show(names)}`,
    )
  }
  const [[host, port], others] = await Promise.all([
    sentinel.send<Buffer[]>('sentinel', ['get-master-addr-by-name', name]),
    sentinel.send<unknown[]>('sentinel', ['sentinels', name]),
  ])
  return {
    kind: 'sentinel',
    shards: [everySlot({ host: String(host), port: Number(port) })],
    peers: others.map(fieldsOf).map((other) => ({ host: String(other.ip), port: Number(other.port) })),
  }
}

async function surveyCluster(node: Connection): Promise<Survey> {
  const shards: Shard[] = []
  const peers: Address[] = []
  for (const [firstSlot, lastSlot, ...nodes] of await node.send<SlotsReply>('cluster', ['slots'])) {
    // No host means the one that was asked.
    const addresses = nodes.map(([host, port]) => ({ host: host?.toString() || node.address.host, port }))
    shards.push({ firstSlot, lastSlot, primary: addresses[0] as Address })
    peers.push(...addresses)
  }
  return { kind: 'cluster', shards, peers }
}

function everySlot(primary: Address): Shard {
  return { firstSlot: 0, lastSlot: LAST_SLOT, primary }
}
