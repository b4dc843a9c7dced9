import type { Checkpoint, Mark } from '../format/ops.js'

const MARKS_KEPT = 4
const MILESTONE_BYTES = 256 * 1024

/** What it costs a replica to move one job, as the bytes that it could have read in the same time. */
export const STEP_COST = 64

/** The log's account of itself: how much was written where, and which snapshots count. */
export class Ledger {
  /** Of all messages ever applied. */
  bytes = 0
  /** What replaying everything since the latest mark would cost. */
  replayCost = 0
  /** Now and then, an offset and the value of `bytes` before it. */
  milestones: [offset: number, bytes: number][] = [[0, 0]]
  marks: Mark[] = []
  /** The last two accepted, the newer last. */
  checkpoints: (Checkpoint & { readonly offset: number })[] = []

  get latestMark(): number {
    return this.marks.at(-1)?.position ?? -1
  }

  /** Nothing below this offset of the job log is needed. */
  get floor(): number {
    return this.checkpoints.length < 2 ? 0 : Math.min(...this.checkpoints.map(({ floor }) => floor))
  }

  count(offset: number, size: number): void {
    const [, bytes] = this.milestones.at(-1) ?? [0, 0]
    if (this.bytes - bytes >= MILESTONE_BYTES) this.milestones.push([offset, this.bytes])
    this.bytes += size
    this.replayCost += size + STEP_COST
  }

  mark(after: number, mark: Mark): boolean {
    if (after !== this.latestMark) return false
    this.marks = [...this.marks, mark].slice(-MARKS_KEPT)
    this.replayCost = 0
    return true
  }

  accept({ token, position, hash, firstPart, parts, floor }: Checkpoint, offset: number): boolean {
    // A mark that went with a lost tail is not among ours, and its snapshot describes another history.
    if (!this.marks.some((mark) => mark.token === token && mark.position === position)) return false
    if (position <= (this.checkpoints.at(-1)?.position ?? -1)) return false
    const checkpoint = { token, position, hash, firstPart, parts, floor, offset }
    this.checkpoints = [...this.checkpoints, checkpoint].slice(-2)
    const firstNeeded = this.milestones.findLastIndex(([at]) => at <= this.floor)
    this.milestones = this.milestones.slice(Math.max(firstNeeded, 0))
    return true
  }
}
