import { isUtf8 } from 'node:buffer'
import { type Command, Option } from 'commander'
import { messageOf } from '../base/errors.js'
import type { Message, UndecodableMessage } from '../index.js'
import { CommandFailed } from './failures.js'
import type { Session } from './session.js'
import { time } from './text.js'

export interface PrintOptions {
  readonly meta?: boolean
  readonly raw?: boolean
}

export type Print = (message: Message<Uint8Array>) => Promise<void>

const NEWLINE = Buffer.from('\n')

export function withPrintOptions(command: Command): Command {
  return command
    .option('--meta', 'put the time, partition, offset, key and headers before each value')
    .addOption(new Option('--raw', 'write the exact bytes, to a file or pipe only').conflicts('meta'))
}

/** Prints a message on one line, in the form that the options ask for. */
export function printerFor({ output, options: { json } }: Session, { meta, raw }: PrintOptions): Print {
  if (raw && json) throw new CommandFailed('USAGE', 'Give --raw or --json, not both')
  if (raw && process.stdout.isTTY) {
    throw new CommandFailed('USAGE', '--raw could upset the terminal. Send it to a file or a pipe')
  }
  if (raw) return ({ value }) => output.bytes(Buffer.concat([value, NEWLINE]))
  if (json) return (message) => output.line(envelopeOf(message))
  return (message) => {
    const { encoding, text } = render(message.value)
    return output.line(`${meta ? labelOf(message) : ''}${encoding === 'base64' ? 'base64:' : ''}${text}`)
  }
}

/** A stored message that the broker cannot give whole should not hide those after it. */
export function warnOfDamage({ output }: Session, { partition, offset, error }: UndecodableMessage): void {
  output.note(`warning: Skipped offset ${offset} of partition ${partition}: ${messageOf(error)}`)
}

/** The value is spliced in as it was stored, so that its numbers keep every digit. */
function envelopeOf({ partition, offset, timestamp, key, headers, value }: Message<Uint8Array>): string {
  const { encoding, text } = render(value)
  const envelope = JSON.stringify({ partition, offset, timestamp, key: key ?? null, headers, encoding })
  return `${envelope.slice(0, -1)},"value":${encoding === 'json' ? text : JSON.stringify(text)}}`
}

function labelOf({ partition, offset, timestamp, key, headers }: Message<Uint8Array>): string {
  const parts = [time(timestamp), `${partition}:${offset}`, key ?? '-']
  if (Object.keys(headers).length > 0) parts.push(JSON.stringify(headers))
  return `${parts.join('  ')}  `
}

function render(value: Uint8Array): { encoding: 'json' | 'text' | 'base64'; text: string } {
  const buffer = Buffer.from(value.buffer, value.byteOffset, value.length)
  if (!isUtf8(buffer)) return { encoding: 'base64', text: buffer.toString('base64') }
  const text = buffer.toString()
  // In JSON a line break can only stand between tokens.
  return isJson(text)
    ? { encoding: 'json', text: text.replace(/[\r\n]\s*/g, '') }
    : { encoding: 'text', text }
}

function isJson(text: string): boolean {
  // Spares most plain text the cost of an exception.
  if (!/^\s*(?:[[{"\d-]|true|false|null)/.test(text)) return false
  try {
    JSON.parse(text)
    return true
  } catch {
    return false
  }
}
