import PQueue from 'p-queue'
import { messageOf } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { ignore } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
import { tokenOf } from '../format/message.js'
import type { Checkpoint, Mark } from '../format/ops.js'
import { bestCut, lowestPointer } from '../state/pointers.js'
import { snapshotBytes } from '../state/snapshot.js'
import { copyForward } from './copy-forward.js'
import type { JobLog } from './job-log.js'
import type { Draft } from './packing.js'
import type { ReplicaEvents } from './replica.js'

/** After a burst, the last snapshots describe a backlog that has gone. This long later they are replaced. */
const QUIET_MS = 10_000
const AFTER_FAILURE_MS = 5000

type Snapshot = Mark & Pick<Checkpoint, 'hash' | 'floor'> & { readonly frames: Uint8Array[] }

/** Keeps a job log small: snapshots, copying forward what pins old records, and trimming. */
export class Upkeep {
  readonly #log: JobLog
  readonly #chores = new PQueue({ concurrency: 1 })
  #notBefore = 0
  #cancelQuietCheck = ignore

  constructor(log: JobLog) {
    this.#log = log
  }

  get idle(): Promise<void> {
    return this.#chores.onIdle()
  }

  /**
   * Starts a round once replaying the records since the last mark would cost more than a snapshot, and at least
   * `everyBytes`. That keeps the cost for each record constant, however large the state.
   */
  consider(everyBytes: number): void {
    const { replica, limits } = this.#log
    const { state } = replica
    if (limits.isMendingDue) this.#inBackground(() => limits.mend())
    if (state.ledger.replayCost < everyBytes || state.ledger.replayCost < snapshotBytes(state)) return
    this.#inBackground(async () => {
      const previous = state.ledger.latestMark
      if (!(await this.#checkpoint())) return
      // What has outlived a whole round is likely to stay.
      await copyForward(this.#log, previous, everyBytes / 4)
      this.#checkWhenQuiet(everyBytes)
    })
  }

  /** Leaves the log as small as it can be now. */
  compact(): Promise<void> {
    return this.#chores.add(() => this.#compact())
  }

  close(): void {
    this.#notBefore = Infinity
    this.#cancelQuietCheck()
  }

  #inBackground(chore: () => Promise<void>): void {
    const { clock, logger } = this.#log.runtime
    if (this.#chores.pending > 0 || clock.monotonic() < this.#notBefore) return
    this.#chores.add(chore).catch((error: unknown) => {
      if (this.#notBefore === Infinity) return
      this.#notBefore = clock.monotonic() + AFTER_FAILURE_MS
      logger.warn(`Upkeep of ${show(this.#log.name)} failed and will be tried again: ${messageOf(error)}`, {
        error,
      })
    })
  }

  #checkWhenQuiet(everyBytes: number): void {
    const before = this.#log.replica.state.ledger.bytes
    const check = (): void => {
      const { state } = this.#log.replica
      const { bytes, milestones } = state.ledger
      if (bytes - before > everyBytes / 16) {
        this.#checkWhenQuiet(everyBytes)
        return
      }
      const keptBytes = bytes - (milestones[0]?.[1] ?? 0)
      const { gain, liveBytes } = bestCut(state, state.position)
      if (gain > everyBytes || keptBytes > 2 * (liveBytes + everyBytes))
        this.#inBackground(() => this.#compact())
    }
    this.#cancelQuietCheck()
    if (this.#notBefore === Infinity) return
    this.#cancelQuietCheck = this.#log.runtime.clock.setTimer(QUIET_MS, check, { background: true })
  }

  async #compact(): Promise<void> {
    await this.#log.current()
    await this.#log.limits.mend()
    await copyForward(this.#log, Infinity, 0)
    // Trimming spares what the last two checkpoints need.
    for (let accepted = 0; accepted < 2; ) if (await this.#checkpoint()) accepted++
  }

  /** False if another process got there first. */
  async #checkpoint(): Promise<boolean> {
    const { topic, snapshots, replica, choreWriter } = this.#log
    const snapshot = await this.#takeSnapshot()
    if (!snapshot) return false
    const { frames, ...named } = snapshot
    const firstPart = await snapshots.write(snapshot.token, frames)
    if (
      !(await choreWriter.say<'checkpoint'>({ op: 'checkpoint', ...named, firstPart, parts: frames.length }))
    )
      return false
    const { checkpoints, floor } = replica.state.ledger
    const ours = checkpoints.at(-1)
    if (ours?.token !== snapshot.token) return true
    await snapshots.announce(checkpoints)
    if (!(await snapshots.holds(ours))) {
      throw new BrokerError(
        'unavailable',
        `The snapshot just written to ${snapshots.topic.name} cannot be read back`,
      )
    }
    if (checkpoints.length < 2) return true
    await topic.trim(0, floor)
    await snapshots.topic.trim(0, Math.min(...checkpoints.map((checkpoint) => checkpoint.firstPart)))
    return true
  }

  async #takeSnapshot(): Promise<Snapshot | undefined> {
    const { replica, choreWriter } = this.#log
    const draft: Draft<'mark'> = { op: { op: 'mark', after: replica.state.ledger.latestMark } }
    let snapshot: Snapshot | undefined
    const onMark = (...[mark, keep]: ReplicaEvents['marked']): void => {
      if (!draft.sent || tokenOf(draft.sent) !== mark.token) return
      const frames: Uint8Array[] = []
      const floor = lowestPointer(replica.state)
      keep.frames = frames
      keep.onHash = (hash) => {
        snapshot = { ...mark, hash, floor, frames }
      }
    }
    replica.on('marked', onMark)
    try {
      const [isAccepted] = await choreWriter.write([draft])
      // The verdict can be read while the replica is still hashing.
      if (isAccepted && !snapshot) await replica.readTo(0)
      return snapshot
    } finally {
      replica.off('marked', onMark)
    }
  }
}
