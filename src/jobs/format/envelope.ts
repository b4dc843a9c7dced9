import { crc32 } from 'node:zlib'
import { UnreadableData } from '../../base/errors.js'

/** Covers the bytes and what the state machine does with them. */
export const RULES_VERSION = 1

// Little-endian: four letters of magic, u32 CRC-32 of the rest, u8 rules version. Later versions keep these.
const MAGICS = { message: magic('MRJL'), notice: magic('MRJN'), limits: magic('MRJQ') }
const CHECKED_FROM = 8
const ENVELOPE_BYTES = 9

type Kind = keyof typeof MAGICS

function magic(letters: string): number {
  return Buffer.from(letters).readUInt32LE()
}

/** Fills in the envelope, for which the bytes have left room. */
export function seal(kind: Kind, bytes: Buffer): Buffer {
  bytes.writeUInt32LE(MAGICS[kind], 0)
  bytes[CHECKED_FROM] = RULES_VERSION
  bytes.writeUInt32LE(crc32(bytes.subarray(CHECKED_FROM)), 4)
  return bytes
}

/** The same bytes, or undefined if they are foreign or damaged. Throws if they are of a later rules version. */
export function unseal(kind: Kind, payload: Uint8Array): Buffer | undefined {
  const bytes = Buffer.from(payload.buffer, payload.byteOffset, payload.length)
  if (bytes.length < ENVELOPE_BYTES || bytes.readUInt32LE(0) !== MAGICS[kind]) return undefined
  if (bytes.readUInt32LE(4) !== crc32(bytes.subarray(CHECKED_FROM))) return undefined
  const version = bytes[CHECKED_FROM] as number
  if (version <= RULES_VERSION) return bytes
  const known = `this Millrace knows only version ${RULES_VERSION}`
  throw new UnreadableData(
    'newer',
    `The job log has rules version ${version}, and ${known}. Upgrade Millrace`,
  )
}

export function sealJson(kind: Kind, value: object): Buffer {
  return seal(kind, Buffer.concat([Buffer.alloc(ENVELOPE_BYTES), Buffer.from(JSON.stringify(value))]))
}

export function unsealJson<Value>(kind: Kind, payload: Uint8Array): Value | undefined {
  const bytes = unseal(kind, payload)
  try {
    return bytes && JSON.parse(bytes.toString('utf8', ENVELOPE_BYTES))
  } catch {
    return undefined
  }
}
