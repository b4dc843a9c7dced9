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
import { traced } from './telemetry.js'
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

/** A claim's messages since its last seek. */
interface Lane {
  readonly claim: Claim
  readonly generation: number
  readonly window: Window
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
  readonly #lanes = new WeakMap<Claim, Lane>()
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
    const { name, run } = marked(traced(log, settings.group, callable('handler', handler)))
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

  #dispatch(session: Session<Value>): void {
    while (this.#running < this.#concurrency) {
      const next = this.#leastBusy(session)
      if (!next) return
      const processing = this.#process(session, next)
      this.#log.runtime.clock.track?.(processing)
    }
  }

  /** Each free slot goes to the partition with the fewest handlers, so that a slow one cannot take them all. */
  #leastBusy(session: Session<Value>): Lane | undefined {
    const { claims } = session
    let best: Lane | undefined
    let fewest = this.#perPartition
    for (let step = 1, from = this.#turn; step <= claims.length && fewest > 0; step++) {
      const turn = (from + step) % claims.length
      const claim = claims[turn] as Claim
      const lane =
        claim.active < fewest && session.mayDeliver(claim) ? this.#laneOf(claim, session) : undefined
      if (!lane?.window.hasReady(claim)) continue
      best = lane
      fewest = claim.active
      this.#turn = turn
    }
    return best
  }

  #laneOf(claim: Claim, { settings }: Session<Value>): Lane | undefined {
    const { generation } = claim
    const current = this.#lanes.get(claim)
    if (current?.generation === generation) return current
    // After a seek, what still runs from before it may hold a key.
    if (claim.active > 0) return undefined
    const lane = { claim, generation, window: new Window(settings.readAheadBytes, claim.finishedAhead) }
    this.#lanes.set(claim, lane)
    return lane
  }

  async #process(session: Session<Value>, { claim, generation, window }: Lane): Promise<void> {
    const record = window.start()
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
        // A test clock that skipped the waits of an endless retry would never come to rest.
        const pacing = this.#retry.maxAttempts < Infinity
        await sleep(clock, backoffMs, { signal: claim.draining, pacing }).catch(ignore)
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
