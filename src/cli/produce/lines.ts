import { LIMITS } from '../../index.js'
import { CommandFailed } from '../failures.js'
import { number } from '../text.js'

export interface Line {
  /** From 1, blank lines included. */
  readonly number: number
  readonly bytes: Buffer
}

export function badLine(line: number, problem: string, ...advice: string[]): CommandFailed {
  return new CommandFailed('BAD_INPUT', `Cannot send line ${line}: ${problem}`, ...advice)
}

/** Yields the lines that each chunk completes. LF, CRLF and CR all end a line, and so does the input's end. */
export async function* splitLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<Line[]> {
  let count = 0
  let unfinished = ''
  let endedWithCr = false
  const toLine = (text: string): Line => ({ number: ++count, bytes: Buffer.from(text, 'latin1') })
  for await (const chunk of chunks) {
    // Latin-1 has one character for each byte, so a character that two chunks share comes through whole.
    const text: string = chunk.toString('latin1', endedWithCr && chunk[0] === 0x0a ? 1 : 0)
    endedWithCr = text.endsWith('\r')
    const [first = '', ...others] = text.split(/\r\n?|\n/)
    unfinished += first
    if (unfinished.length > LIMITS.payloadBytes) {
      throw badLine(count + 1, `it is longer than a message may be, ${number(LIMITS.payloadBytes)} bytes`)
    }
    if (others.length === 0) continue
    const finished = [unfinished, ...others]
    unfinished = finished.pop() as string
    yield finished.map(toLine)
  }
  if (unfinished !== '') yield [toLine(unfinished)]
}
