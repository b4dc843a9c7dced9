import { InvalidOption, messageOf } from '../../base/errors.js'
import { oneOf, onlyKnown } from '../../base/options.js'
import { abortable, type Cancellable } from '../../base/waiting.js'
import { exactJson } from '../../topic/exact-json.js'
import { Content, type JobContent } from '../content.js'
import { span } from '../enqueue/checks.js'
import { LeaseLost } from '../errors.js'
import { JOB_LIMITS } from '../limits.js'
import { encodeResult, resultOf } from '../outcomes.js'
import type { Lease } from './lease.js'
import type { Settler } from './settler.js'

/** One attempt at a job, as its handler gets it. */
export interface Job<Payload = unknown> extends JobContent<Payload> {
  /** 1 the first time. */
  readonly attempt: number
  /** Fires on a lost lease, a cancel, a timeout or the worker's close deadline. Its reason says which. */
  readonly signal: AbortSignal
  /** Stores a JSON value of up to 4 KiB, which `get` shows. Resolves with whether it was stored. */
  progress(value: unknown): Promise<boolean>
  /** What the jobs in `after` returned, in that order. */
  parentResults(): Promise<unknown[]>
}

export interface NackOptions extends Cancellable {
  /** Text or an error, kept as the job's last error. */
  readonly reason?: unknown
  /** `default` is the job's backoff. A job with no attempts left is dead-lettered. @default 'default' */
  readonly retry?: 'default' | 'dead-letter' | { readonly afterMs: number } | undefined
}

/** A job from `reserve`. Nothing renews its lease, and each call rejects with `LeaseLost` once it has gone. */
export interface ReservedJob<Payload = unknown> extends Job<Payload> {
  /** On the broker's clock. */
  readonly leaseExpiresAt: number
  /** Completes the job, with a JSON value as its result. */
  ack(result?: unknown, options?: Cancellable): Promise<void>
  nack(options?: NackOptions): Promise<void>
  /** Makes the lease last this long from now. */
  extend(leaseMs: number, options?: Cancellable): Promise<void>
  /** Hands the job back at no cost in attempts. */
  release(options?: Cancellable): Promise<void>
}

export class RunningJob extends Content implements Job {
  readonly attempt: number
  readonly #lease: Lease
  readonly #settler: Settler

  constructor(lease: Lease, settler: Settler) {
    super(lease, lease.body)
    this.attempt = lease.attempt
    this.#lease = lease
    this.#settler = settler
  }

  get signal(): AbortSignal {
    return this.#lease.signal
  }

  /** It rejects only for a bad value, so that a handler need not await it. */
  async progress(value: unknown): Promise<boolean> {
    const json = storable('progress', () => exactJson(value))
    const bytes = Buffer.byteLength(json)
    if (bytes > JOB_LIMITS.progressBytes) {
      throw new InvalidOption('progress', `takes ${bytes} bytes and the limit is ${JOB_LIMITS.progressBytes}`)
    }
    return this.#settler.progress(this.#lease, json).catch(() => false)
  }

  async parentResults(): Promise<unknown[]> {
    const results: unknown[] = []
    for (const id of this.after) results.push(resultOf(id, await this.#settler.log.bodies.of(id, 'outcome')))
    return results
  }
}

export class LeasedJob extends RunningJob implements ReservedJob {
  readonly #lease: Lease
  readonly #settler: Settler
  #isSettled = false

  constructor(lease: Lease, settler: Settler) {
    super(lease, settler)
    this.#lease = lease
    this.#settler = settler
  }

  get leaseExpiresAt(): number {
    return this.#lease.expiresAt
  }

  async ack(result?: unknown, { signal }: Cancellable = {}): Promise<void> {
    const body = storable('result', () => encodeResult(result))
    await this.#settle(async () => {
      return !(await abortable(this.#settler.ack(this.#lease, body).refused, signal)).includes(this.id)
    })
  }

  async nack(options: NackOptions = {}): Promise<void> {
    if (options instanceof Error) throw new InvalidOption('nack()', 'takes an error as { reason: error }')
    onlyKnown('nack()', options, ['reason', 'retry', 'signal'])
    const { reason = 'No reason was given', retry = 'default' } = options
    if (typeof retry === 'object') span('retry.afterMs', retry?.afterMs)
    else oneOf('retry', retry, ['default', 'dead-letter'])
    await this.#settle(
      async () => (await this.#settler.nack(this.#lease, { error: reason, retry }, options)) !== 'lost',
    )
  }

  async extend(leaseMs: number, options: Cancellable = {}): Promise<void> {
    const lost = await this.#settler.extend([this.#lease], span('leaseMs', leaseMs, 1), options)
    if (lost.length > 0) this.#throwLost()
  }

  release(options: Cancellable = {}): Promise<void> {
    return this.#settle(async () => (await this.#settler.release([this.#lease], options)).length === 0)
  }

  async #settle(write: () => Promise<boolean>): Promise<void> {
    // The state accepts a repeat, for the sake of a caller who never heard the first answer. This one did.
    if (this.#isSettled) throw new LeaseLost(this.id, 'settled')
    if (!(await write())) this.#throwLost()
    this.#isSettled = true
  }

  #throwLost(): never {
    const error = this.#lease.lost(this.#settler.log.replica.state)
    this.#lease.abort(error)
    throw error
  }
}

function storable(what: string, encode: () => string): string {
  try {
    return encode()
  } catch (cause) {
    throw new InvalidOption(what, `cannot be stored: ${messageOf(cause)}`, { cause })
  }
}
