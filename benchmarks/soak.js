import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { liveBytes } from './harness.js'
import { BATCH, millrace, payloadOf } from './jobs/sides.js'

const SAMPLES = 50
const BACKLOG = 20 * BATCH
const DAY_MS = 86_400_000

/** A few jobs stay for good, so the log can only be trimmed if their payloads are copied forward. */
function requestOf(n) {
  const request = { queue: 'bench', type: 'work', payload: payloadOf(n) }
  return n % 100_000 === 1 ? { ...request, delayMs: 30 * DAY_MS } : request
}

/** Ten million jobs through one log on the embedded broker. Memory and disk must not follow the count. */
export default async function soak(bench) {
  const folder = bench.folder()
  const total = bench.size(10_000_000)
  const side = await millrace(`file:${join(folder, 'soak.db')}`)
  bench.after(side.close)
  let handled = 0
  let onProgress
  const stop = side.work(1000, () => {
    if (++handled % BATCH === 0) onProgress?.()
  })

  const samples = []
  for (let sent = 0; sent < total; ) {
    await side.jobs.enqueueBatch(Array.from({ length: BATCH }, () => requestOf(sent++)))
    while (sent - handled > BACKLOG) await new Promise((resolve) => (onProgress = resolve))
    if (sent % (total / SAMPLES) !== 0) continue
    const disk = readdirSync(folder).reduce((sum, file) => sum + statSync(join(folder, file)).size, 0)
    samples.push({ Memory: liveBytes(), Disk: disk })
  }
  await stop()

  // Both saw up and down with each snapshot, so peaks are compared. The first fifth is for filling the caches.
  const fifth = SAMPLES / 5
  for (const what of ['Memory', 'Disk']) {
    const peakOf = (start) =>
      Math.max(...samples.slice(start, start + fifth).map((sample) => sample[what])) / 1e6
    const early = peakOf(fifth)
    bench.figure({ name: `${what} at its peak in the second fifth of 10M jobs`, unit: 'MB', value: early })
    bench.figure({
      name: `${what} at its peak in the last fifth`,
      unit: 'MB',
      value: peakOf(4 * fifth),
      atMost: 1.25 * early,
    })
  }
}
