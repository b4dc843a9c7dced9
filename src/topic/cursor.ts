import { MillraceError } from '../base/errors.js'
import { show } from '../base/options.js'
import type { StoredRecord } from '../brokers/contract.js'
import type { TopicLog } from './log.js'

export type OutOfRangePolicy = 'earliest' | 'latest' | 'fail'

export interface Gap {
  readonly partition: number
  /** Where reading should have gone on. */
  readonly requested: number
  /** What the partition holds: from `start` up to, not including, `end`. */
  readonly start: number
  readonly end: number
}

/** The next message to read is gone, or lies past the end of the partition. */
export class OffsetOutOfRange extends MillraceError implements Gap {
  readonly partition: number
  readonly requested: number
  readonly start: number
  readonly end: number

  constructor(topic: string, { partition, requested, start, end }: Gap) {
    const problem =
      requested < start
        ? `offsets ${requested} to ${start - 1} were removed unread`
        : `offset ${requested} is past its end, ${end}`
    super('OFFSET_OUT_OF_RANGE', `In partition ${partition} of ${show(topic)}, ${problem}`)
    this.partition = partition
    this.requested = requested
    this.start = start
    this.end = end
  }
}

export interface GapHandling {
  readonly onOutOfRange: OutOfRangePolicy
  readonly onGap?: (gap: Gap & { resumedAt: number }) => void
}

/** A place in one partition that moves on as it is read, and never jumps in silence. */
export class Cursor {
  position: number
  readonly partition: number
  readonly #log: TopicLog
  readonly #handling: GapHandling
  // At first, and after any failure: a broker that restarted may have lost its tail.
  #isInDoubt = true

  constructor(log: TopicLog, partition: number, position: number, handling: GapHandling) {
    this.#log = log
    this.partition = partition
    this.position = position
    this.#handling = handling
  }

  async read(
    limits: { maxCount: number; maxBytes: number; waitMs: number },
    signal?: AbortSignal,
  ): Promise<StoredRecord[]> {
    if (this.#isInDoubt) await this.#mendIfOutOfRange(signal)
    this.#isInDoubt = true
    const records = await this.#log.read(
      { partition: this.partition, offset: this.position, ...limits },
      { signal },
    )
    // Some brokers leave harmless gaps, so only the partition's bounds can tell.
    const moved = records[0]?.offset !== this.position && (await this.#mendIfOutOfRange(signal))
    this.#isInDoubt = false
    if (moved) return []
    this.position = (records.at(-1)?.offset ?? this.position - 1) + 1
    return records
  }

  async #mendIfOutOfRange(signal: AbortSignal | undefined): Promise<boolean> {
    const { partition, position: requested } = this
    const end = await this.#log.end(partition, { signal })
    if (requested === end) return false
    const start = await this.#log.start(partition, { signal })
    if (requested >= start && requested < end) return false
    const gap = { partition, requested, start, end }
    const error = new OffsetOutOfRange(this.#log.name, gap)
    if (this.#handling.onOutOfRange === 'fail') throw error
    this.position = this.#handling.onOutOfRange === 'earliest' ? start : end
    this.#log.runtime.logger.warn(`${error.message}. Reading goes on at ${this.position}`, gap)
    this.#handling.onGap?.({ ...gap, resumedAt: this.position })
    return true
  }
}
