import { hash } from 'node:crypto'
import { counterOf, Origin } from '../format/ids.js'
import type { Queue } from './queue.js'
import { DATA, NONE, RowTable } from './rows.js'

export type Digest = readonly [number, number, number]

/** 96 bits: among a billion keys, the chance that any two collide is under one in a hundred billion. */
export function digestOf(queue: string, key: string): Digest {
  const hex = hash('sha256', `${queue.length}:${queue}${key}`)
  const word = (at: number): number => Number.parseInt(hex.slice(at, at + 8), 16) | 0
  return [word(0), word(8), word(16)]
}

/** A row for each key: its digest, the id of the job that used it first, and the time at which it lapses. */
export class IdempotencyKeys extends RowTable {
  readonly #origin = new Origin()

  jobFor(digest: Digest, now: number): string | undefined {
    const slot = this.find(...digest)
    if (slot === NONE || this.time(slot) <= now) return undefined
    return this.#origin.format(this.get(slot, DATA), this.get(slot, DATA + 1), this.get(slot, DATA + 2))
  }

  remember(queue: Queue, digest: Digest, id: string): void {
    // A lapsed key can linger behind one that was given a longer window.
    const lapsed = this.find(...digest)
    if (lapsed !== NONE) this.forget(queue, lapsed)
    const slot = this.add(...digest)
    const { high, low } = this.#origin.read(id)
    this.set(slot, DATA, high)
    this.set(slot, DATA + 1, low)
    this.set(slot, DATA + 2, counterOf(id))
    this.setTime(slot, queue.state.now + queue.settings.dedupWindowMs)
    queue.keys.push(slot)
  }

  forget(queue: Queue, slot: number): void {
    queue.keys.remove(slot)
    this.delete(slot)
  }
}
