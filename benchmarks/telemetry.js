import { cpSync, renameSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { rate } from './harness.js'

const BATCH = 1000
const ROOT = join(import.meta.dirname, '..')
/** Every hook starts by asking one of these whether an SDK is there. */
const QUESTIONS = {
  instruments: ['isAnythingRegistered', 'activeTracer', 'activeInstruments'],
  'trace-context': ['activeTraceContext'],
}

/** Both sides are copies of the build, so that neither shares compiled code with the other. */
function loadCopy(folder, emptied = {}) {
  cpSync(join(ROOT, 'dist'), join(folder, 'dist'), { recursive: true })
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'))
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }')
  for (const [file, names] of Object.entries(emptied)) {
    const path = join(folder, 'dist/telemetry', file)
    renameSync(`${path}.js`, `${path}.whole.js`)
    const stubs = names.map((name) => `export function ${name}() {}`)
    writeFileSync(`${path}.js`, [`export * from './${file}.whole.js'`, ...stubs].join('\n'))
  }
  return import(pathToFileURL(join(folder, 'dist/index.js')))
}

async function sendSingly(client, count) {
  const producer = (await client.topic('events')).backgroundProducer()
  return rate(count, async () => {
    for (let value = 0; value < count; value++) await producer.send({ value })
    await producer.close()
  })
}

function handleAll(count, start) {
  let left = count
  return rate(count, () => new Promise((resolve) => start(() => void (--left === 0 && resolve()))))
}

async function handleMessages(client, count) {
  const topic = await client.topic('events')
  await topic.producer().send(Array.from({ length: count }, (_, value) => ({ value })))
  return handleAll(count, (handler) => topic.consumer({ group: 'g' }).run(handler))
}

async function handleJobs(client, count) {
  const jobs = await client.jobs()
  for (let sent = 0; sent < count; sent += BATCH)
    await jobs.enqueueBatch(Array(BATCH).fill({ queue: 'q', type: 'work' }))
  return handleAll(count, (work) => jobs.worker({ queues: ['q'], concurrency: 100, handlers: { work } }))
}

const ROWS = [
  ['Background sends', 'msg/s', sendSingly, 100_000],
  ['Messages through a handler', 'msg/s', handleMessages, 100_000],
  ['Jobs through a handler', 'jobs/s', handleJobs, 30_000],
]

/** With no SDK registered, beside a build whose hooks are empty. In memory and with no work, they weigh most. */
export default async function telemetry(bench) {
  const [whole, bare] = [await loadCopy(bench.folder()), await loadCopy(bench.folder(), QUESTIONS)]
  const { isObserved } = await import('../dist/telemetry/operations.js')
  const checks = bench.size(10_000_000)
  const perSecond = await rate(checks, () => {
    for (let n = 0; n < checks; n++) if (isObserved()) throw new Error('An SDK is registered')
  })
  bench.figure({
    name: 'Looking for an SDK, once for each message or job',
    unit: 'ns',
    value: 1e9 / perSecond,
  })
  // Many short rounds, since the difference sought is far smaller than a machine's drift.
  for (const [name, unit, round, count] of ROWS) {
    const contender = (library) => async () => {
      const client = await library.connect('memory:')
      return round(client, bench.size(count)).finally(() => client.close())
    }
    const peers = { 'empty hooks': contender(bare) }
    await bench.compare({ name, unit, ours: contender(whole), peers, rounds: 61 })
  }
}
