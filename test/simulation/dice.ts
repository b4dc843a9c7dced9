import { seeded } from '../../src/testing/seeded.js'

/** Every choice of a run comes from one of these. */
export class Dice {
  readonly random: () => number

  constructor(seed: string) {
    this.random = seeded(seed).random
  }

  chance(probability: number) {
    return probability > 0 && this.random() < probability
  }

  /** A whole number, both ends included. */
  between(least: number, most: number) {
    return least + Math.floor(this.random() * (most - least + 1))
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)]
  }

  maybe<T>(probability: number, make: () => T) {
    return this.chance(probability) ? make() : undefined
  }
}
