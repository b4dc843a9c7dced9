import type { Database, Statement } from 'better-sqlite3'
import PQueue from 'p-queue'
import { Closed, MillraceError, messageOf, UnreadableData } from '../../base/errors.js'
import { abortable, Breather, sleep, throwIfCancelled } from '../../base/waiting.js'
import { BrokerError } from '../../retry/failures.js'
import type { BrokerSettings } from '../contract.js'
import type { Changes } from './changes.js'

/** One handle on the database. It runs work in transactions, and waits for other processes without blocking. */
export class Connection {
  readonly db: Database
  readonly changes: Changes
  readonly #path: string
  readonly #settings: BrokerSettings
  readonly #breather: Breather
  readonly #statements = new Map<string, Statement>()
  readonly #transaction: { deferred(work: () => unknown): unknown; immediate(work: () => unknown): unknown }
  // Writers that met a busy file line up here, so that one polls the lock and they keep their order.
  readonly #blockedWriters = new PQueue({ concurrency: 1 })

  constructor(db: Database, path: string, settings: BrokerSettings, changes: Changes) {
    this.db = db
    this.changes = changes
    this.#path = path
    this.#settings = settings
    this.#breather = new Breather(settings.runtime.clock)
    this.#transaction = db.transaction((work: () => unknown) => work())
  }

  sql<Row = unknown>(text: string): Statement<unknown[], Row> {
    let statement = this.#statements.get(text)
    if (!statement) {
      statement = this.db.prepare(text)
      this.#statements.set(text, statement)
    }
    return statement as Statement<unknown[], Row>
  }

  read<T>(work: () => T, signal?: AbortSignal): Promise<T> {
    return this.glance(() => this.#transaction.deferred(work) as T, signal)
  }

  /** A read with no transaction around it, for statements that need not see the same moment. */
  async glance<T>(work: () => T, signal?: AbortSignal): Promise<T> {
    const pause = this.#breather.pause()
    if (pause) await pause
    return whenFree(this.#path, this.#settings, signal, () => {
      this.#assertOpen()
      return work()
    })
  }

  async write<T>(work: () => T, signal?: AbortSignal): Promise<T> {
    const pause = this.#breather.pause()
    if (pause) await pause
    throwIfCancelled(signal)
    const commit = (): T => {
      this.#assertOpen()
      const result = this.#transaction.immediate(work) as T
      this.changes.tellOtherProcesses()
      return result
    }
    if (this.#blockedWriters.pending === 0) {
      try {
        return commit()
      } catch (error) {
        if (!isBusy(error)) throw classify(error, this.#path)
      }
    }
    const since = this.#settings.runtime.clock.monotonic()
    const turn = this.#blockedWriters.add(() => whenFree(this.#path, this.#settings, signal, commit, since))
    return abortable(turn, signal)
  }

  /** Empties the WAL, which is when the file shrinks. False if another process was in the way. */
  checkpoint(signal?: AbortSignal): Promise<boolean> {
    return whenFree(this.#path, this.#settings, signal, () => {
      this.#assertOpen()
      return this.db.pragma('wal_checkpoint(TRUNCATE)', { simple: true }) === 0
    })
  }

  close(): void {
    this.db.close()
    this.changes.close()
  }

  #assertOpen(): void {
    if (!this.db.open) throw new Closed('client')
  }
}

/** Tries the work until no other process holds the lock that it needs, or the request times out. */
export async function whenFree<T>(
  path: string,
  { runtime, requestTimeoutMs }: BrokerSettings,
  signal: AbortSignal | undefined,
  work: () => T,
  since: number = runtime.clock.monotonic(),
): Promise<T> {
  for (let tries = 1; ; tries++) {
    throwIfCancelled(signal)
    try {
      return work()
    } catch (error) {
      if (!isBusy(error)) throw classify(error, path)
      const waitedMs = runtime.clock.monotonic() - since
      if (waitedMs >= requestTimeoutMs) {
        const message = `Another process kept ${path} locked for ${requestTimeoutMs} ms`
        throw new BrokerError('overloaded', message, { cause: error })
      }
      // Most locks last well under a millisecond, the shortest that a timer can wait.
      await sleep(runtime.clock, tries <= 8 ? 0 : Math.min(1 + waitedMs / 100, 10), { signal })
    }
  }
}

function codeOf(error: unknown): string {
  return String((error as { code?: unknown } | undefined)?.code)
}

function isBusy(error: unknown): boolean {
  return /^SQLITE_(BUSY|PROTOCOL|READONLY_RECOVERY)/.test(codeOf(error))
}

function classify(cause: unknown, path: string): unknown {
  if (cause instanceof MillraceError) return cause
  const code = codeOf(cause)
  const detail = `${path}: ${messageOf(cause)}`
  if (code === 'SQLITE_NOTADB') {
    return new UnreadableData('foreign', `${path} is not a Millrace log, nor any SQLite database`, { cause })
  }
  if (code === 'SQLITE_READONLY_ROLLBACK') {
    return new UnreadableData('foreign', `${path} holds another program's unfinished transaction`, { cause })
  }
  // The only text that we parse is the JSON in the file.
  if (code.startsWith('SQLITE_CORRUPT') || code === 'SQLITE_ERROR' || cause instanceof SyntaxError) {
    return new UnreadableData('damaged', `${path} is damaged: ${messageOf(cause)}`, { cause })
  }
  if (/^(SQLITE_FULL|SQLITE_IOERR_SHMSIZE|ENOSPC)$/.test(code)) {
    return new BrokerError('overloaded', `The disk is full under ${detail}`, { cause })
  }
  if (
    /^(SQLITE_(READONLY|PERM|CANTOPEN)|EACCES|EPERM|EROFS|ENOTDIR|EEXIST|ENAMETOOLONG|ELOOP|ENOENT)/.test(
      code,
    )
  ) {
    return new BrokerError('unauthorized', `Cannot write ${detail}`, { cause })
  }
  // A commit whose fsync failed may still be found after a restart.
  return new BrokerError('aborted', `Storage failed under ${detail}`, { cause })
}
