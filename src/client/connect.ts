import { InvalidOption } from '../base/errors.js'
import { callable, duration, oneOf, onlyKnown, show } from '../base/options.js'
import { type Logger, type Runtime, systemRuntime } from '../base/runtime.js'
import { type Cancellable, throwIfCancelled } from '../base/waiting.js'
import type { Broker, TlsOptions } from '../brokers/contract.js'
import { type RetryOptions, RetryPolicy } from '../retry/policy.js'
import { Link } from '../topic/link.js'
import { Client } from './client.js'
import { brokerFor } from './urls.js'

export interface ConnectOptions extends Cancellable {
  /** For requests made through this client. One try by default. */
  readonly retry?: RetryOptions | undefined
  /** `durable` means that an acknowledged write is on disk. @default 'durable' */
  readonly durability?: 'durable' | 'relaxed' | undefined
  readonly tls?: boolean | TlsOptions | undefined
  /** By default, warnings and errors go to standard error. */
  readonly logger?: Logger | undefined
  /** Whether a missing file or stream is made. @default true */
  readonly create?: boolean | undefined
  /** @default 5000 */
  readonly connectTimeoutMs?: number | undefined
  /** The longest wait for an answer, or for a busy file. @default 30000 */
  readonly requestTimeoutMs?: number | undefined
  /** Hosts that may be dialled when a server names them, besides those in the URL's domain. */
  readonly allowedHosts?: readonly string[] | undefined
}

/** Opens the broker that the URL names. */
export async function connect(url: string, options: ConnectOptions = {}): Promise<Client> {
  onlyKnown('connect()', options, [
    'retry',
    'durability',
    'tls',
    'logger',
    'create',
    'connectTimeoutMs',
    'requestTimeoutMs',
    'allowedHosts',
    'signal',
  ])
  if (options.logger)
    for (const level of ['info', 'warn', 'error'] as const) callable(`logger.${level}`, options.logger[level])
  const retry = new RetryPolicy(options.retry)
  const runtime = systemRuntime(options.logger)
  return new Client(new Link(await openBroker(url, runtime, options), runtime, retry))
}

/** @internal */
export async function openBroker(
  url: string,
  runtime: Runtime,
  options: ConnectOptions = {},
): Promise<Broker> {
  const settings = {
    runtime,
    durability: oneOf('durability', options.durability ?? 'durable', ['durable', 'relaxed']),
    create: oneOf('create', options.create ?? true, [true, false]),
    tls: options.tls,
    connectTimeoutMs: duration('connectTimeoutMs', options.connectTimeoutMs ?? 5000, 1),
    requestTimeoutMs: duration('requestTimeoutMs', options.requestTimeoutMs ?? 30_000, 1),
    allowedHosts: checkHosts(options.allowedHosts ?? []),
    signal: options.signal,
  }
  const open = await brokerFor(url)
  throwIfCancelled(options.signal)
  return open(url, settings)
}

/** A lone string would pass for a list, and allow every host that is a part of it. */
function checkHosts(hosts: readonly string[]): readonly string[] {
  if (Array.isArray(hosts) && hosts.every((host) => typeof host === 'string')) return hosts
  throw new InvalidOption('allowedHosts', `must be an array of host names, not ${show(hosts)}`)
}
