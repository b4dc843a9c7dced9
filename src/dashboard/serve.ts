import { once } from 'node:events'
import { createServer } from 'node:http'
import { type AddressInfo, isIP, isIPv6 } from 'node:net'
import { hostname } from 'node:os'
import { InvalidOption, messageOf } from '../base/errors.js'
import { closeTimeout, onlyKnown, show, wholeNumber } from '../base/options.js'
import { systemClock } from '../base/runtime.js'
import { type CloseOptions, endsWithin } from '../base/waiting.js'
import type { Client } from '../client/client.js'
import { checkName } from '../topic/records.js'
import { isLoopback, tokenGuard } from './guards.js'
import { createHandler, type DashboardHandler, type DashboardOptions } from './handler.js'

const REQUEST_TIMEOUT_MS = 30_000

export interface ServeOptions extends Pick<DashboardOptions, 'readOnly' | 'allowedHosts' | 'logger'> {
  /** Any address but a loopback one needs a `token`. @default '127.0.0.1' */
  readonly host?: string | undefined
  /** 0 takes any free one. @default 4680 */
  readonly port?: number | undefined
  /** What the page asks for before it shows anything. At least 8 ASCII characters. */
  readonly token?: string | undefined
}

export interface Dashboard extends AsyncDisposable {
  /** Where to point a browser. It never holds the token. */
  readonly url: string
  /** Lets changes that are under way finish, then stops. The client stays open. */
  close(options?: CloseOptions): Promise<void>
}

/** The dashboard, on a server of its own. */
export async function serveDashboard(client: Client, options: ServeOptions = {}): Promise<Dashboard> {
  onlyKnown('serveDashboard()', options, ['host', 'port', 'token', 'readOnly', 'allowedHosts', 'logger'])
  const { host: givenHost = '127.0.0.1', port = 4680, token, ...shared } = options
  const host = checkName('host', givenHost).toLowerCase()
  wholeNumber('port', port, 0, 65_535)
  if (token !== undefined) {
    const ownNames = ['localhost', host, hostname().toLowerCase()]
    // An address cannot be pointed elsewhere as a name can, and behind a port mapping we do not know ours.
    const allowsHost = (name: string): boolean => isIP(name) !== 0 || ownNames.includes(name)
    const hosting = { allowsHost, guardData: tokenGuard(token) }
    return listen(createHandler(client, { ...shared, authorize: () => true }, hosting), host, port)
  }
  if (!isLoopback(host)) {
    throw new InvalidOption('host', `${show(host)} is not a loopback address, so the dashboard needs a token`)
  }
  return listen(createHandler(client, shared, { allowsHost: isLoopback }), host, port)
}

async function listen(handler: DashboardHandler, host: string, port: number): Promise<Dashboard> {
  const changes = new Set<Promise<void>>()
  const server = createServer({ requestTimeout: REQUEST_TIMEOUT_MS }, (request, response) => {
    const answered = handler(request, response)
    if (request.method === 'POST') changes.add(answered)
    answered.then(() => changes.delete(answered))
  })
  try {
    await once(server.listen(port, host), 'listening')
  } catch (cause) {
    throw new InvalidOption('port', `${port} on ${show(host)} cannot be used: ${messageOf(cause)}`, { cause })
  }
  const bound = server.address() as AddressInfo
  const reachable = { '0.0.0.0': '127.0.0.1', '::': '::1' }[bound.address] ?? host
  let closing: Promise<void> | undefined

  async function stop(timeoutMs: number): Promise<void> {
    const closed = once(server.close(), 'close')
    await endsWithin(systemClock, timeoutMs, Promise.all(changes))
    server.closeAllConnections()
    await closed
  }

  async function close(options: CloseOptions = {}): Promise<void> {
    closing ??= stop(closeTimeout(options))
    return closing
  }

  const url = `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${bound.port}/`
  return { url, close, [Symbol.asyncDispose]: () => close() }
}
