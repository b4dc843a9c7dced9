import { closeSync, openSync, readSync } from 'node:fs'
import type { Database } from 'better-sqlite3'
import { UnreadableData } from '../../base/errors.js'

/** "Mill" in ASCII, kept in the file's header. */
const APPLICATION_ID = 0x4d696c6c
const APPLICATION_ID_AT = 68
const FORMAT_VERSION = 1

// Checking every page takes time in proportion to the file. Damage to a larger one shows when it is read.
const FULL_CHECK_BYTES = 32 * 2 ** 20

const TABLES = `
  CREATE TABLE topics (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    retention_ms INTEGER,
    retention_bytes INTEGER
  ) STRICT;
  CREATE TABLE partitions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    topic_id INTEGER,  -- NULL once its topic is deleted, until its batches have been cleared away
    number INTEGER NOT NULL,
    end_offset INTEGER NOT NULL DEFAULT 0,
    last_timestamp INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0,
    UNIQUE (topic_id, number)
  ) STRICT;
  CREATE TABLE batches (
    id INTEGER PRIMARY KEY,
    partition_id INTEGER NOT NULL,
    base_offset INTEGER NOT NULL,
    end_offset INTEGER NOT NULL,
    timestamp INTEGER NOT NULL,
    data BLOB NOT NULL
  ) STRICT;
  CREATE UNIQUE INDEX batches_by_offset ON batches (partition_id, end_offset);
  CREATE TABLE groups (
    topic_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (topic_id, name)
  ) STRICT, WITHOUT ROWID;
  CREATE TABLE offsets (
    topic_id INTEGER NOT NULL,
    group_name TEXT NOT NULL,
    partition INTEGER NOT NULL,
    next INTEGER NOT NULL,
    finished_ahead TEXT,
    PRIMARY KEY (topic_id, group_name, partition)
  ) STRICT, WITHOUT ROWID;
  PRAGMA application_id = ${APPLICATION_ID};
  PRAGMA user_version = ${FORMAT_VERSION};
`

const OBJECT_NAMES = Array.from(TABLES.matchAll(/(TABLE|INDEX) \w+/g), ([name]) => name.toLowerCase())

export function pragmaNumber(db: Database, name: string): number {
  return db.pragma(name, { simple: true }) as number
}

/** Looks without writing, and throws for a file that is neither empty nor a sound log of ours. */
export function identify(db: Database, path: string): 'empty' | 'ours' {
  return db.transaction(() => {
    const application = pragmaNumber(db, 'application_id')
    const version = pragmaNumber(db, 'user_version')
    const names = db.prepare("SELECT type || ' ' || name FROM sqlite_schema").pluck().all()
    if (application === 0 && version === 0 && names.length === 0) return 'empty'
    if (application !== APPLICATION_ID) {
      throw new UnreadableData('foreign', `${path} is another program's SQLite database, not a Millrace log`)
    }
    if (version > FORMAT_VERSION) {
      const versions = `its format is ${version} and this version reads up to ${FORMAT_VERSION}`
      throw new UnreadableData(
        'newer',
        `${path} was written by a newer Millrace: ${versions}. Upgrade Millrace`,
      )
    }
    const missing = OBJECT_NAMES.find((name) => !names.includes(name))
    if (missing) throw new UnreadableData('damaged', `${path} is damaged: its ${missing} is missing`)
    if (pragmaNumber(db, 'page_count') * pragmaNumber(db, 'page_size') <= FULL_CHECK_BYTES) {
      const verdict = db.pragma('quick_check(1)', { simple: true })
      if (verdict !== 'ok') throw new UnreadableData('damaged', `${path} is damaged: ${verdict}`)
    }
    return 'ours'
  })()
}

/** Only for a file that SQLite rejects: closing a descriptor drops this process's locks on the file. */
export function bearsOurMark(path: string): boolean {
  const mark = Buffer.alloc(4)
  const file = openSync(path, 'r')
  try {
    readSync(file, mark, { position: APPLICATION_ID_AT })
    return mark.readUInt32BE() === APPLICATION_ID
  } finally {
    closeSync(file)
  }
}

/** Several processes may race to do this. */
export function createTables(db: Database): void {
  db.transaction(() => {
    if (pragmaNumber(db, 'application_id') === 0) db.exec(TABLES)
  }).immediate()
}
