import type { StoredRecord } from '../../brokers/contract.js'
import { BrokerError } from '../../retry/failures.js'
import type { TopicLog } from '../../topic/log.js'
import { fingerprint, type Landmark } from '../format/message.js'

// One read is applied without a pause, so it is kept to a few milliseconds of work.
const READ_BYTES = 2 ** 20
const READ_COUNT = 512
const EMPTY_READS = 3

/** The topics of a job log have one partition each. */
export function readFrom(
  log: TopicLog,
  offset: number,
  maxCount = READ_COUNT,
  maxBytes = READ_BYTES,
): Promise<StoredRecord[]> {
  return log.read({ partition: 0, offset, maxCount, maxBytes, waitMs: 0 })
}

/**
 * The same, for an offset that should hold a message. An empty answer is asked again: Iggy gives one for a read
 * that failed inside it, as well as for offsets that it skipped after a crash.
 */
export async function readHeld(
  log: TopicLog,
  offset: number,
  maxCount?: number,
  maxBytes?: number,
): Promise<StoredRecord[]> {
  for (let tries = 1; ; tries++) {
    const records = await readFrom(log, offset, maxCount, maxBytes)
    if (records.length > 0 || tries === EMPTY_READS) return records
  }
}

/** Reads from exactly that offset. Undefined only if the message there is surely gone. */
export async function readAt(
  log: TopicLog,
  offset: number,
  maxCount?: number,
  maxBytes?: number,
): Promise<StoredRecord[] | undefined> {
  let records = await readFrom(log, offset, maxCount, maxBytes)
  if (records.length === 0) {
    if (offset >= (await log.end(0)) || offset < (await log.start(0))) return undefined
    records = await readHeld(log, offset, maxCount, maxBytes)
  }
  if (records.length > 0) return records[0]?.offset === offset ? records : undefined
  throw new BrokerError(
    'unavailable',
    `The broker gave nothing for offset ${offset} of ${log.name}, which it holds`,
  )
}

/**
 * The messages after the landmark. Undefined if the log no longer continues from it: a trim has passed it, or
 * the log lost its tail. Each read starts at the landmark itself, so that one answer proves both.
 */
export async function readAfter(
  log: TopicLog,
  last: Landmark | undefined,
  expectMore: boolean,
): Promise<StoredRecord[] | undefined> {
  if (!last) return (await readAt(log, 0)) ?? ((await log.start(0)) === 0 ? [] : undefined)
  const overlapping = await readHeld(log, last.offset, READ_COUNT, last.size + READ_BYTES)
  if (!isSame(overlapping[0], last)) return undefined
  if (overlapping.length > 1 || !expectMore) return overlapping.slice(1)
  // The next message may be too large to come second. Then the proof has to follow the read.
  const large = await readHeld(log, last.offset + 1, 1)
  return isSame((await readHeld(log, last.offset, 1))[0], last) ? large : undefined
}

function isSame(record: StoredRecord | undefined, last: Landmark): boolean {
  return (
    record?.offset === last.offset &&
    record.timestamp === last.timestamp &&
    record.payload.length === last.size &&
    fingerprint(record.payload) === last.fingerprint
  )
}
