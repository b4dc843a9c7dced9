import type { TopicDescription, TopicSettings } from '../contract.js'
import { partitionNotFound, topicNotFound } from '../refusals.js'
import type { Connection } from './connection.js'

export interface TopicRow {
  readonly id: number
  readonly partitions: number
  readonly retentionMs: number | null
  readonly retentionBytes: number | null
}

export interface PartitionRow {
  readonly id: number
  readonly endOffset: number
  readonly lastTimestamp: number
  readonly hasRetention: 0 | 1
}

// Each of these runs inside the caller's transaction.

export function findTopic(connection: Connection, name: string): TopicRow | undefined {
  return connection
    .sql<TopicRow>(
      `SELECT id, retention_ms AS retentionMs, retention_bytes AS retentionBytes,
         (SELECT max(number) + 1 FROM partitions WHERE topic_id = topics.id) AS partitions
       FROM topics WHERE name = ?`,
    )
    .get(name)
}

export function requireTopic(connection: Connection, name: string): TopicRow {
  const topic = findTopic(connection, name)
  if (!topic) throw topicNotFound(name)
  return topic
}

export function requirePartition(connection: Connection, topic: string, partition: number): PartitionRow {
  const row = connection
    .sql<[number, number, number, 0 | 1]>(
      `SELECT p.id, p.end_offset, p.last_timestamp, coalesce(t.retention_ms, t.retention_bytes) IS NOT NULL
       FROM topics t JOIN partitions p ON p.topic_id = t.id WHERE t.name = ? AND p.number = ?`,
    )
    .raw()
    .get(topic, partition)
  // The driver is slow at naming columns, and every append comes here.
  if (row) return { id: row[0], endOffset: row[1], lastTimestamp: row[2], hasRetention: row[3] }
  requireTopic(connection, topic)
  throw partitionNotFound(topic, partition)
}

export function describeTopic(connection: Connection, name: string): TopicDescription {
  const topic = requireTopic(connection, name)
  const partitions = connection
    .sql<{ end: number; bytes: number }>(
      'SELECT end_offset AS "end", bytes FROM partitions WHERE topic_id = ? ORDER BY number',
    )
    .all(topic.id)
  return {
    name,
    ends: partitions.map(({ end }) => end),
    retentionMs: topic.retentionMs ?? undefined,
    retentionBytes: topic.retentionBytes ?? undefined,
    sizeBytes: partitions.reduce((sum, { bytes }) => sum + bytes, 0),
  }
}

export function createTopic(connection: Connection, name: string, settings: TopicSettings): void {
  const { lastInsertRowid: id } = connection
    .sql('INSERT INTO topics (name, retention_ms, retention_bytes) VALUES (?, ?, ?)')
    .run(name, settings.retentionMs ?? null, settings.retentionBytes ?? null)
  for (let number = 0; number < settings.partitions; number++) {
    connection.sql('INSERT INTO partitions (topic_id, number) VALUES (?, ?)').run(id, number)
  }
}

/** Leaves the batches to the sweeper, since deleting gigabytes in one transaction would hold up everyone. */
export function deleteTopic(connection: Connection, name: string): void {
  const { id } = requireTopic(connection, name)
  connection.sql('UPDATE partitions SET topic_id = NULL WHERE topic_id = ?').run(id)
  connection.sql('DELETE FROM offsets WHERE topic_id = ?').run(id)
  connection.sql('DELETE FROM groups WHERE topic_id = ?').run(id)
  connection.sql('DELETE FROM topics WHERE id = ?').run(id)
}
