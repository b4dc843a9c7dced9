import { messageOf } from '../../base/errors.js'
import type { Runtime } from '../../base/runtime.js'
import { endsWithin } from '../../base/waiting.js'
import type { Connection } from './connection.js'
import { pragmaNumber } from './schema.js'

// One transaction removes no more than this, so that the lock and the event loop are held briefly.
const STEP_BATCHES = 1000
const STEP_BYTES = 4 * 2 ** 20
const STEP_PAGES = 512
const SWEEP_INTERVAL_MS = { least: 100, most: 60_000 }
const CATCH_UP_MS = 250
const CHECKPOINT_RETRY_MS = 1000

/** A batch goes if it meets any one of these. */
interface Cut {
  readonly partitionId: number
  readonly belowOffset: number
  readonly beforeTime: number
  readonly keepBytes: number
}

interface SweptPartition {
  readonly id: number
  readonly isDeleted: 0 | 1
  readonly retentionMs: number | null
  readonly keepBytes: number | null
}

/** Applies retention, clears away deleted topics and returns the space to the file system. */
export class Sweeper {
  readonly #connection: Connection
  readonly #runtime: Runtime
  #cancelTimer: (() => void) | undefined
  #dueAt = Infinity
  #owesCheckpoint = false
  #closed = false

  constructor(connection: Connection, runtime: Runtime) {
    this.#connection = connection
    this.#runtime = runtime
  }

  /** Makes sure that a sweep starts within the delay. */
  schedule(delayMs: number = SWEEP_INTERVAL_MS.least): void {
    const { clock } = this.#runtime
    const dueAt = clock.monotonic() + delayMs
    if (this.#closed || dueAt >= this.#dueAt) return
    this.#cancelTimer?.()
    this.#dueAt = dueAt
    const start = (): void => {
      this.#dueAt = Infinity
      void this.#sweepOrWarn()
    }
    this.#cancelTimer = clock.setTimer(delayMs, start, { background: true })
  }

  /** Sweeps now and waits a little for it, or a process that lives for one send would never apply retention. */
  async catchUp(): Promise<void> {
    await endsWithin(this.#runtime.clock, CATCH_UP_MS, this.#sweepOrWarn())
  }

  async sweep(signal?: AbortSignal): Promise<void> {
    const partitions = await this.#connection.read(() => this.#partitionsToSweep(), signal)
    let removed = false
    for (const { id, isDeleted, retentionMs, keepBytes } of partitions) {
      const cut = {
        partitionId: id,
        belowOffset: isDeleted ? Infinity : 0,
        beforeTime: this.#runtime.clock.now() - (retentionMs ?? Infinity),
        keepBytes: keepBytes ?? Infinity,
      }
      if (await this.#remove(cut, signal)) removed = true
      if (isDeleted) {
        await this.#connection.write(() =>
          this.#connection.sql('DELETE FROM partitions WHERE id = ?').run(id),
        )
      } else {
        const { least, most } = SWEEP_INTERVAL_MS
        this.schedule(Math.min(Math.max((retentionMs ?? Infinity) / 10, least), most))
      }
    }
    if (removed) await this.#shrink(signal)
    else if (this.#owesCheckpoint) await this.#checkpoint(signal)
  }

  async trim(partitionId: number, belowOffset: number, signal?: AbortSignal): Promise<void> {
    const cut = { partitionId, belowOffset, beforeTime: -Infinity, keepBytes: Infinity }
    if (await this.#remove(cut, signal)) await this.#shrink(signal)
  }

  close(): void {
    this.#closed = true
    this.#cancelTimer?.()
  }

  async #sweepOrWarn(): Promise<void> {
    try {
      await this.sweep()
    } catch (error) {
      if (this.#closed) return
      this.#runtime.logger.warn(`Retention failed and will be tried again: ${messageOf(error)}`, { error })
      this.schedule(SWEEP_INTERVAL_MS.most)
    }
  }

  #partitionsToSweep(): SweptPartition[] {
    return this.#connection
      .sql<SweptPartition>(
        `SELECT p.id, t.id IS NULL AS isDeleted, t.retention_ms AS retentionMs,
           t.retention_bytes / (SELECT max(number) + 1 FROM partitions WHERE topic_id = t.id) AS keepBytes
         FROM partitions p LEFT JOIN topics t ON t.id = p.topic_id
         WHERE t.id IS NULL OR t.retention_ms IS NOT NULL OR t.retention_bytes IS NOT NULL`,
      )
      .all()
  }

  async #remove(cut: Cut, signal: AbortSignal | undefined): Promise<boolean> {
    const connection = this.#connection
    let removed = false
    // Looking first keeps an idle sweep from taking the write lock.
    while ((await connection.read(() => this.#nextStep(cut), signal)).bytes > 0) {
      removed = true
      await connection.write(() => {
        const { end, bytes } = this.#nextStep(cut)
        connection
          .sql('DELETE FROM batches WHERE partition_id = ? AND end_offset <= ?')
          .run(cut.partitionId, end)
        connection.sql('UPDATE partitions SET bytes = bytes - ? WHERE id = ?').run(bytes, cut.partitionId)
      }, signal)
    }
    return removed
  }

  #nextStep(cut: Cut): { end: number; bytes: number } {
    const oldest = this.#connection
      .sql<{ end: number; timestamp: number; bytes: number; total: number; partitionEnd: number }>(
        `SELECT b.end_offset AS "end", b.timestamp, length(b.data) AS bytes,
           p.bytes AS total, p.end_offset AS partitionEnd
         FROM partitions p JOIN batches b ON b.partition_id = p.id
         WHERE p.id = ? ORDER BY b.end_offset LIMIT ${STEP_BATCHES}`,
      )
      .iterate(cut.partitionId)
    const step = { end: 0, bytes: 0 }
    for (const batch of oldest) {
      // Size alone never takes the newest batch, or a large message could go before anyone saw it.
      const isSurplus = batch.total - step.bytes > cut.keepBytes && batch.end < batch.partitionEnd
      const goes = isSurplus || batch.end <= cut.belowOffset || batch.timestamp < cut.beforeTime
      if (!goes || step.bytes >= STEP_BYTES) break
      step.end = batch.end
      step.bytes += batch.bytes
    }
    return step
  }

  async #shrink(signal: AbortSignal | undefined): Promise<void> {
    const { db } = this.#connection
    const vacuumSome = (): boolean => {
      const free = pragmaNumber(db, 'freelist_count')
      db.exec(`PRAGMA incremental_vacuum(${STEP_PAGES})`)
      return free > STEP_PAGES && pragmaNumber(db, 'freelist_count') < free
    }
    while (await this.#connection.write(vacuumSome, signal));
    await this.#checkpoint(signal)
  }

  async #checkpoint(signal: AbortSignal | undefined): Promise<void> {
    this.#owesCheckpoint = !(await this.#connection.checkpoint(signal))
    if (this.#owesCheckpoint) this.schedule(CHECKPOINT_RETRY_MS)
  }
}
