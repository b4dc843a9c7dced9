import type { Action, Order, Outcome } from '../api/actions.js'
import type { Views } from '../api/api.js'
import { DASHBOARD_LIMITS } from '../limits.js'
import { type Parameters, queryOf } from './routes.js'

// Kept for this tab and this origin alone. A cookie would go to every port of the host.
const TOKEN_KEY = 'millrace.token'

/** `status` is 0 when the dashboard's own server gave no answer. */
export class RequestFailed extends Error {
  readonly status: number
  readonly code: string

  constructor(status: number, code: string, message: string) {
    super(message)
    this.status = status
    this.code = code
  }
}

export function keepToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token)
}

async function request<T>(path: string, init: RequestInit): Promise<T> {
  const token = sessionStorage.getItem(TOKEN_KEY)
  const headers = { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) }
  const response = await fetch(`api/${path}`, { ...init, headers }).catch(() => {
    throw new RequestFailed(0, 'NO_ANSWER', "The dashboard's server did not answer")
  })
  const body = await response.json().catch(() => undefined)
  if (response.ok && body) return body
  // A proxy or a login page may have answered in our server's place.
  const { code = 'NO_ANSWER', message = `An unexpected answer came, with status ${response.status}` } =
    body ?? {}
  throw new RequestFailed(response.status, code, message)
}

export function read<Route extends keyof Views>(route: Route, parameters: Parameters): Promise<Views[Route]> {
  const signal = AbortSignal.timeout(2 * DASHBOARD_LIMITS.readTimeoutMs)
  return request(route + queryOf(parameters), { signal })
}

export function order(action: Action, details: Order): Promise<Outcome> {
  return request(action, { method: 'POST', body: JSON.stringify(details) })
}
