import Denque from 'denque'
import type { Clock } from '../../base/runtime.js'
import { Breather, type Deferred, deferred, ignore, sleep } from '../../base/waiting.js'
import type { TopicLog } from '../../topic/log.js'
import type { Sender } from '../sending.js'
import { Copier } from './copier.js'
import type { BackgroundSettings } from './options.js'
import type { Parcel } from './parcels.js'

// A batch times out as one, so its messages must be close in age: within this share of the timeout.
const AGE_SPREAD = 0.05

/** The messages of one request. It goes on filling while it waits for its turn. */
export interface PendingBatch<Value> {
  readonly partition: number
  readonly parcels: Parcel<Value>[]
  readonly copier: Copier
  readonly settled: Deferred<void>
  bytes: number
  /** When it stopped lingering, on the monotonic clock. */
  dueAt: number | undefined
  /** When its delivery timeout starts: once it is due and has its last message. */
  timedFrom: number
  isSealed: boolean
  stopLingering(): void
}

/** Gathers parcels into batches, and sends each partition's batches one at a time, in order. */
export class Lanes<Value> {
  readonly #log: TopicLog
  readonly #clock: Clock
  readonly #sender: Sender
  readonly #settings: BackgroundSettings
  readonly #dispatch: (batch: PendingBatch<Value>) => Promise<void>
  /** For each partition, its batches. The first is being sent if it is due. */
  readonly #lanes: Denque<PendingBatch<Value>>[]
  readonly #breather: Breather
  #catchingUp: Promise<void> | undefined
  #unkeyed: PendingBatch<Value> | undefined
  #hurried = 0

  constructor(
    log: TopicLog,
    sender: Sender,
    settings: BackgroundSettings,
    dispatch: (batch: PendingBatch<Value>) => Promise<void>,
  ) {
    this.#log = log
    this.#clock = log.runtime.clock
    this.#sender = sender
    this.#settings = settings
    this.#dispatch = dispatch
    this.#breather = new Breather(this.#clock)
    this.#lanes = Array.from({ length: log.partitions }, () => new Denque())
  }

  add(parcel: Parcel<Value>): void {
    const batch =
      parcel.partition === undefined ? this.#anyBatch(parcel) : this.#batchIn(parcel.partition, parcel)
    parcel.record = batch.copier.copy(parcel.record)
    batch.bytes += parcel.record.size
    const count = batch.parcels.push(parcel)
    if (count >= this.#sender.batchLength || batch.bytes >= this.#sender.batchBytes) this.#seal(batch)
  }

  /** A turn of the event loop for a caller that sends without a break, which would otherwise starve the requests. */
  pause(): Promise<void> | undefined {
    return this.#catchingUp ?? this.#breather.pause()
  }

  /** Stops lingering until `admitted` resolves, then waits for every batch that there is. */
  async drain(admitted: Promise<void> | undefined): Promise<void> {
    if (admitted) {
      this.#hurried++
      this.#sealAll()
      await admitted
      this.#hurried--
    }
    await Promise.all(this.#sealAll().map(({ settled }) => settled.promise))
  }

  #sealAll(): PendingBatch<Value>[] {
    const newest = this.#lanes.flatMap((lane) => lane.peekBack() ?? [])
    for (const batch of newest) this.#seal(batch)
    return newest
  }

  /** Unkeyed messages fill one batch, then move on to the next partition. */
  #anyBatch(parcel: Parcel<Value>): PendingBatch<Value> {
    if (!this.#unkeyed || !this.#makeRoom(this.#unkeyed, parcel)) {
      this.#unkeyed = this.#batchIn(this.#log.nextPartition(), parcel)
    }
    return this.#unkeyed
  }

  #batchIn(partition: number, parcel: Parcel<Value>): PendingBatch<Value> {
    const lane = this.#laneOf(partition)
    const newest = lane.peekBack()
    if (newest && this.#makeRoom(newest, parcel)) return newest
    const batch: PendingBatch<Value> = {
      partition,
      parcels: [],
      copier: new Copier(),
      settled: deferred(),
      bytes: 0,
      dueAt: undefined,
      timedFrom: 0,
      isSealed: false,
      stopLingering: ignore,
    }
    const { lingerMs, isLingerPacing: pacing } = this.#settings
    const waitMs = this.#hurried > 0 ? 0 : lingerMs
    batch.stopLingering = this.#clock.setTimer(waitMs, () => this.#makeDue(batch), { pacing })
    lane.push(batch)
    return batch
  }

  /** Whether the batch takes the parcel. One that does not is sealed. */
  #makeRoom(batch: PendingBatch<Value>, { record }: Parcel<Value>): boolean {
    if (!batch.isSealed && this.#sender.fits(batch.parcels.length, batch.bytes, record)) {
      if (batch.dueAt === undefined) return true
      const now = this.#clock.monotonic()
      if (now - batch.dueAt <= this.#settings.deliveryTimeoutMs * AGE_SPREAD) {
        batch.timedFrom = now
        return true
      }
    }
    this.#seal(batch)
    return false
  }

  #seal(batch: PendingBatch<Value>): void {
    if (batch.isSealed) return
    batch.isSealed = true
    this.#makeDue(batch)
    if (this.#laneOf(batch.partition).length === 1) return
    // The caller is outrunning the broker, and a backlog costs more to collect than a pause does.
    this.#catchingUp ??= sleep(this.#clock, 0).then(() => {
      this.#catchingUp = undefined
    })
  }

  #makeDue(batch: PendingBatch<Value>): void {
    if (batch.dueAt !== undefined) return
    batch.stopLingering()
    batch.dueAt = batch.timedFrom = this.#clock.monotonic()
    const lane = this.#laneOf(batch.partition)
    if (lane.peekFront() === batch) void this.#sendAllDue(lane)
  }

  async #sendAllDue(lane: Denque<PendingBatch<Value>>): Promise<void> {
    for (let batch = lane.peekFront(); batch?.dueAt !== undefined; batch = lane.peekFront()) {
      // Keeps the broker's work, and the listeners that it calls, out of the caller's `send`.
      await undefined
      batch.isSealed = true
      await this.#dispatch(batch)
      lane.shift()
      if (this.#unkeyed === batch) this.#unkeyed = undefined
      batch.settled.resolve()
    }
  }

  #laneOf(partition: number): Denque<PendingBatch<Value>> {
    return this.#lanes[partition] as Denque<PendingBatch<Value>>
  }
}
