import { crc32 } from 'node:zlib'
import type { StoredRecord } from '../../brokers/contract.js'
import { seal, unseal } from './envelope.js'
import type { Op } from './ops.js'

export { RULES_VERSION } from './envelope.js'

// After the envelope, little-endian: u8 1 if first of its append, 8 bytes writer, u32 sequence, u32 size of the
// records, u32 number of bodies; then the records as a JSON array, for each body a u32 of where it ends, and the bodies.
const HEADER_BYTES = 30

/** A payload, a result or an error. A string is stored as UTF-8. */
export type Body = string | Uint8Array

export interface MutationId {
  readonly writer: string
  readonly sequence: number
}

export function tokenOf({ writer, sequence }: MutationId): string {
  return `${writer}-${sequence}`
}

export interface Unsent {
  /** Each record as JSON. */
  readonly records: readonly string[]
  readonly bodies: readonly Body[]
  readonly bodyBytes: number
}

export function encodeMessage(id: MutationId, opensAppend: boolean, unsent: Unsent): Uint8Array {
  const { bodies } = unsent
  const json = `[${unsent.records.join(',')}]`
  const endsAt = HEADER_BYTES + Buffer.byteLength(json)
  let at = endsAt + 4 * bodies.length
  const bytes = Buffer.allocUnsafe(at + unsent.bodyBytes)
  bytes[9] = opensAppend ? 1 : 0
  bytes.write(id.writer, 10, 'hex')
  bytes.writeUInt32LE(id.sequence, 18)
  bytes.writeUInt32LE(endsAt - HEADER_BYTES, 22)
  bytes.writeUInt32LE(bodies.length, 26)
  bytes.write(json, HEADER_BYTES)
  for (let index = 0; index < bodies.length; index++) {
    const body = bodies[index] as Body
    if (typeof body === 'string') at += bytes.write(body, at)
    else {
      bytes.set(body, at)
      at += body.length
    }
    bytes.writeUInt32LE(at, endsAt + 4 * index)
  }
  return seal('message', bytes)
}

/** One message of a job log: records from one writer, and the bodies that they own. */
export class JobMessage implements MutationId {
  readonly writer: string
  readonly sequence: number
  readonly opensAppend: boolean
  readonly ops: readonly Op[]
  readonly bodyCount: number
  readonly #bytes: Buffer
  readonly #endsAt: number

  private constructor(bytes: Buffer) {
    this.#bytes = bytes
    this.#endsAt = HEADER_BYTES + bytes.readUInt32LE(22)
    this.opensAppend = bytes[9] === 1
    this.writer = bytes.toString('hex', 10, 18)
    this.sequence = bytes.readUInt32LE(18)
    this.bodyCount = bytes.readUInt32LE(26)
    this.ops = JSON.parse(bytes.toString('utf8', HEADER_BYTES, this.#endsAt))
  }

  /** Undefined for bytes that are no job message. Throws for a message of a later rules version. */
  static decode(payload: Uint8Array): JobMessage | undefined {
    const bytes = unseal('message', payload)
    if (!bytes) return undefined
    try {
      const message = new JobMessage(bytes)
      return message.#startOf(message.bodyCount) === bytes.length ? message : undefined
    } catch {
      return undefined
    }
  }

  /** About what a copy of this body would take, with its share of the records. */
  weight(index: number): number {
    return this.#startOf(index + 1) - this.#startOf(index) + Math.ceil(this.#endsAt / this.bodyCount)
  }

  text(index: number): string {
    return this.#bytes.toString('utf8', this.#startOf(index), this.#startOf(index + 1))
  }

  /** A copy, which its taker may keep or change. */
  bytes(index: number): Uint8Array {
    return new Uint8Array(this.#bytes.subarray(this.#startOf(index), this.#startOf(index + 1)))
  }

  #startOf(index: number): number {
    if (index === 0) return this.#endsAt + 4 * this.bodyCount
    return this.#bytes.readUInt32LE(this.#endsAt + 4 * (index - 1))
  }
}

/** Enough of a stored message to know it again. */
export interface Landmark {
  readonly offset: number
  readonly timestamp: number
  readonly size: number
  readonly fingerprint: number
}

export function landmarkOf({ offset, timestamp, payload }: StoredRecord): Landmark {
  return { offset, timestamp, size: payload.length, fingerprint: fingerprint(payload) }
}

/** Tells one stored message from another that later took its offset. The header holds a checksum of it all. */
export function fingerprint(payload: Uint8Array): number {
  return crc32(payload.subarray(0, HEADER_BYTES))
}
