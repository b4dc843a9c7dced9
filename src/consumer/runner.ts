import { marked } from '../base/callers.js'
import { TimedOut } from '../base/errors.js'
import { callable, duration, onlyKnown, wholeNumber } from '../base/options.js'
import { abortable, Breather, type Cancellable, ignore, sleep, withAnySignal } from '../base/waiting.js'
import type { StoredRecord } from '../brokers/contract.js'
import { type RetryOptions, RetryPolicy } from '../retry/policy.js'
import type { Codec } from '../topic/codecs.js'
import type { TopicLog } from '../topic/log.js'
import { decodeOne, isUndecodable, type Message, undecodable } from '../topic/messages.js'
import type { Claim } from './claim.js'
import { FailurePolicy, type OnFailure } from './failures.js'
import type { ConsumerSettings } from './options.js'
import type { Session } from './session.js'
import { Window } from './window.js'

export interface HandlerContext {
  /** Fires when the partition is lost, at the handler's deadline, or at the close deadline. */
  readonly signal: AbortSignal
  /** Starts at 1. */
  readonly attempt: number
}

export type MessageHandler<Value> = (message: Message<Value>, context: HandlerContext) => unknown

export interface RunOptions<Value> extends Cancellable {
  /** Handlers at once, in order per key. By default each partition runs one at a time, beside the others. */
  readonly concurrency?: number | undefined
  /** For a handler that throws. One try by default. */
  readonly retry?: RetryOptions | undefined
  /** After the last try, and for a message that cannot be decoded. @default 'stop' */
  readonly onFailure?: OnFailure<Value> | undefined
  /** A try that takes longer counts as failed, and its signal fires. None by default. */
  readonly timeoutMs?: number | undefined
}

/** Runs a handler over a session's claims. */
export class Runner<Value> {
  /** How the handler appears to `isAwaitedBy`. */
  readonly handlerName: string
  readonly #codec: Codec<never, Value>
  readonly #handler: MessageHandler<Value>
  readonly #log: TopicLog
  readonly #concurrency: number
  readonly #perPartition: number
  readonly #retry: RetryPolicy
  readonly #policy: FailurePolicy<Value>
  readonly #timeoutMs: number
  readonly #breather: Breather
  readonly #windows = new WeakMap<Claim, { window: Window; generation: number }>()
  #running = 0
  #turn = 0

  constructor(
    log: TopicLog,
    codec: Codec<never, Value>,
    settings: ConsumerSettings<Value>,
    handler: MessageHandler<Value>,
    options: RunOptions<Value>,
  ) {
    onlyKnown('run()', options, ['concurrency', 'retry', 'onFailure', 'timeoutMs', 'signal'])
    const { concurrency } = options
    this.#log = log
    this.#codec = codec
    const { name, run } = marked(callable('handler', handler))
    this.handlerName = name
    this.#handler = run
    this.#concurrency = concurrency === undefined ? Infinity : wholeNumber('concurrency', concurrency, 1)
    this.#perPartition = concurrency ?? 1
    this.#retry = new RetryPolicy(options.retry)
    this.#policy = new FailurePolicy(log, settings.group, options.onFailure ?? settings.onFailure)
    this.#timeoutMs = duration('timeoutMs', options.timeoutMs ?? Infinity, 1)
    this.#breather = new Breather(log.runtime.clock)
  }

  async run(session: Session<Value>): Promise<void> {
    while (!session.isStopping) {
      const since = session.pulse.version
      this.#dispatch(session)
      await session.pulse.wait({ since })
    }
    await session.ended
  }

  /** Each free slot goes to the partition with the fewest handlers, so that a slow one cannot take them all. */
  #dispatch(session: Session<Value>): void {
    while (this.#running < this.#concurrency) {
      const { claims } = session
      const first = claims.length > 0 ? this.#turn++ % claims.length : 0
      const inTurn =
        claims.length > 1 ? [...claims.slice(first), ...claims.slice(0, first)].sort(byActive) : claims
      if (!inTurn.some((claim) => this.#startOne(session, claim))) return
    }
  }

  #startOne(session: Session<Value>, claim: Claim): boolean {
    if (claim.active >= this.#perPartition || !session.mayDeliver(claim)) return false
    let current = this.#windows.get(claim)
    if (current?.generation !== claim.generation) {
      // After a seek, what still runs from before it may hold a key.
      if (claim.active > 0) return false
      const window = new Window(session.settings.readAheadBytes, claim.finishedAhead)
      current = { window, generation: claim.generation }
      this.#windows.set(claim, current)
    }
    const record = current.window.next(claim)
    if (record) void this.#process(session, claim, current.window, record)
    return record !== undefined
  }

  async #process(session: Session<Value>, claim: Claim, window: Window, record: StoredRecord): Promise<void> {
    const { generation } = claim
    this.#running++
    claim.active++
    if ((await this.#handle(session, claim, record)) && generation === claim.generation) {
      const next = window.finish(record)
      if (next !== undefined) claim.advance(next, generation)
    }
    claim.leave()
    const pause = this.#breather.pause()
    if (pause) await pause
    this.#running--
    this.#dispatch(session)
  }

  /** Whether the message is done with. If not, a seek has passed it or its partition's next owner gets it. */
  async #handle(session: Session<Value>, claim: Claim, record: StoredRecord): Promise<boolean> {
    const { generation } = claim
    const decoding = decodeOne(this.#codec, claim.partition, record)
    const message = decoding instanceof Promise ? await decoding : decoding
    if (isUndecodable(message)) {
      return session.settleFailure(this.#policy, claim, { ...message, message: undefined, attempts: 0 })
    }
    const { clock, random } = this.#log.runtime
    for (let attempt = 1; claim.isAccepting && claim.generation === generation; attempt++) {
      try {
        await this.#callHandler(message, claim.signal, attempt)
        return true
      } catch (error) {
        if (claim.signal.aborted) return false
        if (attempt >= this.#retry.maxAttempts) {
          const failure = { ...undecodable(claim.partition, record, error), message, attempts: attempt }
          return session.settleFailure(this.#policy, claim, failure)
        }
        const backoffMs = this.#retry.backoffMs(attempt, random())
        await sleep(clock, backoffMs, { signal: claim.draining, pacing: true }).catch(ignore)
      }
    }
    return false
  }

  #callHandler(message: Message<Value>, lost: AbortSignal, attempt: number): unknown {
    if (this.#timeoutMs === Infinity) return this.#handler(message, { signal: lost, attempt })
    const deadline = new AbortController()
    const expire = (): void => deadline.abort(new TimedOut('The handler', this.#timeoutMs))
    const cancel = this.#log.runtime.clock.setTimer(this.#timeoutMs, expire)
    const call = async (signal: AbortSignal): Promise<unknown> => this.#handler(message, { signal, attempt })
    return withAnySignal([lost, deadline.signal], (signal) => abortable(call(signal), signal))
      .catch((error: unknown) => Promise.reject(deadline.signal.reason ?? error))
      .finally(cancel)
  }
}

function byActive(a: Claim, b: Claim): number {
  return a.active - b.active
}
