import type { IncomingMessage, ServerResponse } from 'node:http'
import { InvalidOption, MillraceError, messageOf } from '../base/errors.js'
import { callable, oneOf, onlyKnown, show } from '../base/options.js'
import { type Logger, systemRuntime } from '../base/runtime.js'
import type { Client } from '../client/client.js'
import { Api } from './api/api.js'
import { assetReply } from './assets.js'
import { type Authorize, checkHosts, guardHost, guardOrigin, isLoopback, onlyThisMachine } from './guards.js'
import { failureReply, Refusal, type Reply, requireMethod, send } from './http.js'

export interface DashboardOptions {
  /** Asked about every request. Without it, only connections from this machine are served. */
  readonly authorize?: Authorize | undefined
  /** Refuses every change, whatever `authorize` says. @default false */
  readonly readOnly?: boolean | undefined
  /** Where it is mounted, such as `/ops/millrace`. Not needed where a router strips that, as Express does. */
  readonly basePath?: string | undefined
  /** The hosts that browsers reach it by, besides loopback ones. */
  readonly allowedHosts?: readonly string[] | undefined
  /** Hears of unexpected failures, such as an `authorize` that throws. Standard error by default. */
  readonly logger?: Logger | undefined
}

/** It answers every request itself, and never rejects. */
export type DashboardHandler = (request: IncomingMessage, response: ServerResponse) => Promise<void>

/** What a server of our own does differently from a mounted handler. */
interface Hosting {
  readonly allowsHost: (name: string) => boolean
  /** Guards the data alone, since the page must load to ask for a token. */
  readonly guardData?: (request: IncomingMessage) => void
}

type RoutedRequest = IncomingMessage & { readonly originalUrl?: string }

/** The dashboard, to mount in a server of your own. It does no work until a page is open. */
export function dashboardHandler(client: Client, options: DashboardOptions = {}): DashboardHandler {
  return createHandler(client, options, { allowsHost: isLoopback })
}

/** @internal */
export function createHandler(client: Client, options: DashboardOptions, hosting: Hosting): DashboardHandler {
  if (typeof client?.jobLogs !== 'function') {
    throw new InvalidOption('client', 'must be what connect() resolves with')
  }
  onlyKnown('dashboardHandler()', options, ['authorize', 'readOnly', 'basePath', 'allowedHosts', 'logger'])
  const authorize = callable('authorize', options.authorize ?? onlyThisMachine)
  const readOnly = oneOf('readOnly', options.readOnly ?? false, [true, false])
  const basePath = checkBasePath(options.basePath ?? '/')
  const allowedHosts = checkHosts(options.allowedHosts ?? [])
  const { clock, logger } = systemRuntime(options.logger)
  const api = new Api(client, clock)

  async function answer(request: RoutedRequest): Promise<Reply> {
    guardHost(request, allowedHosts, hosting.allowsHost)
    const access = await authorize(request)
    if (access !== true && access !== 'read-only') {
      throw new Refusal(403, 'FORBIDDEN', 'You may not use this dashboard')
    }
    const { route, query } = routeOf(request, basePath)
    if (route.startsWith('api/')) {
      guardOrigin(request, allowedHosts)
      hosting.guardData?.(request)
      return api.answer(request, route.slice('api/'.length), query, readOnly || access !== true)
    }
    requireMethod(request, 'GET', 'HEAD')
    return route === '' ? pageReply(request) : assetReply(route)
  }

  function explain(error: unknown): Reply {
    if (error instanceof MillraceError) return failureReply(error)
    // It may come from the user's own hook, so its text is for their log and not for a stranger.
    logger.error(`The dashboard failed to answer a request: ${messageOf(error)}`, { error })
    return failureReply(new Refusal(500, 'INTERNAL', "Something went wrong. The server's log says what"))
  }

  return async (request, response) => send(response, await answer(request).catch(explain))
}

/** Without its last slash. */
function checkBasePath(basePath: unknown): string {
  if (typeof basePath === 'string' && /^(\/[^/?#]+)*\/?$/.test(basePath)) {
    return new URL(basePath, 'http://localhost').pathname.replace(/\/$/, '')
  }
  throw new InvalidOption('basePath', `must be a path such as '/ops/millrace', not ${show(basePath)}`)
}

function split(target = '/'): { path: string; query: URLSearchParams } {
  const [path = '', ...rest] = target.split('?')
  return { path, query: new URLSearchParams(rest.join('?')) }
}

function routeOf(request: RoutedRequest, basePath: string): { route: string; query: URLSearchParams } {
  const { path, query } = split((basePath && request.originalUrl) || request.url)
  if (!`${path}/`.startsWith(`${basePath}/`)) {
    throw new Refusal(404, 'NOT_FOUND', `The dashboard is at ${basePath}/`)
  }
  return { route: path.slice(basePath.length + 1), query }
}

/** The page's links are relative, so that it works under any prefix. That takes a slash at the end of its path. */
async function pageReply(request: RoutedRequest): Promise<Reply> {
  const { path } = split(request.originalUrl ?? request.url)
  if (path.endsWith('/')) return assetReply('index.html')
  return { status: 307, headers: { location: `.${path.slice(path.lastIndexOf('/'))}/` } }
}
