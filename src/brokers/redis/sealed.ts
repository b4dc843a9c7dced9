import { crc32 } from 'node:zlib'
import { UnreadableData } from '../../base/errors.js'

export const SEAL_LENGTH = 8

/** JSON behind its CRC-32 in hex, since anyone with access to the server can edit a key. */
export function seal(value: unknown): string {
  const json = JSON.stringify(value)
  return checksum(json) + json
}

export function unseal<Value>(stored: Buffer, what: string): Value {
  const json = stored.subarray(SEAL_LENGTH)
  if (json.length === 0 || stored.toString('latin1', 0, SEAL_LENGTH) !== checksum(json)) {
    throw new UnreadableData('damaged', `What Redis holds for ${what} is damaged: bad checksum`)
  }
  return JSON.parse(json.toString())
}

function checksum(data: string | Buffer): string {
  return crc32(data).toString(16).padStart(SEAL_LENGTH, '0')
}
