import Denque from 'denque'
import { Cancelled, MillraceError } from '../../base/errors.js'
import type { Clock } from '../../base/runtime.js'
import { type Deferred, deferred, ignore, onAbort } from '../../base/waiting.js'
import type { OutgoingMessage } from '../../topic/messages.js'
import { sendFailed } from './losses.js'
import type { BackgroundSettings } from './options.js'
import { type Original, type Parcel, totalWeight } from './parcels.js'
import type { Receipt } from './receipt.js'

/** A background producer had no room for a call's messages. None of them was taken. */
export class BufferFull extends MillraceError {
  readonly maxBufferBytes: number

  constructor({ maxBufferBytes, maxWaitMs }: { maxBufferBytes: number; maxWaitMs: number }) {
    const waited = maxWaitMs > 0 ? ` after ${maxWaitMs} ms` : ''
    super('BUFFER_FULL', `The producer's buffer of ${maxBufferBytes} bytes is full: no room${waited}`)
    this.maxBufferBytes = maxBufferBytes
  }
}

/** One call of `send` or `deliver`. */
export interface Offer<Value> {
  readonly messages: readonly OutgoingMessage<Value>[]
  readonly firstSequence: number
  readonly receipt: Receipt<Value> | undefined
  /** A promise while an async codec is at work. */
  readonly parcels: readonly Parcel<Value>[] | Promise<readonly Parcel<Value>[]>
}

interface Waiter<Value> {
  readonly offer: Offer<Value>
  readonly outcome: Deferred<void>
  parcels: readonly Parcel<Value>[] | undefined
  weight: number
  admitted: number
  isOverdue: boolean
  hasLeft: boolean
  stopWatching(): void
}

/** Counts the bytes that a producer holds, and lets calls in, first come, first served. */
export class SendBuffer<Value> {
  bytes = 0
  readonly #clock: Clock
  readonly #settings: BackgroundSettings
  readonly #accept: (parcel: Parcel<Value>) => void
  readonly #line = new Denque<Waiter<Value>>()

  constructor(clock: Clock, settings: BackgroundSettings, accept: (parcel: Parcel<Value>) => void) {
    this.#clock = clock
    this.#settings = settings
    this.#accept = accept
  }

  /** Takes the messages at once, or returns a promise of their turn. */
  admit(offer: Offer<Value>, signal: AbortSignal | undefined): Promise<void> | undefined {
    const { parcels } = offer
    if (parcels instanceof Promise || !this.#line.isEmpty() || !this.#hasRoom(totalWeight(parcels))) {
      return this.#wait(offer, signal)
    }
    for (const parcel of parcels) this.#take(parcel)
    return undefined
  }

  release(bytes: number): void {
    this.bytes -= bytes
    this.#serve()
  }

  /** Resolves once every call made so far is in or refused. Undefined if they all are. */
  lineServed(): Promise<void> | undefined {
    if (this.#line.isEmpty()) return undefined
    return this.#wait({ messages: [], firstSequence: 0, receipt: undefined, parcels: [] }).catch(ignore)
  }

  /** Refuses all who wait, and returns their messages. */
  turnAway(cause: unknown): Original<Value>[] {
    const waiters = this.#line.toArray().filter(({ hasLeft }) => !hasLeft)
    this.#line.clear()
    return waiters.flatMap((waiter) => this.#handBack(waiter, cause))
  }

  #wait(offer: Offer<Value>, signal?: AbortSignal): Promise<void> {
    const { maxWaitMs } = this.#settings
    const waiter: Waiter<Value> = {
      offer,
      outcome: deferred(),
      parcels: undefined,
      weight: 0,
      admitted: 0,
      isOverdue: maxWaitMs === 0,
      hasLeft: false,
      stopWatching: ignore,
    }
    const giveUp = (error: unknown): void => {
      this.#refuse(waiter, error)
      this.#serve()
    }
    const expire = (): void => {
      waiter.isOverdue = true
      this.#serve()
    }
    const encoded = (parcels: readonly Parcel<Value>[]): void => {
      waiter.parcels = parcels
      waiter.weight = totalWeight(parcels)
      this.#serve()
    }
    this.#line.push(waiter)
    const cancelTimer =
      maxWaitMs > 0 && maxWaitMs < Infinity ? this.#clock.setTimer(maxWaitMs, expire) : ignore
    const stopListening = onAbort(signal, (fired) => giveUp(new Cancelled(fired)))
    waiter.stopWatching = () => {
      cancelTimer()
      stopListening()
    }
    if (waiter.hasLeft) cancelTimer()
    if (offer.parcels instanceof Promise) offer.parcels.then(encoded, giveUp)
    else encoded(offer.parcels)
    return waiter.outcome.promise
  }

  /** All wait equally long, so the first in line is always the first to be overdue. */
  #serve(): void {
    for (let first = this.#line.peekFront(); first; first = this.#line.peekFront()) {
      if (first.hasLeft) this.#line.shift()
      else if (!first.parcels) return
      else if (this.#letIn(first, first.parcels)) this.#dismiss(first).resolve()
      else if (first.isOverdue) this.#refuse(first, new BufferFull(this.#settings))
      else return
    }
  }

  /** A call goes in whole. Only one that is larger than the buffer, and may wait, goes in piece by piece. */
  #letIn(waiter: Waiter<Value>, parcels: readonly Parcel<Value>[]): boolean {
    const { maxBufferBytes, maxWaitMs } = this.#settings
    const isPiecemeal = waiter.weight > maxBufferBytes && maxWaitMs > 0
    if (!isPiecemeal && !this.#hasRoom(waiter.weight)) return false
    for (let next = parcels[waiter.admitted]; next; next = parcels[++waiter.admitted]) {
      if (!this.#hasRoom(next.weight)) return false
      this.#take(next)
    }
    return true
  }

  #hasRoom(weight: number): boolean {
    return this.bytes + weight <= this.#settings.maxBufferBytes
  }

  #take(parcel: Parcel<Value>): void {
    this.bytes += parcel.weight
    this.#accept(parcel)
  }

  #refuse(waiter: Waiter<Value>, error: unknown): void {
    if (waiter.hasLeft) return
    if (waiter.admitted > 0) this.#handBack(waiter, error)
    else this.#dismiss(waiter).reject(error)
  }

  /** Tells the caller which of its messages did not get in. */
  #handBack(waiter: Waiter<Value>, cause: unknown): Original<Value>[] {
    const { messages, firstSequence, receipt } = waiter.offer
    const originals = messages
      .map((message, index) => ({ message, sequence: firstSequence + index, weight: 0 }))
      .slice(waiter.admitted)
    const loss = { originals, isUnconfirmed: false, cause }
    const outcome = this.#dismiss(waiter)
    if (receipt) {
      // The receipt waits for the part that did get in, and then gives the whole account.
      receipt.fail(loss)
      outcome.resolve()
    } else outcome.reject(sendFailed([loss]))
    return originals
  }

  #dismiss(waiter: Waiter<Value>): Deferred<void> {
    waiter.hasLeft = true
    waiter.stopWatching()
    return waiter.outcome
  }
}
