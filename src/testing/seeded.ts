import { hash } from 'node:crypto'
import type { Runtime } from '../base/runtime.js'

/** Randomness that one seed always repeats: the hash of the seed and a counter. */
export function seeded(seed: number | string): Pick<Runtime, 'random' | 'uniqueId'> {
  let draws = 0
  const uniqueId = (): string => hash('sha256', `${seed}/${draws++}`).slice(0, 16)
  return { uniqueId, random: () => Number.parseInt(uniqueId().slice(0, 13), 16) / 2 ** 52 }
}
