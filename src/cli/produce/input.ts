import { open } from 'node:fs/promises'
import { addAbortSignal, type Readable } from 'node:stream'
import { messageOf } from '../../base/errors.js'
import { CommandFailed } from '../failures.js'

/** Also about the size of a batch, and so of what a lost answer leaves in doubt. */
const CHUNK_BYTES = 256 * 1024

export interface Input {
  readonly chunks: AsyncIterable<Buffer>
  /** Undefined for a pipe. */
  readonly totalBytes: number | undefined
  readonly isTyped: boolean
}

/** A file, or standard input for none or a dash. The signal fails a read that is waiting. */
export async function openInput(path: string | undefined, signal: AbortSignal): Promise<Input> {
  // The reader meets the error too, but only once it has begun to read.
  const guarded = (stream: Readable): Readable => addAbortSignal(signal, stream).on('error', () => {})
  if (path === undefined || path === '-') {
    return { chunks: guarded(process.stdin), totalBytes: undefined, isTyped: process.stdin.isTTY }
  }
  const file = await open(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') throw new CommandFailed('NOT_FOUND', `There is no file "${path}"`)
    throw new CommandFailed('BAD_INPUT', `Cannot read "${path}": ${messageOf(error)}`)
  })
  const stats = await file.stat()
  if (stats.isDirectory()) throw new CommandFailed('BAD_INPUT', `Cannot read "${path}": it is a folder`)
  const chunks = guarded(file.createReadStream({ highWaterMark: CHUNK_BYTES }))
  return { chunks, totalBytes: stats.isFile() ? stats.size : undefined, isTyped: false }
}
