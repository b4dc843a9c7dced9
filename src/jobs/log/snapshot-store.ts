import { createHash } from 'node:crypto'
import { Breather } from '../../base/waiting.js'
import type { OutgoingRecord, StoredRecord } from '../../brokers/contract.js'
import type { TopicLog } from '../../topic/log.js'
import { toRecord } from '../../topic/records.js'
import { checkRulesVersion, RULES_VERSION } from '../format/message.js'
import type { Checkpoint } from '../format/ops.js'
import { StateLoader } from '../state/snapshot.js'
import type { JobState } from '../state/state.js'
import { readFrom } from './reading.js'

const APPEND_BYTES = 2 * 2 ** 20
const NOTICE_KEY = 'checkpoint'

/** A checkpoint, and where in the job log it was accepted. */
export type Notice = Checkpoint & { readonly offset: number }

/**
 * The companion topic. A snapshot's parts are keyed by its mark's token. Once its checkpoint is accepted, a notice
 * follows them, so that a new replica finds it without reading the job log.
 */
export class SnapshotStore {
  readonly #log: TopicLog

  constructor(log: TopicLog) {
    this.#log = log
  }

  /** Returns an offset at or before the first part. */
  async write(token: string, frames: readonly Uint8Array[]): Promise<number> {
    const firstPart = await this.#log.end(0)
    let records: OutgoingRecord[] = []
    let bytes = 0
    for (const [part, frame] of frames.entries()) {
      records.push(toRecord(frame, token, { version: String(RULES_VERSION), part: String(part) }))
      bytes += frame.length
      if (bytes < APPEND_BYTES && part < frames.length - 1) continue
      // A reader skips a part that it has already.
      await this.#log.append(0, records, { repeatable: 'freely' })
      records = []
      bytes = 0
    }
    return firstPart
  }

  async announce(notice: Notice): Promise<void> {
    const record = toRecord(JSON.stringify(notice), NOTICE_KEY, { version: String(RULES_VERSION) })
    await this.#log.append(0, [record], { repeatable: 'freely' })
  }

  trim(belowOffset: number): Promise<void> {
    return this.#log.trim(0, belowOffset)
  }

  /** The newest first. */
  async *notices(): AsyncGenerator<Notice> {
    const end = await this.#log.end(0)
    const start = end === 0 ? 0 : await this.#log.start(0)
    for (let offset = end - 1; offset >= start; offset--) {
      const [record] = await readFrom(this.#log, offset, 1)
      const notice = record?.offset === offset && record.key === NOTICE_KEY ? parseNotice(record) : undefined
      if (notice) yield notice
    }
  }

  /** Undefined if a part is missing or the whole does not match its hash. */
  async load({ token, firstPart, parts, hash }: Checkpoint): Promise<JobState | undefined> {
    const breather = new Breather(this.#log.runtime.clock)
    const frames: Uint8Array[] = []
    const hasher = createHash('sha256')
    for (let offset = firstPart; frames.length < parts; ) {
      const records = await readFrom(this.#log, offset, parts - frames.length, 4 * 2 ** 20)
      if (records.length === 0) return undefined
      for (const record of records) {
        offset = record.offset + 1
        if (record.key !== token || record.headers.part !== String(frames.length)) continue
        frames.push(record.payload)
        hasher.update(record.payload)
      }
    }
    if (hasher.digest('hex') !== hash) return undefined
    const loader = new StateLoader()
    for (const frame of frames) {
      loader.add(frame)
      await breather.pause()
    }
    return loader.finish()
  }
}

function parseNotice({ headers, payload }: StoredRecord): Notice | undefined {
  if (headers.version === undefined) return undefined
  checkRulesVersion(Number(headers.version))
  try {
    const notice: Notice = JSON.parse(Buffer.from(payload).toString())
    return [notice.offset, notice.firstPart, notice.parts].every(Number.isSafeInteger) ? notice : undefined
  } catch {
    return undefined
  }
}
