import { createHash } from 'node:crypto'
import { UnreadableData } from '../../base/errors.js'
import { Breather } from '../../base/waiting.js'
import type { OutgoingRecord, StoredRecord } from '../../brokers/contract.js'
import type { TopicLog } from '../../topic/log.js'
import { toRecord } from '../../topic/records.js'
import { RULES_VERSION, sealJson, unsealJson } from '../format/envelope.js'
import type { Checkpoint } from '../format/ops.js'
import { StateLoader } from '../state/snapshot.js'
import type { JobState } from '../state/state.js'
import { readHeld } from './reading.js'

const APPEND_BYTES = 2 * 2 ** 20
const READ_BYTES = 4 * 2 ** 20

/** A checkpoint, and where in the job log it was accepted. */
export type Notice = Checkpoint & { readonly offset: number }

/**
 * The companion topic. A snapshot's parts are keyed by its mark's token. Once its checkpoint is accepted, a notice
 * follows them, so that a new replica finds it without reading the job log.
 */
export class SnapshotStore {
  readonly topic: TopicLog

  constructor(topic: TopicLog) {
    this.topic = topic
  }

  /** Returns an offset at or before the first part. */
  async write(token: string, frames: readonly Uint8Array[]): Promise<number> {
    const firstPart = await this.topic.end(0)
    let records: OutgoingRecord[] = []
    let bytes = 0
    for (const [part, frame] of frames.entries()) {
      records.push(toRecord(frame, token, { version: String(RULES_VERSION), part: String(part) }))
      bytes += frame.length
      if (bytes < APPEND_BYTES && part < frames.length - 1) continue
      // A reader skips a part that it has already.
      await this.topic.append(0, records, { repeatable: 'freely' })
      records = []
      bytes = 0
    }
    return firstPart
  }

  /** The older checkpoint is named again, since its writer may have died before it could do so. */
  async announce(checkpoints: readonly Notice[]): Promise<void> {
    await this.topic.append(0, [toRecord(sealJson('notice', checkpoints))], { repeatable: 'freely' })
  }

  /** The newest first, and each once. */
  async *notices(): AsyncGenerator<Notice> {
    const end = await this.topic.end(0)
    const start = end === 0 ? 0 : await this.topic.start(0)
    const seen = new Set<string>()
    for (let offset = end - 1; offset >= start; offset--) {
      const [record] = await this.#read(offset, 1)
      for (const notice of (record && unsealJson<Notice[]>('notice', record.payload))?.reverse() ?? []) {
        if (seen.size < seen.add(notice.token).size) yield notice
      }
    }
  }

  /** Whether every part is there. The topic may have lost its tail while they were written. */
  async holds(checkpoint: Checkpoint): Promise<boolean> {
    let parts = 0
    for await (const _ of this.#parts(checkpoint)) parts++
    return parts === checkpoint.parts
  }

  /** Undefined if a part is missing or the whole does not match its hash. */
  async load(checkpoint: Checkpoint): Promise<JobState | undefined> {
    const breather = new Breather(this.topic.runtime.clock)
    const frames: Uint8Array[] = []
    const hasher = createHash('sha256')
    for await (const frame of this.#parts(checkpoint)) {
      frames.push(frame)
      hasher.update(frame)
    }
    if (hasher.digest('hex') !== checkpoint.hash) return undefined
    const loader = new StateLoader()
    for (const frame of frames) {
      loader.add(frame)
      await breather.pause()
    }
    return loader.finish()
  }

  /** In order, up to the first that is missing. */
  async *#parts({ token, firstPart, parts }: Checkpoint): AsyncGenerator<Uint8Array> {
    const breather = new Breather(this.topic.runtime.clock)
    for (let offset = firstPart, part = 0; part < parts; await breather.pause()) {
      const records = await this.#read(offset, parts - part)
      if (records.length === 0) return
      for (const record of records) {
        offset = record.offset + 1
        if (record.key !== token || record.headers.part !== String(part)) continue
        part++
        yield record.payload
      }
    }
  }

  /** What the broker finds damaged counts as missing, since another snapshot may do. */
  async #read(offset: number, maxCount: number): Promise<StoredRecord[]> {
    try {
      return await readHeld(this.topic, offset, maxCount, READ_BYTES)
    } catch (error) {
      if (error instanceof UnreadableData && error.reason === 'damaged') return []
      throw error
    }
  }
}
