import { existsSync, mkdirSync, realpathSync, statSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import type Sqlite from 'better-sqlite3'
import { InvalidOption, messageOf, UnreadableData } from '../../base/errors.js'
import { BrokerError } from '../../retry/failures.js'
import type { Broker, BrokerSettings } from '../contract.js'
import { loadDriver } from '../driver.js'
import { EmbeddedBroker } from './broker.js'
import { Changes } from './changes.js'
import { Connection, whenFree } from './connection.js'
import { bearsOurMark, createTables, identify } from './schema.js'

const MEMORY = ':memory:'
const PAGE_BYTES = 4096
const WAL_LIMIT_BYTES = 8 * 2 ** 20

/** Opens `file:path` or `memory:`. */
export async function openEmbedded(url: string, settings: BrokerSettings): Promise<Broker> {
  const { default: Database } = await loadDriver<{ default: typeof Sqlite }>(
    'better-sqlite3',
    'better-sqlite3@12',
  )
  const path = /^memory:/i.test(url) ? MEMORY : pathOf(url)
  return whenFree(path, settings, settings.signal, () => {
    const db = openDatabase(Database, path, settings)
    try {
      const file = path === MEMORY ? undefined : realpathSync(path)
      const connection = new Connection(db, path, settings, new Changes(db, file, settings.runtime.clock))
      return new EmbeddedBroker(connection, file ? `file:${path}` : 'memory:', settings.runtime)
    } catch (error) {
      db.close()
      throw error
    }
  })
}

function pathOf(url: string): string {
  const written = url.slice('file:'.length)
  if (written === '' || written.includes('\0'))
    throw new InvalidOption('url', 'needs a path, as in file:data/app.db')
  // No shell expands it after the colon, and a folder of that name is dangerous to clear away.
  if (/^~[/\\]/.test(written)) {
    throw new InvalidOption(
      'url',
      "has a ~ that was not expanded. Write the home folder's path, or file:./~/ for a folder named so",
    )
  }
  if (!written.startsWith('//')) return resolve(written)
  try {
    return fileURLToPath(url)
  } catch (cause) {
    const problem = `is no file URL (${messageOf(cause)}). Write file:data/app.db or file:///var/app.db`
    throw new InvalidOption('url', problem, { cause })
  }
}

function openDatabase(Database: typeof Sqlite, path: string, settings: BrokerSettings): Sqlite.Database {
  const isEmpty = path === MEMORY || !existsSync(path) || inspect(Database, path) === 'empty'
  if (isEmpty && path !== MEMORY) {
    if (!settings.create) throw new BrokerError('not-found', `There is no Millrace log at ${path}`)
    mkdirSync(dirname(path), { recursive: true })
  }
  // A busy timeout would block the event loop, so we wait for locks ourselves.
  const db = new Database(path, { timeout: 0 })
  try {
    db.pragma(`synchronous = ${settings.durability === 'durable' ? 'FULL' : 'NORMAL'}`)
    // On macOS a plain fsync stops at the drive's cache.
    db.pragma(`fullfsync = ${settings.durability === 'durable' ? 'ON' : 'OFF'}`)
    db.pragma(`journal_size_limit = ${WAL_LIMIT_BYTES}`)
    // It only takes effect before the first page is written.
    if (isEmpty) db.pragma('auto_vacuum = INCREMENTAL')
    // Not only for a new file: a copy made by VACUUM INTO comes without it.
    db.pragma('journal_mode = WAL')
    if (isEmpty) createTables(db)
    return db
  } catch (error) {
    db.close()
    throw error
  }
}

function inspect(Database: typeof Sqlite, path: string): 'empty' | 'ours' {
  const stats = statSync(path)
  if (!stats.isFile()) throw new InvalidOption('url', `names ${path}, which is not a file`)
  // SQLite takes a file of one byte for an empty one.
  if (stats.size === 1) throw new UnreadableData('foreign', `${path} is not a Millrace log`)
  // A writable handle would apply what a crash left behind; a read-only one would leave a new WAL. Our own
  // files have a rollback journal only while their first page is written.
  const real = realpathSync(path)
  const hasLeftovers = existsSync(`${real}-wal`) || (stats.size > PAGE_BYTES && existsSync(`${real}-journal`))
  const db = new Database(path, { timeout: 0, readonly: hasLeftovers })
  try {
    return identify(db, path)
  } catch (cause) {
    if ((cause as { code?: unknown }).code !== 'SQLITE_NOTADB' || !bearsOurMark(path)) throw cause
    throw new UnreadableData('damaged', `${path} is damaged: its header cannot be read`, { cause })
  } finally {
    db.close()
  }
}
