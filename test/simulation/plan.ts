import type { Dice } from './dice.js'

export const QUEUES = ['mail', 'video']
export const TYPES = ['plain', 'batched']

export type Plan = ReturnType<typeof drawPlan>

/** What kind of run this is. Each leaves some faults and features out, so that the rest meet more often. */
export function drawPlan(dice: Dice) {
  const sometimes = (most: number) => (dice.chance(0.6) ? dice.random() * most : 0)
  const isSuspended = dice.chance(0.1)
  return {
    stormMs: dice.between(2000, 5000),
    latencyMs: dice.pick([1, 5, 25]),
    skewMs: dice.pick([0, 500, 3_600_000]),
    tellsTime: dice.chance(0.5),
    tellsOffsets: dice.chance(0.7),
    pipelinesReads: dice.chance(0.4),
    reusesOffsets: dice.chance(0.8),
    trimUnit: dice.pick([1, 1, 8]),
    snapshotEveryBytes: dice.pick([1024, 8192, 8192, 2 ** 20]),
    padBytes: dice.pick([0, 0, 0, 200, 200, 40_000]),
    workers: dice.between(1, 3),
    /** Every process sleeps for longer than the log remembers a writer. */
    isSuspended,
    /** For each request. */
    faults: {
      'lost answer': sometimes(0.06),
      refusal: sometimes(0.06),
      'late append': sometimes(0.08),
      'repeated append': sometimes(0.08),
      'empty read': sometimes(0.1),
      // These for each tenth of a second.
      crash: sometimes(0.1),
      restart: sometimes(0.04),
      stall: sometimes(0.12),
      outage: sometimes(0.02),
      'lost tail': sometimes(0.2),
      'foreign message': sometimes(0.02),
    },
    /** For each job. */
    features: {
      delay: sometimes(0.4),
      idempotencyKey: sometimes(0.6),
      orderingKey: sometimes(0.9),
      limitKey: sometimes(0.9),
      debounceKey: sometimes(0.4),
      after: sometimes(0.5),
      failure: sometimes(0.6),
    },
  }
}
