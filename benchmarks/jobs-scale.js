import { fork } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { monitorEventLoopDelay } from 'node:perf_hooks'
import { median, rate } from './harness.js'
import { BATCH, drain, fill, millrace, payloadOf } from './jobs/sides.js'

const NAME = 'scale'

async function coldStart(url) {
  const samples = []
  for (let round = 0; round < 3; round++) {
    const child = fork(new URL('jobs/cold-start.js', import.meta.url), [url, NAME])
    const [[sample]] = await Promise.all([once(child, 'message'), once(child, 'exit')])
    samples.push(sample)
  }
  return { ms: median(samples.map(({ ms }) => ms)), bytesPerJob: samples[0].bytesPerJob }
}

async function fillWith(side, count, optionsOf) {
  for (let start = 0; start < count; start += BATCH) {
    const request = (_, n) => ({
      queue: 'bench',
      type: 'work',
      payload: payloadOf(start + n),
      ...optionsOf(start + n),
    })
    await side.jobs.enqueueBatch(Array.from({ length: BATCH }, request))
  }
}

/** Another queue of the log, which uses every kind of flow control and has a backlog under each. */
async function addFlowControl(jobs) {
  const job = { queue: 'other', type: 'work' }
  const limits = { concurrency: 10, rateLimit: { max: 100, perMs: 1000 } }
  await jobs.configure('other', { ...limits, perKey: limits })
  await jobs.schedule('often', { everyMs: 100, job })
  const { id } = await jobs.enqueue(job)
  const optionsOf = (key) => [{ orderingKey: key }, { limitKey: key }, { debounceKey: key }, { after: [id] }]
  const options = Array.from({ length: BATCH }, (_, n) => optionsOf(`key-${n % 100}`)).flat()
  await jobs.enqueueBatch(options.map((each) => ({ ...job, ...each })))
}

/** The embedded broker with a million waiting jobs, fsync on each write. The peer is Millrace with less to do. */
export default async function jobsAtScale(bench) {
  const folder = bench.folder()
  const [many, few] = [bench.size(1_000_000), bench.size(100_000)]
  let files = 0
  const open = async () => {
    const url = `file:${join(folder, `${files++}.db`)}`
    const side = await millrace(url, { name: NAME })
    bench.after(side.close)
    return { ...side, url }
  }
  const drainOf = (count, optionsOf, prepare) => async () => {
    const side = await open()
    await prepare?.(side.jobs)
    await fillWith(side, count, optionsOf)
    await side.jobs.counts()
    return rate(count, () => drain(side, count, 100)).finally(side.close)
  }
  const plain = drainOf(few, () => ({}))
  const oneRound = { unit: 'jobs/s', rounds: 1, warmUp: false }
  await bench.compare({
    name: 'Drain of 100k jobs beside a queue that uses all flow control',
    unit: 'jobs/s',
    ours: drainOf(few, () => ({}), addFlowControl),
    peers: { alone: plain },
    target: 0.9,
    rounds: 9,
  })

  const side = await open()
  await fill(side, many)
  const replayed = await coldStart(side.url)
  const stalls = monitorEventLoopDelay({ resolution: 1 })
  stalls.enable()
  await side.jobs.compact()
  stalls.disable()
  const { ms, bytesPerJob } = await coldStart(side.url)
  bench.figure({ name: 'Memory for each of 1M waiting jobs', unit: 'B', value: bytesPerJob, atMost: 64 })
  bench.figure({ name: 'Cold start with 1M waiting jobs', unit: 'ms', value: ms, atMost: 500 })
  bench.figure({ name: 'The same with no snapshot yet', unit: 'ms', value: replayed.ms })

  let longestStallMs = stalls.max / 1e6
  const drainMany = () =>
    rate(many, async () => {
      const more = monitorEventLoopDelay({ resolution: 1 })
      more.enable()
      await drain(side, many, 100)
      more.disable()
      longestStallMs = Math.max(longestStallMs, more.max / 1e6)
    })
  await bench.compare({
    ...oneRound,
    name: 'Drain of 1M jobs',
    ours: drainMany,
    peers: { '100k': plain },
    target: 0.5,
  })
  const stall = 'Longest event-loop stall while loading, compacting and draining them'
  bench.figure({ name: stall, unit: 'ms', value: longestStallMs, atMost: 100 })

  await bench.compare({
    ...oneRound,
    name: 'Drain of 1M jobs over 100,000 ordering keys',
    ours: drainOf(many, (n) => ({ orderingKey: `key-${n % few}` })),
    peers: { '100k plain': plain },
    target: 0.333,
  })
  await bench.compare({
    ...oneRound,
    name: 'Drain of 1M jobs of ten priorities',
    ours: drainOf(many, (n) => ({ priority: n % 10 })),
    peers: { '100k plain': plain },
  })

  const reservesBeside = async (blocked) => {
    const { jobs } = await open()
    await fillWith({ jobs }, blocked, () => ({ orderingKey: 'busy' }))
    await jobs.reserve({ queues: ['bench'], leaseMs: 3_600_000 })
    await jobs.compact()
    return async () => {
      await fillWith({ jobs }, BATCH, () => ({}))
      return rate(BATCH / 4, async () => {
        for (let n = 0; n < BATCH / 4; n++) await jobs.reserve({ queues: ['bench'], leaseMs: 3_600_000 })
      })
    }
  }
  await bench.compare({
    name: 'Reserves beside 1M blocked jobs',
    unit: 'reserves/s',
    ours: await reservesBeside(many),
    peers: { 'beside 1,000': await reservesBeside(BATCH) },
    target: 0.9,
  })
}
