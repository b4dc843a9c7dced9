import { isIP } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import type { Redis } from 'ioredis'
import { messageOf } from '../../base/errors.js'
import type { Clock } from '../../base/runtime.js'
import { deferred, ignore } from '../../base/waiting.js'
import { BrokerError, isTransient } from '../../retry/failures.js'
import type { TlsOptions } from '../contract.js'
import { errorFromReply, isReply, Refused } from './failures.js'
import type { Script } from './lua.js'
import { type Address, type Login, showAddress } from './url.js'

export type Argument = string | number | Buffer

export interface ConnectionSettings {
  readonly Redis: typeof Redis
  readonly clock: Clock
  readonly tls: TlsOptions | undefined
  readonly login: Login | undefined
  readonly database: number
  readonly connectTimeoutMs: number
  readonly requestTimeoutMs: number
}

/** What a server says of itself. */
export type Greeting = Readonly<Record<'version' | 'mode' | 'role', string | undefined>>

/** A flat reply of names and values. */
export function fieldsOf(reply: unknown): Record<string, string | undefined> {
  const texts = (reply as unknown[]).map(String)
  return Object.fromEntries(texts.flatMap((name, at) => (at % 2 === 0 ? [[name, texts[at + 1]]] : [])))
}

/**
 * One socket, used until it fails. The driver neither queues, resends nor reconnects, so that we know of every
 * request whether it left. Text in replies comes as buffers.
 */
export class Connection {
  readonly address: Address
  /** Rejects as `unavailable` or `unauthorized`. */
  readonly ready: Promise<Greeting>
  readonly ended: Promise<void>
  onMessage: (channel: string, text: string) => void = ignore
  readonly #redis: Redis
  readonly #settings: ConnectionSettings
  readonly #scriptsSent = new Set<Script>()
  readonly #end = deferred()
  #endedBy: Error | undefined

  constructor(address: Address, settings: ConnectionSettings) {
    const { host, port } = address
    this.address = address
    this.#settings = settings
    this.ended = this.#end.promise
    this.#redis = new settings.Redis({
      host,
      port,
      tls:
        settings.tls && ({ servername: isIP(host) ? undefined : host, ...settings.tls } as ConnectionOptions),
      protocol: 2,
      maintNotifications: 'disabled',
      lazyConnect: true,
      retryStrategy: null,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      disableClientInfo: true,
      connectTimeout: 0,
      disconnectTimeout: 0,
    })
    this.#redis
      .on('error', (error: Error) => this.close(error))
      .on('end', () => this.close(new Error('the connection was closed')))
      .on('moved', () => this.close(new Error('a slot has moved')))
      .on('smessage', (channel: string, text: string) => this.onMessage(channel, text))
    this.ready = this.#open()
  }

  get isOpen(): boolean {
    return this.#endedBy === undefined
  }

  send<Reply>(command: string, args: Argument[] = []): Promise<Reply> {
    const { stream } = this.#redis
    if (this.#endedBy || !stream.writable) return Promise.reject(this.#unreachable())
    // What is sent in one turn of the event loop leaves in one write.
    if (!stream.writableCorked) {
      stream.cork()
      process.nextTick(() => stream.uncork())
    }
    const { clock, requestTimeoutMs } = this.#settings
    return new Promise((resolve, reject) => {
      const cancelTimer = clock.setTimer(requestTimeoutMs, () => {
        const silence = `no answer came within ${requestTimeoutMs} ms`
        reject(new BrokerError('deadline-exceeded', `Asked ${this.#name}, but ${silence}`))
        this.close(new Error(silence))
      })
      this.#redis.callBuffer(command, args).then(
        (reply) => {
          cancelTimer()
          resolve(reply as Reply)
        },
        (error: Error) => {
          cancelTimer()
          reject(this.#classify(error))
        },
      )
    })
  }

  async run<Reply>(script: Script, keys: readonly string[], args: readonly Argument[]): Promise<Reply> {
    if (this.#scriptsSent.has(script)) {
      try {
        return await this.send('evalsha', [script.sha, keys.length, ...keys, ...args])
      } catch (error) {
        if (!isReply(error, 'NOSCRIPT')) throw error
      }
    }
    this.#scriptsSent.add(script)
    return this.send('eval', [script.source, keys.length, ...keys, ...args])
  }

  /** Requests in flight fail as `aborted`. */
  close(reason: Error): void {
    if (this.#endedBy) return
    this.#endedBy = reason
    this.#redis.disconnect()
    this.#redis.stream?.destroy()
    this.#end.resolve()
  }

  get #name(): string {
    return `Redis at ${showAddress(this.address)}`
  }

  async #open(): Promise<Greeting> {
    const { clock, connectTimeoutMs, database } = this.#settings
    const cancelTimer = clock.setTimer(connectTimeoutMs, () =>
      this.close(new Error(`no answer came within ${connectTimeoutMs} ms`)),
    )
    try {
      await Promise.race([this.#redis.connect().catch((error: Error) => this.close(error)), this.ended])
      if (this.#endedBy) throw this.#unreachable()
      const greeting = await this.#greet()
      if (database !== 0 && greeting.mode !== 'sentinel') await this.send('select', [database])
      return greeting
    } catch (error) {
      this.close(error as Error)
      // Nothing that the caller asked for has left yet.
      throw isTransient(error) && error.unconfirmed ? this.#unreachable() : error
    } finally {
      cancelTimer()
    }
  }

  async #greet(): Promise<Greeting> {
    const { login } = this.#settings
    const [auth, hello] = await Promise.allSettled([
      login && this.send('auth', [login.username, login.password]),
      this.send('hello', [2]),
    ])
    const greeting = hello.status === 'fulfilled' ? (fieldsOf([hello.value].flat()) as Greeting) : undefined
    // Sentinels are often open although their primaries are not.
    if (auth.status === 'rejected' && greeting?.mode !== 'sentinel') {
      const { reason } = auth
      if (!(reason instanceof Refused) || reason.failure === 'unavailable') throw reason
      // The rest of the reply may quote the request.
      throw new BrokerError(
        'unauthorized',
        `${this.#name} did not accept the user and password (${reason.reply})`,
      )
    }
    if (greeting) return greeting
    const { reason } = hello as PromiseRejectedResult
    if (!isReply(reason, 'NOAUTH')) throw reason
    throw new BrokerError('unauthorized', `${this.#name} needs a password, as in redis://user:password@host`)
  }

  #unreachable(): BrokerError {
    const cause = this.#endedBy ?? new Error('the connection was closed')
    // A host with several addresses fails with one error for each.
    const why = messageOf(cause instanceof AggregateError ? cause.errors[0] : cause)
    return new BrokerError('unavailable', `Cannot reach ${this.#name}: ${why}`, { cause })
  }

  #classify(error: Error): Error {
    if (error.name === 'ReplyError') return errorFromReply(this.address, error.message)
    const cause = this.#endedBy ?? new Error(error.message)
    return new BrokerError('aborted', `Asked ${this.#name}, but got no answer: ${cause.message}`, { cause })
  }
}
