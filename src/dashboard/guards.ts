import { createHash, timingSafeEqual } from 'node:crypto'
import type { IncomingMessage } from 'node:http'
import { BlockList, isIP } from 'node:net'
import { InvalidOption } from '../base/errors.js'
import { show } from '../base/options.js'
import { Refusal } from './http.js'

/** `true` lets the request in, `'read-only'` lets it look, and anything else refuses it. */
export type Access = boolean | 'read-only'
export type Authorize = (request: IncomingMessage) => Access | Promise<Access>

const SHORTEST_TOKEN = 8
const AUTHORITY = /^([\w.-]+|\[[\da-f:.]+\])(?::\d{1,5})?$/i

const LOOPBACK = new BlockList()
LOOPBACK.addSubnet('127.0.0.0', 8)
LOOPBACK.addAddress('::1', 'ipv6')

export function isLoopback(host: string): boolean {
  const family = isIP(host)
  return family === 0 ? host === 'localhost' : LOOPBACK.check(host, family === 4 ? 'ipv4' : 'ipv6')
}

/** The name or address in `host:port`, or undefined if that is not its form. */
function nameIn(authority: string): string | undefined {
  return AUTHORITY.exec(authority)?.[1]
    ?.replace(/^\[|\]$/g, '')
    .toLowerCase()
}

export function checkHosts(allowedHosts: unknown): string[] {
  if (Array.isArray(allowedHosts) && allowedHosts.every((host) => typeof host === 'string' && nameIn(host))) {
    return allowedHosts.map((host) => host.toLowerCase())
  }
  const problem = `must list hosts such as 'ops.example.com', with no scheme or path, not ${show(allowedHosts)}`
  throw new InvalidOption('allowedHosts', problem)
}

/** Stops a site that points its own name at this machine from reading the dashboard as its own. */
export function guardHost(
  { headers: { host = '' } }: IncomingMessage,
  allowedHosts: readonly string[],
  alsoAllows: (name: string) => boolean,
): void {
  const name = nameIn(host)
  if (name && (alsoAllows(name) || allowedHosts.some((allowed) => nameIn(allowed) === name))) return
  throw new Refusal(403, 'HOST_REFUSED', `The host ${show(host)} is not among the dashboard's allowedHosts`)
}

/** Stops another site's page from using an operator's browser. */
export function guardOrigin({ headers }: IncomingMessage, allowedHosts: readonly string[]): void {
  const { origin, host = '', 'sec-fetch-site': site = 'none' } = headers
  const isOurs =
    origin === undefined
      ? site === 'none' || site === 'same-origin'
      : // A proxy may have rewritten Host, which leaves the list to say where the page came from.
        [host.toLowerCase(), ...allowedHosts].some((own) =>
          [`http://${own}`, `https://${own}`].includes(origin),
        )
  if (!isOurs) throw new Refusal(403, 'ORIGIN_REFUSED', "Only the dashboard's own page may ask this")
}

/** What stands in for a missing `authorize`. */
export function onlyThisMachine({ socket }: IncomingMessage): true {
  if (isLoopback(socket.remoteAddress ?? '')) return true
  throw new Refusal(403, 'FORBIDDEN', 'Without an authorize hook, the dashboard serves only its own machine')
}

export function tokenGuard(token: unknown): (request: IncomingMessage) => void {
  // The token's value stays out of every message.
  if (typeof token !== 'string' || token.length < SHORTEST_TOKEN || !/^[!-~]+$/.test(token)) {
    throw new InvalidOption('token', `must be at least ${SHORTEST_TOKEN} ASCII characters, with no spaces`)
  }
  // Digests have one length, so the comparison does not give away the token's.
  const digestOf = (text: string): Buffer => createHash('sha256').update(text).digest()
  const expected = digestOf(token)
  return ({ headers }) => {
    const given = /^Bearer +(.*)$/i.exec(headers.authorization ?? '')?.[1] ?? ''
    if (timingSafeEqual(digestOf(given), expected)) return
    throw new Refusal(401, 'TOKEN_NEEDED', 'The token is missing or wrong', { 'www-authenticate': 'Bearer' })
  }
}
