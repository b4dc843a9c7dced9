import { BatchReader, type EncodedBatch } from '../batch-format.js'
import type { ReadRequest, StoredRecord } from '../contract.js'
import type { Connection } from './connection.js'
import { type PartitionRow, requirePartition } from './topics.js'

const LONG_BATCH_MESSAGES = 200

// Unless it says otherwise, each of these runs inside the caller's transaction.

export function appendBatches(
  connection: Connection,
  partition: PartitionRow,
  batches: readonly EncodedBatch[],
  now: number,
): void {
  const timestamp = Math.max(Math.floor(now), partition.lastTimestamp)
  let end = partition.endOffset
  let size = 0
  for (const { count, bytes } of batches) {
    connection
      .sql(
        'INSERT INTO batches (partition_id, base_offset, end_offset, timestamp, data) VALUES (?, ?, ?, ?, ?)',
      )
      .run(partition.id, end, end + count, timestamp, bytes)
    end += count
    size += bytes.length
  }
  connection
    .sql('UPDATE partitions SET end_offset = ?, last_timestamp = ?, bytes = bytes + ? WHERE id = ?')
    .run(end, timestamp, size, partition.id)
}

/** One statement, so it needs no transaction. */
export function readBatches(connection: Connection, request: ReadRequest): StoredRecord[] {
  const { topic, partition, offset } = request
  const reader = new BatchReader(request)
  const rows = connection
    .sql<[Uint8Array, number, number, number]>(
      `SELECT data, base_offset, end_offset - base_offset, timestamp FROM batches
       WHERE partition_id = (
         SELECT p.id FROM topics t JOIN partitions p ON p.topic_id = t.id WHERE t.name = ? AND p.number = ?
       ) AND end_offset > ? ORDER BY end_offset`,
    )
    .raw()
    .iterate(topic, partition, offset)
  for (const [data, baseOffset, count, timestamp] of rows) {
    if (!reader.add(data, baseOffset, timestamp)) break
    // The next batch is likely as long as this one. If it were cut, the next read would load it again.
    if (count >= LONG_BATCH_MESSAGES && reader.records.length + count > request.maxCount) break
  }
  if (reader.records.length === 0) requirePartition(connection, topic, partition)
  return reader.records
}

/** Timestamps never fall, so a binary search over offsets finds a time without an index to keep up. */
export function offsetForTime(connection: Connection, partition: PartitionRow, timestamp: number): number {
  const batchAt = connection.sql<{ base: number; end: number; timestamp: number }>(
    `SELECT base_offset AS base, end_offset AS "end", timestamp FROM batches
     WHERE partition_id = ? AND end_offset > ? ORDER BY end_offset LIMIT 1`,
  )
  let low = batchAt.get(partition.id, 0)?.base ?? partition.endOffset
  let high = timestamp <= 0 ? low : partition.endOffset
  while (low < high) {
    const batch = batchAt.get(partition.id, Math.floor((low + high) / 2))
    if (!batch) break
    if (batch.timestamp >= timestamp) high = batch.base
    else low = batch.end
  }
  return low
}
