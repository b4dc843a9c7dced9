import type { IncomingMessage, ServerResponse } from 'node:http'
import { Closed, InvalidOption, MillraceError, TimedOut } from '../base/errors.js'
import { JobNotFound } from '../jobs/errors.js'
import { BrokerError, hasFailure } from '../retry/failures.js'
import { DASHBOARD_LIMITS } from './limits.js'

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // The browser then refuses to turn any string into markup.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
]

const ON_EVERY_REPLY = {
  'content-security-policy': POLICY.join('; '),
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin',
  'cache-control': 'no-store',
}

export interface Reply {
  readonly status: number
  readonly headers: Readonly<Record<string, string>>
  readonly body?: string | Uint8Array
}

/** A request that the dashboard will not serve. */
export class Refusal extends MillraceError {
  readonly status: number
  readonly headers: Reply['headers']

  constructor(status: number, code: string, message: string, headers: Reply['headers'] = {}) {
    super(code, message)
    this.status = status
    this.headers = headers
  }
}

export function send(response: ServerResponse, { status, headers, body }: Reply): void {
  if (!response.headersSent) response.writeHead(status, { ...ON_EVERY_REPLY, ...headers }).end(body)
}

export function jsonReply(value: unknown, status = 200, headers: Reply['headers'] = {}): Reply {
  const body = JSON.stringify(value)
  return { status, headers: { ...headers, 'content-type': 'application/json; charset=utf-8' }, body }
}

export function failureReply(error: MillraceError): Reply {
  const headers = error instanceof Refusal ? error.headers : {}
  return jsonReply({ code: error.code, message: error.message }, statusOf(error), headers)
}

function statusOf(error: MillraceError): number {
  if (error instanceof Refusal) return error.status
  if (error instanceof InvalidOption) return 400
  if (error instanceof JobNotFound || hasFailure(error, 'not-found')) return 404
  if (error instanceof BrokerError || error instanceof TimedOut || error instanceof Closed) return 503
  return 500
}

export function requireMethod(request: IncomingMessage, ...methods: string[]): void {
  if (methods.includes(request.method ?? '')) return
  throw new Refusal(405, 'WRONG_METHOD', `Use ${methods.join(' or ')} here`, { allow: methods.join(', ') })
}

export async function readJson(request: IncomingMessage & { body?: unknown }): Promise<unknown> {
  // No other site can send this type without asking first, and we never say yes.
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
    throw new Refusal(415, 'NOT_JSON', 'The body must be sent as application/json')
  }
  // A framework's body parser has been here first.
  if (request.readableEnded) return request.body
  try {
    return JSON.parse(await readText(request))
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal(400, 'NOT_JSON', 'The body is not whole, valid JSON')
  }
}

async function readText(request: IncomingMessage): Promise<string> {
  const { requestBytes } = DASHBOARD_LIMITS
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    bytes += chunk.length
    if (bytes > requestBytes) {
      throw new Refusal(413, 'TOO_LARGE', `The body is over ${requestBytes} bytes`, { connection: 'close' })
    }
    chunks.push(chunk)
  }
  return Buffer.concat(chunks).toString()
}
