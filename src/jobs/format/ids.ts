// A job's id is its origin (sixteen hex digits, drawn by the client that minted it), a dash and a counter.
// The state holds it as three 32-bit words. A lease's token has the same form: a writer and a sequence.

const PREFIX_LENGTH = 17
const ID = /^[\da-f]{16}-(0|[1-9]\d{0,9})$/

export const MAX_COUNTER = 2 ** 31 - 1

export function isJobId(text: unknown): text is string {
  return typeof text === 'string' && ID.test(text) && Number(text.slice(PREFIX_LENGTH)) <= MAX_COUNTER
}

export function counterOf(id: string): number {
  let counter = 0
  for (let at = PREFIX_LENGTH; at < id.length; at++) counter = counter * 10 + id.charCodeAt(at) - 48
  return counter
}

/** All but the counter. */
export function prefixOf(id: string): string {
  return id.slice(0, PREFIX_LENGTH)
}

/** The id that was minted `steps` after this one. */
export function idAfter(id: string, steps: number): string {
  return steps === 0 ? id : prefixOf(id) + (counterOf(id) + steps)
}

export function isNext(previous: string, id: string): boolean {
  return counterOf(id) === counterOf(previous) + 1 && prefixOf(id) === prefixOf(previous)
}

/** Converts origins between text and words. It remembers the last, since neighbouring jobs share one. */
export class Origin {
  high = 0
  low = 0
  #prefix = '0000000000000000-'

  /** Sets `high` and `low` from an id. */
  read(id: string): this {
    if (id.startsWith(this.#prefix)) return this
    this.#prefix = prefixOf(id)
    this.high = Number.parseInt(id.slice(0, 8), 16) | 0
    this.low = Number.parseInt(id.slice(8, 16), 16) | 0
    return this
  }

  format(high: number, low: number, counter: number): string {
    if (high !== this.high || low !== this.low) {
      this.high = high
      this.low = low
      this.#prefix = [hex(high), hex(low), '-'].join('')
    }
    return this.#prefix + counter
  }
}

function hex(word: number): string {
  return (word >>> 0).toString(16).padStart(8, '0')
}
