import { InvalidOption } from '../../base/errors.js'

export interface Address {
  readonly host: string
  readonly port: number
}

export interface Login {
  readonly username: string
  readonly password: string
}

export interface RedisUrl {
  /** The URL's own host first, then each `node`. */
  readonly seeds: readonly [Address, ...Address[]]
  readonly isSecure: boolean
  readonly login: Login | undefined
  readonly sentinelLogin: Login | undefined
  readonly database: number
  readonly prefix: string
  /** The name under which Sentinel knows the primary. */
  readonly master: string | undefined
  /** How many replicas must have an append before it is acknowledged. */
  readonly replicas: number
  /** Without credentials. */
  readonly shown: string
}

const DEFAULT_PORT = 6379
const PARAMETERS = ['prefix', 'node', 'master', 'sentinelPassword', 'replicas']

// No message here quotes the URL: a password that was not escaped can end up in any part of it.
function refuse(problem: string): never {
  const form = 'redis://user:password@host:6379/0, with any of / ? # % in the password percent-encoded'
  throw new InvalidOption('url', `${problem}. Write ${form}`)
}

export function parseRedisUrl(text: string): RedisUrl {
  const url = parseWithHost(text) ?? refuse('is no Redis URL')
  const query = url.searchParams
  if (url.hash || [...query.keys()].some((name) => !PARAMETERS.includes(name))) {
    refuse(`takes no other parameters than ${PARAMETERS.join(', ')}`)
  }
  const database =
    /^\/?(\d{0,9})$/.exec(url.pathname)?.[1] ?? refuse('must have a database number as its path')
  const prefix = query.get('prefix') ?? 'millrace'
  if (!/^[\w.:-]{1,100}$/.test(prefix)) refuse('needs a prefix of 1 to 100 letters, digits and _ . : -')
  const replicas = query.get('replicas') ?? '0'
  if (!/^\d{1,2}$/.test(replicas)) refuse('needs replicas to be a whole number below 100')
  const nodes = query
    .getAll('node')
    .map((node) => addressOf(parseWithHost(`redis://${node}`) ?? refuse('needs each node to be host:port')))
  const seed = addressOf(url)
  const sentinelPassword = query.get('sentinelPassword')
  return {
    seeds: [seed, ...nodes],
    isSecure: url.protocol === 'rediss:',
    login: loginOf(url),
    sentinelLogin: sentinelPassword ? { username: 'default', password: sentinelPassword } : undefined,
    database: Number(database),
    prefix,
    master: query.get('master') ?? undefined,
    replicas: Number(replicas),
    shown: `${url.protocol}//${showAddress(seed)}${Number(database) ? `/${database}` : ''}`,
  }
}

export function showAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
}

function parseWithHost(text: string): URL | undefined {
  const url = URL.parse(text)
  return url?.hostname ? url : undefined
}

function addressOf({ hostname, port }: URL): Address {
  return { host: hostname.replace(/^\[|\]$/g, ''), port: Number(port || DEFAULT_PORT) }
}

function loginOf({ username, password }: URL): Login | undefined {
  if (!username && !password) return undefined
  try {
    return { username: decodeURIComponent(username) || 'default', password: decodeURIComponent(password) }
  } catch {
    return refuse('has a stray % in its user or password')
  }
}
