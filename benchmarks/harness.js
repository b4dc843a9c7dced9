import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

/** Ends a suite that cannot run here. Rows measured before it are kept. */
export class Skipped extends Error {}

/** The value that the given share of the values lie below. */
export function percentile(values, share) {
  const sorted = values.toSorted((a, b) => a - b)
  return sorted[Math.min(Math.floor(sorted.length * share), sorted.length - 1)]
}

export function median(values) {
  return percentile(values, 0.5)
}

/**
 * Does the work, which handles `count` things, and gives things per second. No collection is forced first: that
 * discards compiled code, and the round would time the compiler.
 */
export async function rate(count, work) {
  const startedAt = performance.now()
  await work()
  return (count * 1000) / (performance.now() - startedAt)
}

/** The bytes that live objects and buffers take. */
export function liveBytes() {
  // Buffers that one collection finds dead are only counted as freed after the next.
  globalThis.gc()
  globalThis.gc()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
}

/** What a suite is given. A suite is a file in this folder whose default export is `async (bench) => {}`. */
export class Bench {
  #report
  #cleanUps = []

  constructor({ quick, report }) {
    this.quick = quick
    this.#report = report
  }

  /** The size for this run. */
  size(full, quick = Math.ceil(full / 10)) {
    return this.quick ? quick : full
  }

  /** Runs when the suite ends, well or badly; the latest first. */
  after(cleanUp) {
    this.#cleanUps.unshift(cleanUp)
  }

  /** A new folder that goes when the suite ends. TMPDIR picks the disk. */
  folder() {
    const folder = mkdtempSync(join(tmpdir(), 'millrace-bench-'))
    this.after(() => rmSync(folder, { recursive: true, force: true }))
    return folder
  }

  skip(reason) {
    throw new Skipped(reason)
  }

  /**
   * One row: `ours` beside the best of `peers`, an object of contenders by name. A contender does one round
   * and resolves with its figure, often from `rate`. They take turns, after a round to warm up, so that noise
   * falls on all alike. `target` is the least ratio, and a ratio above 1 always means that we are ahead.
   */
  async compare({ name, unit, ours, peers, target, lowerIsBetter = false, rounds = 5, warmUp = true }) {
    const contenders = [['Millrace', ours], ...Object.entries(peers)].map(([name, run]) => {
      return { name, run, samples: [] }
    })
    for (let round = warmUp ? -1 : 0; round < this.size(rounds, 1); round++) {
      for (const { run, samples } of round % 2 === 0 ? contenders : contenders.toReversed()) {
        const figure = await run()
        if (!Number.isFinite(figure)) throw new Error(`A contender in "${name}" gave ${figure}, not a figure`)
        if (round >= 0) samples.push(figure)
      }
    }
    const results = contenders.map(({ name, samples }) => ({ name, value: median(samples), samples }))
    const [{ value, samples }, ...others] = results
    const ratioTo = (other) => (lowerIsBetter ? other.value / value : value / other.value)
    others.sort((a, b) => ratioTo(a) - ratioTo(b))
    const ratio = ratioTo(others[0])
    const met = target === undefined ? undefined : ratio >= target
    return this.#add({ name, unit, value, samples, peers: others, ratio, target, met })
  }

  /** One row: a single figure, with a limit (`atMost` or `atLeast`) if it has one. */
  figure({ name, unit, value, atMost, atLeast }) {
    const hasLimit = atMost !== undefined || atLeast !== undefined
    const met = hasLimit ? value <= (atMost ?? Infinity) && value >= (atLeast ?? -Infinity) : undefined
    return this.#add({ name, unit, value, atMost, atLeast, met })
  }

  async close() {
    for (const cleanUp of this.#cleanUps.splice(0)) {
      try {
        await cleanUp()
      } catch (error) {
        console.error('Cleaning up failed:', error)
      }
    }
  }

  #add(row) {
    this.#report(row)
    return row
  }
}
