import { createReadStream } from 'node:fs'
import { LIMITS } from 'millrace'

// A CR at the very end may be the first half of a CRLF.
const LINE_BREAK = /\r\n|\n|\r(?!$)/
const ID_LIKE = /^(key|id|user|customer|account|device|session|host|service)|(_id|Id|ID)$/
const IP_ADDRESS = /\b\d{1,3}(?:\.\d{1,3}){3}\b/
const WORD = /(?<![\p{L}\d])\p{L}{2,}(?![\p{L}\d])/gu
// A UTF-16 unit takes three bytes at most.
const KEY_LENGTH = LIMITS.nameBytes / 3

const utf8 = new TextDecoder()

/** Yields `{ number, key, value }` for a piece of the file at a time. A value is the line's own bytes. */
export async function* keyedLines(file, field) {
  let number = 0
  let hasWarned = false
  for await (const lines of splitLines(file)) {
    yield lines.map((line) => {
      if (++number === 1 && line.includes('\0')) {
        throw new Error(`${file} is compressed, binary or UTF-16. Unpack it, or save it as UTF-8`)
      }
      const value = Buffer.from(line, 'latin1')
      const text = utf8.decode(value).trim()
      const record = parseObject(text)
      if (field !== undefined && text !== '' && !Object.hasOwn(record ?? {}, field)) {
        throw new Error(`Line ${number} is no JSON object with the field "${field}"`)
      }
      if (!record && text.startsWith('{') && !hasWarned) {
        console.warn(`Line ${number} is not valid JSON. Such lines are sent too, keyed as plain text.`)
        hasWarned = true
      }
      const key = (record && idOf(record, field)) ?? addressOrWordsOf(text)
      return { number, key: key.slice(0, KEY_LENGTH).toWellFormed() || '-', value }
    })
  }
}

async function* splitLines(file) {
  let rest = ''
  try {
    // Latin-1 gives one character for each byte, so a log's stray bytes pass through unchanged.
    for await (const piece of createReadStream(file, { encoding: 'latin1', highWaterMark: 2 ** 19 })) {
      const lines = (rest + piece).split(LINE_BREAK)
      rest = lines.pop()
      if (rest.length > LIMITS.payloadBytes)
        throw new Error(`a line is over ${LIMITS.payloadBytes} bytes long`)
      yield lines
    }
  } catch (cause) {
    throw new Error(`Cannot read ${file}: ${cause.message}`, { cause })
  }
  if (rest !== '') yield [rest.replace(/\r$/, '')]
}

function parseObject(text) {
  try {
    return text.startsWith('{') ? JSON.parse(text) : undefined
  } catch {
    return undefined
  }
}

function idOf(record, field = Object.keys(record).find((name) => ID_LIKE.test(name))) {
  if (field === undefined) return undefined
  return typeof record[field] === 'string' ? record[field] : JSON.stringify(record[field])
}

function addressOrWordsOf(text) {
  const start = text.slice(0, 1000)
  return IP_ADDRESS.exec(start)?.[0] ?? start.match(WORD)?.slice(0, 3).join(' ') ?? ''
}
