import { Cancelled, Closed, messageOf } from '../../base/errors.js'
import { ignore, onAbort } from '../../base/waiting.js'
import { BrokerError, isTransient } from '../../retry/failures.js'
import type { BrokerSettings } from '../contract.js'
import type { Connection } from './connection.js'
import { requestFailure } from './failures.js'

const MAX_WAITING = 100_000

interface Call {
  run(connection: Connection): Promise<unknown>
  readonly timeoutMs: number
  resolve(value: unknown): void
  reject(error: unknown): void
  cancelTimer(): void
}

/**
 * Requests in line for one connection, which is opened when first needed and again after it ends. They wait
 * here and not in the SDK, so that we know for certain which have left.
 */
export class Lane {
  readonly #dial: () => Promise<Connection>
  readonly #settings: BrokerSettings
  readonly #width: number
  readonly #waiting = new Set<Call>()
  readonly #sent = new Set<Call>()
  #connection: Connection | undefined
  #isDialling = false
  #closedBy: Error | undefined

  /** `width` is how many requests the SDK can have out on one connection. */
  constructor(dial: () => Promise<Connection>, settings: BrokerSettings, width = 1) {
    this.#dial = dial
    this.#settings = settings
    this.#width = width
  }

  get hasRoom(): boolean {
    return this.#sent.size + this.#waiting.size < this.#width
  }

  /** `run` makes one request. `heldMs` is how long the server may hold it on purpose. */
  call<T>(run: (connection: Connection) => Promise<T>, signal?: AbortSignal, heldMs = 0): Promise<T> {
    if (this.#closedBy) return Promise.reject(this.#closedBy)
    if (signal?.aborted) return Promise.reject(new Cancelled(signal))
    if (this.#waiting.size >= MAX_WAITING) {
      return Promise.reject(new BrokerError('overloaded', `${MAX_WAITING} requests are waiting for Iggy`))
    }
    const { runtime, requestTimeoutMs } = this.#settings
    let stopListening = ignore
    const answer = new Promise<T>((resolve, reject) => {
      const call: Call = { run, timeoutMs: requestTimeoutMs + heldMs, resolve, reject, cancelTimer: ignore }
      stopListening = onAbort(signal, (fired) => this.#abandon(call, new Cancelled(fired)))
      this.#waiting.add(call)
      this.#advance()
      if (!this.#waiting.has(call)) return
      call.cancelTimer = runtime.clock.setTimer(requestTimeoutMs, () => {
        const problem = `A request waited ${requestTimeoutMs} ms for its turn with Iggy, and was not sent`
        this.#abandon(call, new BrokerError(this.#isDialling ? 'unavailable' : 'overloaded', problem))
      })
    })
    return signal ? answer.finally(stopListening) : answer
  }

  close(reason: Error = new Closed('client')): void {
    this.#closedBy ??= reason
    for (const call of [...this.#waiting, ...this.#sent]) {
      call.cancelTimer()
      this.#abandon(call, reason)
    }
    this.#connection?.close()
  }

  /** Stops the caller's wait. A request that has left keeps its place until it is answered. */
  #abandon(call: Call, reason: unknown): void {
    if (this.#waiting.delete(call)) {
      call.cancelTimer()
      call.reject(reason)
    } else {
      call.reject(
        new BrokerError('cancelled', `${messageOf(reason)}, after the request had left`, { cause: reason }),
      )
    }
  }

  #advance(): void {
    for (const call of this.#waiting) {
      if (this.#sent.size >= this.#width) return
      if (!this.#connection?.isOpen) return void this.#redial()
      this.#waiting.delete(call)
      void this.#send(call, this.#connection)
    }
  }

  async #redial(): Promise<void> {
    if (this.#isDialling) return
    this.#isDialling = true
    try {
      this.#connection = await this.#dial()
      if (this.#closedBy) this.#connection.close()
    } catch (error) {
      for (const call of this.#waiting) this.#abandon(call, error)
    }
    this.#isDialling = false
    this.#advance()
  }

  async #send(call: Call, connection: Connection): Promise<void> {
    this.#sent.add(call)
    call.cancelTimer()
    // Some bad requests get no answer at all, and a late one would be taken for the next request's.
    call.cancelTimer = this.#settings.runtime.clock.setTimer(call.timeoutMs, () => {
      call.reject(new BrokerError('deadline-exceeded', `Iggy did not answer within ${call.timeoutMs} ms`))
      connection.close()
    })
    try {
      call.resolve(await call.run(connection))
    } catch (error) {
      const failure = requestFailure(error)
      // A new login finds the leader, and is free of any write that the SDK holds as unresolved.
      if (isTransient(failure)) connection.close()
      call.reject(failure)
    }
    call.cancelTimer()
    this.#sent.delete(call)
    this.#advance()
  }
}
