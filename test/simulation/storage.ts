import { NO_HEADERS, type OutgoingRecord, type StoredRecord } from '../../src/brokers/contract.js'

/** One topic of the simulated broker. It keeps what was trimmed, for the observer's eyes only. */
export class StoredTopic {
  all: StoredRecord[] = []
  end = 0
  trimmedBelow = 0
  /** Reads that wait for a message. */
  readonly waiters = new Set<() => void>()
  onStored = (_: StoredRecord) => {}

  get start() {
    return this.read(0, 1, 1)[0]?.offset ?? this.end
  }

  append(records: readonly OutgoingRecord[], timestamp: number) {
    const baseOffset = this.end
    for (const { key, headers = NO_HEADERS, payload } of records) {
      const record = { offset: this.end++, timestamp, key, headers, payload: Buffer.from(payload) }
      this.all.push(record)
      this.onStored(record)
    }
    for (const wake of this.waiters) wake()
    return baseOffset
  }

  read(offset: number, maxCount: number, maxBytes: number) {
    const from = Math.max(offset, this.trimmedBelow)
    const first = this.all.findLastIndex((record) => record.offset < from) + 1
    let bytes = 0
    return this.all.slice(first, first + maxCount).filter(({ payload }, index) => {
      bytes += payload.length
      return index === 0 || bytes <= maxBytes
    })
  }

  trim(belowOffset: number) {
    this.trimmedBelow = Math.max(this.trimmedBelow, Math.min(belowOffset, this.end))
  }

  /** Some brokers give the lost offsets to new messages, and some skip them. */
  loseTail(from: number, reusesOffsets: boolean) {
    this.all = this.all.filter(({ offset }) => offset < from)
    if (reusesOffsets || from === 0) this.end = from
  }
}
