import { callerOf } from '../base/callers.js'
import { duration, onlyKnown, wholeNumber } from '../base/options.js'
import { Breather, type Cancellable } from '../base/waiting.js'
import type { Codec } from '../topic/codecs.js'
import {
  type Decoded,
  decodeOne,
  isUndecodable,
  type Message,
  type UndecodableMessage,
} from '../topic/messages.js'
import type { Claim } from './claim.js'
import { FailurePolicy } from './failures.js'
import type { Session } from './session.js'

export interface BatchOptions extends Cancellable {
  /** @default 1000 */
  readonly maxMessages?: number | undefined
  /** How long a partial batch waits to fill. @default 0 */
  readonly maxWaitMs?: number | undefined
}

/** Messages of one partition, in order. */
export interface Batch<Value> {
  readonly partition: number
  readonly messages: Message<Value>[]
  readonly invalid: UndecodableMessage[]
  /** Where reading goes on after this batch. */
  readonly nextOffset: number
  /** Fires when the partition is lost, after which this batch can no longer be committed. */
  readonly signal: AbortSignal
}

/** Joins the group on behalf of the function that holds the loop. */
type Join<Value> = (looper: string | undefined) => Session<Value>

/**
 * What both loops share: the item in hand counts as handled when the next is asked for. Written by hand,
 * since an async generator costs a third of the throughput.
 */
abstract class Loop<Value, Item> implements AsyncIterableIterator<Item> {
  protected readonly codec: Codec<never, Value>
  readonly #start: Join<Value>
  #session: Session<Value> | undefined
  #breather: Breather | undefined
  #inHand: Claim | undefined
  #generation = 0
  #nextOffset = 0
  /** Only under a test clock. */
  #endBody: (() => void) | undefined

  constructor(codec: Codec<never, Value>, start: Join<Value>) {
    this.codec = codec
    this.#start = start
  }

  [Symbol.asyncIterator](): this {
    return this
  }

  async next(): Promise<IteratorResult<Item, undefined>> {
    this.#session ??= this.#start(callerOf(this.next))
    const session = this.#session
    this.#breather ??= new Breather(session.log.runtime.clock)
    this.putDown(true)
    const pause = this.#breather.pause()
    if (pause) await pause
    while (!session.isStopping) {
      const taking = this.take(session)
      const value = taking instanceof Promise ? await taking : taking
      if (value === undefined) continue
      // Decoding may have taken a while, and a seek or a loss since then makes the item stale.
      if (taking === value || this.#isCurrent()) return { value, done: false }
      this.putDown(false)
    }
    await session.ended
    return { value: undefined, done: true }
  }

  async return(): Promise<IteratorReturnResult<undefined>> {
    this.putDown(false)
    await this.#session?.stop()
    return { value: undefined, done: true }
  }

  /** The next item, or nothing after waiting for a change. */
  protected abstract take(session: Session<Value>): Item | undefined | Promise<Item | undefined>

  protected pickUp(claim: Claim, nextOffset: number): void {
    // Something is still in hand only if calls of `next` overlap.
    this.#inHand?.leave()
    claim.active++
    this.#inHand = claim
    this.#generation = claim.generation
    this.#nextOffset = nextOffset
    this.#session?.log.runtime.clock.track?.(
      new Promise<void>((end) => {
        this.#endBody = end
      }),
    )
  }

  protected putDown(isHandled: boolean): void {
    if (isHandled) this.#inHand?.advance(this.#nextOffset, this.#generation)
    this.#inHand?.leave()
    this.#inHand = undefined
    this.#endBody?.()
  }

  #isCurrent(): boolean {
    return this.#inHand?.generation === this.#generation && this.#inHand.isAccepting
  }
}

export class MessageLoop<Value> extends Loop<Value, Message<Value>> {
  #policy: FailurePolicy<Value> | undefined

  protected take(session: Session<Value>): Message<Value> | undefined | Promise<Message<Value> | undefined> {
    const claim = session.nextReady()
    if (!claim) return session.pulse.wait() as Promise<undefined>
    const record = claim.take()
    if (!record) return undefined
    this.pickUp(claim, record.offset + 1)
    const decoded = decodeOne(this.codec, claim.partition, record)
    return decoded instanceof Promise || isUndecodable(decoded)
      ? this.#resolve(session, claim, decoded)
      : decoded
  }

  async #resolve(
    session: Session<Value>,
    claim: Claim,
    decoding: Decoded<Value> | Promise<Decoded<Value>>,
  ): Promise<Message<Value> | undefined> {
    const decoded = await decoding
    if (!isUndecodable(decoded)) return decoded
    this.#policy ??= new FailurePolicy(session.log, session.settings.group, session.settings.onFailure)
    this.putDown(
      await session.settleFailure(this.#policy, claim, { ...decoded, message: undefined, attempts: 0 }),
    )
    return undefined
  }
}

export class BatchLoop<Value> extends Loop<Value, Batch<Value>> {
  readonly #maxMessages: number
  readonly #maxWaitMs: number

  constructor(codec: Codec<never, Value>, start: Join<Value>, options: BatchOptions) {
    super(codec, start)
    onlyKnown('batches()', options, ['maxMessages', 'maxWaitMs', 'signal'])
    this.#maxMessages = wholeNumber('maxMessages', options.maxMessages ?? 1000, 1)
    this.#maxWaitMs = duration('maxWaitMs', options.maxWaitMs ?? 0)
  }

  protected take(session: Session<Value>): Batch<Value> | undefined | Promise<Batch<Value> | undefined> {
    const now = session.log.runtime.clock.monotonic()
    let timeoutMs = Infinity
    const claim = session.nextReady(({ feed }) => {
      if (!feed || feed.isFull || feed.length >= this.#maxMessages) return true
      const leftMs = feed.filledAt + this.#maxWaitMs - now
      timeoutMs = Math.min(timeoutMs, leftMs)
      return leftMs <= 0
    })
    if (!claim) return session.pulse.wait({ timeoutMs }) as Promise<undefined>

    const decoded: (Decoded<Value> | Promise<Decoded<Value>>)[] = []
    let nextOffset = 0
    let isAsync = false
    while (decoded.length < this.#maxMessages) {
      const record = claim.take()
      if (!record) break
      const message = decodeOne(this.codec, claim.partition, record)
      isAsync ||= message instanceof Promise
      decoded.push(message)
      nextOffset = record.offset + 1
    }
    if (decoded.length === 0) return undefined
    this.pickUp(claim, nextOffset)
    const toBatch = (all: Decoded<Value>[]): Batch<Value> => {
      const invalid = all.filter(isUndecodable)
      const messages = (
        invalid.length === 0 ? all : all.filter((each) => !isUndecodable(each))
      ) as Message<Value>[]
      return { partition: claim.partition, messages, invalid, nextOffset, signal: claim.signal }
    }
    return isAsync ? Promise.all(decoded).then(toBatch) : toBatch(decoded as Decoded<Value>[])
  }
}
