import { createHash } from 'node:crypto'
import { crc32 } from 'node:zlib'

const MOST_KEYS_COUNTED = 10_000

export function fingerprint({ key, value }) {
  // An empty buffer would reset a running CRC, so the key, which is never empty, goes last.
  return crc32(key, crc32(value))
}

/** A run of lines, kept as a digest that depends on each one's number, content and place. */
class Run {
  length = 0
  lastNumber = 0
  #hash = createHash('sha256')

  add(number, print) {
    this.length++
    this.lastNumber = number
    this.#hash.update(`${number} ${print}\n`)
  }

  equals(other) {
    return this.#hash.copy().digest('hex') === other.#hash.copy().digest('hex')
  }
}

/**
 * Compares what was sent with what arrived, in the same memory for any size of file. A key lives in one
 * partition, so if each partition's lines arrive as they were sent, each key's do.
 */
export class Ledger {
  #partitions
  #keys = new Set()

  constructor(partitions) {
    this.#partitions = Array.from({ length: partitions }, () => ({ sent: new Run(), arrived: new Run() }))
  }

  get sent() {
    return this.#partitions.reduce((sum, { sent }) => sum + sent.length, 0)
  }

  get arrived() {
    return this.#partitions.reduce((sum, { arrived }) => sum + arrived.length, 0)
  }

  noteSent(partition, { number, key }, print) {
    this.#partitions[partition].sent.add(number, print)
    if (this.#keys.size <= MOST_KEYS_COUNTED) this.#keys.add(key)
  }

  /** Whether the line is new. Delivery is at least once; a line that was overtaken ends up missing. */
  noteArrived(partition, number, print) {
    const { arrived } = this.#partitions[partition]
    if (number <= arrived.lastNumber) return false
    arrived.add(number, print)
    return true
  }

  describeKeys() {
    const { size } = this.#keys
    if (size === 0) return 'no keys'
    const [first] = this.#keys
    const example = JSON.stringify(first).replace(/\p{Cc}/gu, '?')
    if (size === 1) return `one key, ${example}`
    return `${size > MOST_KEYS_COUNTED ? `over ${MOST_KEYS_COUNTED}` : size} keys, such as ${example}`
  }

  verify() {
    const wrong = this.#partitions.findIndex(({ sent, arrived }) => !sent.equals(arrived))
    if (wrong >= 0) throw new Error(`The lines of partition ${wrong} did not arrive as they were sent`)
  }
}
