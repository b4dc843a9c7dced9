import { isUtf8 } from 'node:buffer'
import { truncate } from '../../base/options.js'
import { DASHBOARD_LIMITS } from '../limits.js'

/** The start of something that users stored, as text. */
export interface Preview {
  readonly text: string
  readonly format: 'json' | 'text' | 'hex'
  /** The size of the whole. */
  readonly bytes: number
  readonly isCut: boolean
}

export function previewText(text: string, maxBytes: number = DASHBOARD_LIMITS.payloadBytes): Preview {
  const bytes = Buffer.byteLength(text)
  return { text: truncate(text, maxBytes), format: 'text', bytes, isCut: bytes > maxBytes }
}

/** Indented if it then fits, since the spaces should not push out any of the value. */
export function previewJson(value: unknown): Preview | undefined {
  if (value === undefined) return undefined
  const compact = previewText(JSON.stringify(value))
  const indented = compact.isCut ? compact : previewText(JSON.stringify(value, undefined, 2))
  return { ...compact, format: 'json', text: indented.isCut ? compact.text : indented.text }
}

export function previewBytes(data: Uint8Array, maxBytes: number = DASHBOARD_LIMITS.payloadBytes): Preview {
  const whole = Buffer.from(data.buffer, data.byteOffset, data.length)
  const size = { bytes: whole.length, isCut: whole.length > maxBytes }
  // Four more bytes, so that a character that is split here lies beyond the cut.
  if (isUtf8(whole)) return { ...previewText(whole.toString('utf8', 0, maxBytes + 4), maxBytes), ...size }
  return { text: whole.toString('hex', 0, maxBytes).replace(/..(?!$)/g, '$& '), format: 'hex', ...size }
}

/** A line's worth of a job's payload. */
export function excerptOf({ payload, data }: { payload?: unknown; data?: Uint8Array | undefined }): string {
  const { excerptBytes } = DASHBOARD_LIMITS
  return data ? previewBytes(data, excerptBytes).text : truncate(JSON.stringify(payload) ?? '', excerptBytes)
}
