import type { StoredRecord } from '../../brokers/contract.js'
import { BrokerError } from '../../retry/failures.js'
import type { TopicLog } from '../../topic/log.js'
import { fingerprint } from '../format/message.js'
import type { Landmark } from '../state/state.js'

// One read is applied without a pause, so it is kept to a few milliseconds of work.
const READ_BYTES = 2 ** 20
const READ_COUNT = 512

/** The topics of a job log have one partition each. */
export function readFrom(
  log: TopicLog,
  offset: number,
  maxCount = READ_COUNT,
  maxBytes = READ_BYTES,
): Promise<StoredRecord[]> {
  return log.read({ partition: 0, offset, maxCount, maxBytes, waitMs: 0 })
}

/** Reads from exactly that offset. Undefined if the message there is gone. */
export async function readAt(
  log: TopicLog,
  offset: number,
  maxCount: number,
  maxBytes: number,
): Promise<StoredRecord[] | undefined> {
  const records = await readFrom(log, offset, maxCount, maxBytes)
  if (records.length > 0) return records[0]?.offset === offset ? records : undefined
  if (offset >= (await log.end(0)) || offset < (await log.start(0))) return undefined
  // Either it has just been written, or the read failed inside the broker, which Iggy reports as empty.
  const again = await readFrom(log, offset, maxCount, maxBytes)
  if (again.length > 0) return again[0]?.offset === offset ? again : undefined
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
  if (!last) {
    const records = await readFrom(log, 0)
    return (records[0]?.offset ?? (await log.start(0))) === 0 ? records : undefined
  }
  const overlapping = await readAt(log, last.offset, READ_COUNT, last.size + READ_BYTES)
  if (!overlapping || !isSame(overlapping[0], last)) return undefined
  if (overlapping.length > 1 || !expectMore) return overlapping.slice(1)
  // The next message may be too large to come second. Then the proof has to follow the read.
  const large = await readFrom(log, last.offset + 1, 1)
  return isSame((await readAt(log, last.offset, 1, 1))?.[0], last) ? large : undefined
}

function isSame(record: StoredRecord | undefined, last: Landmark): boolean {
  return (
    record?.timestamp === last.timestamp &&
    record.payload.length === last.size &&
    fingerprint(record.payload) === last.fingerprint
  )
}
