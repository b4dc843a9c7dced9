// Streams the lines of a file through a keyed topic into a group of two processes, and checks what arrives.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { access, constants, mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { parseArgs } from 'node:util'
import { bytes, connect } from 'millrace'
import { fingerprint, Ledger } from './stream-file/ledger.js'
import { keyedLines } from './stream-file/lines.js'

const USAGE = `Usage: npm run demo -- [FILE] [--url URL] [--key FIELD]

  FILE         a log or JSON Lines file; a made-up sample by default
  --url URL    file:PATH, iggy://… or redis://…; a temporary file by default
  --key FIELD  the JSON field that keys a line; by default the first that looks like an id`

const PARTITIONS = 4
const LONGEST_STALL_MS = 60_000
const count = new Intl.NumberFormat('en-US').format

const stopping = new AbortController()
const { signal } = stopping
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => stopping.abort(new Error('Interrupted')))

function startMember(url, topic, ledger) {
  const child = fork(new URL('stream-file/member.js', import.meta.url), {
    env: { ...process.env, MILLRACE_URL: url, MILLRACE_TOPIC: topic.name },
  })
  const member = { child, partitions: [], lines: 0, exited: once(child, 'exit') }
  member.exited.then(() => stopping.abort(new Error(`Consumer process ${child.pid} ended early`)))
  child.on('message', ({ assigned = [], revoked = [], partition, lines }) => {
    member.partitions = [...member.partitions, ...assigned].filter((each) => !revoked.includes(each)).sort()
    if (!lines) return
    for (const [number, print] of lines) if (ledger.noteArrived(partition, number, print)) member.lines++
    // If it has died, its exit is what we report.
    child.send('noted', () => {})
  })
  return member
}

/** Waits until `left()` is 0, and fails if it stops changing. */
async function countDown(what, left) {
  for (let last, changedAt; left() > 0; await sleep(10, undefined, { signal })) {
    if (left() !== last) [last, changedAt] = [left(), Date.now()]
    if (Date.now() - changedAt > LONGEST_STALL_MS) throw new Error(`Gave up waiting for ${last} ${what}`)
  }
}

async function produce(file, field, topic, ledger) {
  const producer = topic.producer()
  for await (const lines of keyedLines(file, field)) {
    for (const line of lines) ledger.noteSent(topic.partitionFor(line.key), line, fingerprint(line))
    const messages = lines.map(({ number, key, value }) => ({ key, value, headers: { line: `${number}` } }))
    await producer.send(messages, { signal })
  }
}

async function stream(client, { file, url, key }) {
  const topic = await client.topic(`demo-${randomUUID()}`, { partitions: PARTITIONS, codec: bytes() })
  const ledger = new Ledger(PARTITIONS)
  const members = [startMember(url, topic, ledger), startMember(url, topic, ledger)]
  try {
    const lacksItsShare = ({ partitions }) => partitions.length !== PARTITIONS / members.length
    await countDown('consumers to join', () => members.filter(lacksItsShare).length)
    await produce(file, key, topic, ledger)
    console.log(`Sent ${count(ledger.sent)} lines under ${ledger.describeKeys()}`)
    await countDown('lines', () => ledger.sent - ledger.arrived)
    for (const { child, partitions, lines } of members) {
      console.log(
        `Process ${child.pid} handled ${count(lines)} lines from partitions ${partitions.join(', ')}`,
      )
    }
    ledger.verify()
    console.log(`All ${count(ledger.arrived)} lines arrived intact and in order per key.`)
  } catch (error) {
    throw signal.aborted ? signal.reason : error
  } finally {
    for (const { child } of members) if (child.connected) child.disconnect()
    await Promise.all(members.map(({ exited }) => exited))
    await client.deleteTopic(topic.name)
  }
}

async function main() {
  const { values, positionals } = parseArgs({
    options: { url: { type: 'string' }, key: { type: 'string' }, help: { type: 'boolean', short: 'h' } },
    allowPositionals: true,
  })
  if (values.help) return console.log(USAGE)
  if (positionals.length > 1) throw new Error(`Name one file.\n${USAGE}`)
  if (/^memory:/i.test(values.url)) throw new Error('Processes cannot share memory:. Use file:PATH')
  // npm runs a script in the package's folder, but paths are meant from where it was typed.
  if (process.env.npm_lifecycle_event === 'demo') process.chdir(process.env.INIT_CWD ?? '.')
  const file = resolve(positionals[0] ?? join(import.meta.dirname, 'stream-file/sample.jsonl'))
  await access(file, constants.R_OK)

  const folder = await mkdtemp(join(tmpdir(), 'millrace-demo-'))
  const url = values.url ?? `file:${join(folder, 'log.db')}`
  let client
  try {
    client = await connect(url, { retry: { maxAttempts: 5 }, signal })
    await stream(client, { file, url, key: values.key })
  } finally {
    await client?.close()
    await rm(folder, { recursive: true })
  }
}

await main().catch((error) => {
  console.error(error.message)
  process.exitCode = 1
})
