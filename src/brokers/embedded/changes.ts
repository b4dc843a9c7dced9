import { closeSync, type FSWatcher, openSync, watch, writeSync } from 'node:fs'
import type { Database, Statement } from 'better-sqlite3'
import type { Clock } from '../../base/runtime.js'
import { ignore, Pulse } from '../../base/waiting.js'

const SAFETY_POLL_MS = 50
const ONE_BYTE = new Uint8Array(1)

/**
 * Wakes readers after a commit. Other processes hear of it through a signal file, since watching the WAL
 * would wake them before the commit is visible. A slow poll covers file systems that report nothing.
 */
export class Changes {
  readonly #clock: Clock
  readonly #signalPath: string | undefined
  readonly #dataVersion: Statement
  readonly #pulses = new Map<string, Pulse>()
  #signalFile: number | undefined
  #watcher: FSWatcher | undefined
  #cancelPoll: (() => void) | undefined
  #seenVersion: unknown

  constructor(db: Database, path: string | undefined, clock: Clock) {
    this.#clock = clock
    this.#signalPath = path && `${path}-signal`
    this.#dataVersion = db.prepare('PRAGMA data_version').pluck()
  }

  /** The pulse of one subject: it fires when this process changes the subject, or another changes anything. */
  of(subject: string): Pulse {
    let pulse = this.#pulses.get(subject)
    if (!pulse) {
      pulse = new Pulse(this.#clock)
      this.#pulses.set(subject, pulse)
      if (this.#signalPath && !this.#cancelPoll) this.#listen(this.#signalPath)
    }
    return pulse
  }

  tell(subject: string): void {
    this.#pulses.get(subject)?.notify()
  }

  tellAll(): void {
    for (const pulse of this.#pulses.values()) pulse.notify()
  }

  tellOtherProcesses(): void {
    if (!this.#signalPath) return
    try {
      this.#signalFile ??= openSync(this.#signalPath, 'w')
      writeSync(this.#signalFile, ONE_BYTE, 0, 1, 0)
    } catch {
      // The commit stands, and the poll will find it.
    }
  }

  close(): void {
    this.#cancelPoll?.()
    // Marks us as listening, so that a late reader starts nothing.
    this.#cancelPoll = ignore
    this.#watcher?.close()
    if (this.#signalFile !== undefined) closeSync(this.#signalFile)
    this.#signalFile = undefined
    this.tellAll()
  }

  #listen(signalPath: string): void {
    const poll = (): void => {
      this.#cancelPoll = this.#clock.setTimer(SAFETY_POLL_MS, poll, { background: true })
      this.#look()
    }
    poll()
    try {
      this.#signalFile ??= openSync(signalPath, 'w')
      this.#watcher = watch(signalPath, { persistent: false }, () => this.#look()).on('error', ignore)
    } catch {
      // Out of watches, or not allowed: the poll alone is slower but right.
    }
  }

  #look(): void {
    // With nobody waiting, the news costs less than the question. Our own commits ring the watcher too.
    const isAwaited = [...this.#pulses.values()].some((pulse) => pulse.hasWaiters)
    if (!isAwaited || this.#hasChanged()) this.tellAll()
  }

  #hasChanged(): boolean {
    try {
      const before = this.#seenVersion
      this.#seenVersion = this.#dataVersion.get()
      return this.#seenVersion !== before
    } catch {
      // The readers that we wake will meet the error themselves, and have callers to tell.
      return true
    }
  }
}
