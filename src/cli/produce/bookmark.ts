import { InvalidArgumentError } from 'commander'
import type { LineMessage } from './messages.js'

/** For some partitions, the last line that each has stored. */
export type Stored = ReadonlyMap<number, number>

export function parseStored(text: string): Stored {
  if (!/^\d+:\d+(,\d+:\d+)*$/.test(text)) {
    throw new InvalidArgumentError('Give it as the failed run printed it, such as 0:1998,2:2000.')
  }
  return new Map(text.split(',').map((pair) => pair.split(':').map(Number) as [number, number]))
}

/**
 * Which lines are stored: all before `line`, and for some partitions more. Keyed lines go out in a request for
 * each partition, so a failure can leave some partitions ahead of the first line that is missing.
 */
export class Bookmark {
  /** The first line that is not known to be stored. */
  line: number
  readonly #ahead: Map<number, number>
  readonly #partitionFor: (key: string) => number

  constructor(line: number, stored: Stored | undefined, partitionFor: (key: string) => number) {
    this.line = line
    this.#ahead = new Map(stored)
    this.#partitionFor = partitionFor
  }

  /** Whether its partition is ahead and holds it. */
  holds({ line, key }: LineMessage): boolean {
    if (key === undefined || this.#ahead.size === 0) return false
    return line <= (this.#ahead.get(this.#partitionFor(key)) ?? 0)
  }

  /** Records that a send stored all but `failed`, which is in input order and not empty. */
  stopAt(sent: readonly LineMessage[], failed: readonly LineMessage[]): void {
    const missing = new Set(failed)
    this.line = (failed[0] as LineMessage).line
    for (const message of sent) {
      if (message.key === undefined || missing.has(message)) continue
      this.#ahead.set(this.#partitionFor(message.key), message.line)
    }
  }

  /** What to add to the command so that it sends just the rest. */
  get arguments(): string[] {
    const ahead = [...this.#ahead].filter(([, last]) => last > this.line).sort(([a], [b]) => a - b)
    const stored = ahead.length > 0 ? ['--stored', ahead.map((pair) => pair.join(':')).join(',')] : []
    return ['--from-line', String(this.line), ...stored]
  }
}

/** Rising numbers, as in "3-7, 9". */
export function ranges(numbers: readonly number[]): string[] {
  const runs: [number, number][] = []
  for (const each of numbers) {
    const run = runs.at(-1)
    if (run?.[1] === each - 1) run[1] = each
    else runs.push([each, each])
  }
  return runs.map(([first, last]) => (first === last ? `${first}` : `${first}-${last}`))
}
