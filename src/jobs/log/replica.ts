import { createHash } from 'node:crypto'
import { Emitter } from '../../base/emitter.js'
import { invariant } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { Breather, ignore, Pulse, sleep } from '../../base/waiting.js'
import type { StoredRecord } from '../../brokers/contract.js'
import type { TopicLog } from '../../topic/log.js'
import type { Mark } from '../format/ops.js'
import { applyMessage } from '../state/apply.js'
import { saveState } from '../state/snapshot.js'
import type { JobState } from '../state/state.js'
import { BrokerClock } from './broker-clock.js'
import { loadState } from './loading.js'
import { readAfter } from './reading.js'
import type { Notice, SnapshotStore } from './snapshot-store.js'

// A broker may describe an end that no message reaches, after a crash that skipped offsets.
const EMPTY_READS = 3

export interface ReplicaEvents {
  /** A message with bodies was applied. */
  bodies: [record: StoredRecord]
  /** The state stands at an accepted mark. To get the snapshot, listen and fill `keep`. */
  marked: [mark: Mark, keep: { frames?: Uint8Array[]; onHash?: (hash: string) => void }]
  /** The state is a new object, and offsets may mean other messages than before. */
  loaded: []
  changed: []
}

/** This process's copy of the state. It reads the log when asked to, and never drifts from it. */
export class Replica extends Emitter<ReplicaEvents> {
  readonly changed: Pulse
  readonly clock: BrokerClock
  readonly #log: TopicLog
  readonly #snapshots: SnapshotStore
  readonly #breather: Breather
  #state: JobState | undefined
  /** Set while the state is known to be wrong or cut off from the log. It is served until a new one is whole. */
  #reload: { from?: Notice } | undefined = {}
  #step: Promise<boolean> | undefined
  #hashes: (Mark & { hash: string })[] = []
  #reportedSkips = 0

  constructor(log: TopicLog, snapshots: SnapshotStore) {
    super(log.runtime.logger)
    this.#log = log
    this.#snapshots = snapshots
    this.#breather = new Breather(log.runtime.clock)
    this.changed = new Pulse(log.runtime.clock)
    this.clock = new BrokerClock(log.runtime.clock)
  }

  get isLoaded(): boolean {
    return this.#state !== undefined
  }

  /** Do not hold it across an await: a reload replaces it. */
  get state(): JobState {
    invariant(this.#state, 'the replica to be loaded')
    return this.#state
  }

  /** Applies all that was stored before the call. */
  async catchUp(): Promise<JobState> {
    await this.readTo(await this.#log.end(0))
    return this.state
  }

  /** Applies the log up to that offset, or to its end if it has lost its tail. It always checks with the broker. */
  async readTo(offset: number): Promise<void> {
    // A read that is under way may have left before the caller's message was stored.
    if (this.#step) await this.#step.catch(ignore)
    let end = offset
    for (let emptyReads = 0; ; ) {
      this.#step ??= this.#takeStep(end).finally(() => {
        this.#step = undefined
      })
      const progressed = await this.#step
      if (this.#reload) continue
      if (this.state.position >= end) return
      if (progressed) continue
      end = Math.min(end, await this.#log.end(0))
      if (this.state.position >= end || ++emptyReads === EMPTY_READS) return
      await sleep(this.#log.runtime.clock, 10 * emptyReads, { pacing: true })
    }
  }

  async #takeStep(end: number): Promise<boolean> {
    if (this.#reload) await this.#load(this.#reload.from)
    else {
      const records = await readAfter(this.#log, this.state.last, this.state.position < end)
      if (records?.length === 0) return false
      if (!records) return this.#distrust('info', 'no longer continues from the last record read here')
      await this.#applyAll(records)
    }
    this.clock.observe(this.state.now)
    this.#reportSkips()
    this.emit('changed')
    this.changed.notify()
    return true
  }

  async #load(from: Notice | undefined): Promise<void> {
    this.#state = await loadState(this.#log, this.#snapshots, from)
    this.#reload = undefined
    this.#hashes = []
    this.emit('loaded')
  }

  async #applyAll(records: readonly StoredRecord[]): Promise<void> {
    const { state } = this
    for (const record of records) {
      if (applyMessage(state, record)?.bodyCount) this.emit('bodies', record)
      const { marks, checkpoints } = state.ledger
      if (marks.at(-1)?.position === record.offset) await this.#hashAt(marks.at(-1) as Mark)
      const checkpoint = checkpoints.at(-1)
      if (checkpoint?.offset === record.offset && !this.#agreesWith(checkpoint)) {
        this.#distrust(
          'error',
          `has a checkpoint at ${checkpoint.position} that differs from the state here`,
          checkpoint,
        )
        return
      }
      const pause = this.#breather.pause()
      if (pause) await pause
    }
  }

  // Nothing is applied meanwhile, but the event loop goes on.
  async #hashAt(mark: Mark): Promise<void> {
    const keep: ReplicaEvents['marked'][1] = {}
    this.emit('marked', mark, keep)
    const hasher = createHash('sha256')
    for (const frame of saveState(this.state)) {
      hasher.update(frame)
      keep.frames?.push(frame)
      await this.#breather.pause()
    }
    const hash = hasher.digest('hex')
    this.#hashes = [...this.#hashes.slice(-3), { ...mark, hash }]
    keep.onHash?.(hash)
  }

  #agreesWith({ token, hash }: Notice): boolean {
    return this.#hashes.every((ours) => ours.token !== token || ours.hash === hash)
  }

  #distrust(level: 'info' | 'error', why: string, from?: Notice): true {
    this.#log.runtime.logger[level](`The job log ${show(this.#log.name)} ${why}. Loading it again`)
    this.#reload = { from }
    return true
  }

  #reportSkips(): void {
    const { skipped } = this.state
    // Each doubling, so that a stream of foreign messages does not flood the logger.
    if (skipped === 0 || skipped < 2 * this.#reportedSkips) return
    this.#reportedSkips = skipped
    const message = `Skipped ${skipped} message(s) in ${show(this.#log.name)} that are no job records`
    this.#log.runtime.logger.warn(message, { skipped })
  }
}
