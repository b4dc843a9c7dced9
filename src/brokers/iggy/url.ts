import { isIP } from 'node:net'
import { InvalidOption } from '../../base/errors.js'
import { LIMITS } from '../limits.js'

export interface Endpoint {
  readonly host: string
  readonly port: number
}

export type Credentials = { username: string; password: string } | { token: string }

export interface IggyUrl {
  readonly endpoints: readonly Endpoint[]
  readonly credentials: Credentials
  readonly stream: string
  readonly tls: boolean
  /** The URL without its credentials. */
  readonly address: string
}

const DEFAULT_PORT = 8090
const DEFAULT_STREAM = 'millrace'

// `URL` cannot hold several hosts. The credentials end at the last @, so a password may hold any character.
const PARTS =
  /^iggy:\/\/(?:(?<login>.*)@)?(?<hosts>[^@/?#]+)(?:\/(?<stream>[^/?#]*)\/?)?(?:\?(?<query>.*))?$/is
const HOST_AND_PORT = /^(?:\[(?<ipv6>[\da-f:.]+)\]|(?<name>[\w.-]+))(?::(?<port>\d+))?$/i

// No part of the URL is shown, since a password may have strayed into any of them.
function badUrl(problem: string): InvalidOption {
  return new InvalidOption('url', `${problem}. The form is iggy://user:password@host:8090/stream`)
}

export function parseIggyUrl(url: string): IggyUrl {
  const { login, hosts, stream: path, query = '' } = PARTS.exec(url.trim())?.groups ?? {}
  if (!hosts) throw badUrl('must have a host, and at most a stream after it')
  if (!login) throw badUrl('must have a user and password, or an access token, before the host')
  if (!['', 'tls=true', 'tls=false'].includes(query)) throw badUrl('takes no parameter but tls=true')
  const endpoints = hosts.split(',').map(parseEndpoint)
  const stream = decodePart('stream', path || DEFAULT_STREAM)
  const address = `iggy://${endpoints.map(showEndpoint).join(',')}/${encodeURIComponent(stream)}`
  return { endpoints, credentials: parseCredentials(login), stream, tls: query === 'tls=true', address }
}

export function showEndpoint({ host, port }: Endpoint): string {
  return isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`
}

function parseEndpoint(text: string): Endpoint {
  const { ipv6, name, port = DEFAULT_PORT } = HOST_AND_PORT.exec(text)?.groups ?? {}
  const host = ipv6 ?? name
  if (!host || Number(port) < 1 || Number(port) > 65_535) throw badUrl('has a host or port that is not valid')
  return { host: host.toLowerCase(), port: Number(port) }
}

function parseCredentials(login: string): Credentials {
  const colon = login.indexOf(':')
  if (colon < 0) return { token: decodePart('access token', login) }
  return {
    username: decodePart('user', login.slice(0, colon)),
    password: decodePart('password', login.slice(colon + 1)),
  }
}

function decodePart(what: string, encoded: string): string {
  let text: string
  try {
    text = decodeURIComponent(encoded)
  } catch {
    throw badUrl(`has a stray % in its ${what}: write it as %25`)
  }
  if (text === '' || Buffer.byteLength(text) > LIMITS.nameBytes) {
    throw badUrl(`must have 1 to ${LIMITS.nameBytes} bytes in its ${what}`)
  }
  return text
}
