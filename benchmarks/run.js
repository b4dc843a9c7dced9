import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, writeFileSync } from 'node:fs'
import { availableParallelism, cpus, type } from 'node:os'
import { Argument, program } from 'commander'
import { Bench, Skipped } from './harness.js'

const SUITES = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith('.js') && file !== 'harness.js' && file !== 'run.js')
  .map((file) => file.slice(0, -'.js'.length))

const digits = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 }).format

function cellsOf({ name, unit, value, peers = [], ratio, target, atMost, atLeast, met }) {
  const amount = (number) => `${digits(number)} ${unit}`
  const goals = [
    target !== undefined && `≥ ${target}×`,
    atLeast !== undefined && `≥ ${amount(atLeast)}`,
    atMost !== undefined && `≤ ${amount(atMost)}`,
  ]
  return [
    name,
    amount(value),
    peers.map((peer) => `${peer.name}: ${amount(peer.value)}`).join('; '),
    ratio === undefined ? '' : `${digits(ratio)}×`,
    goals.filter(Boolean).join(', '),
    { true: 'met', false: '**missed**' }[met] ?? '',
  ]
}

function printRow(cells) {
  console.log(`| ${cells.join(' | ')} |`)
}

/** A process of its own keeps one suite's heap and compiled code from shaping another's figures. */
async function runApart(name, quick) {
  console.log(`\n### ${name}\n`)
  const suite = { name, rows: [] }
  const args = [name, ...(quick ? ['--quick'] : [])]
  const child = fork(import.meta.filename, args, { execArgv: [...process.execArgv, '--expose-gc'] })
  child.on('message', ({ row, skipped }) => {
    if (skipped) suite.skipped = skipped
    if (!row) return
    if (suite.rows.push(row) === 1) {
      printRow(['Measure', 'Millrace', 'Peer', 'Ratio', 'Target', 'Result'])
      printRow(['---', '--:', '--:', '--:', '--:', '---'])
    }
    printRow(cellsOf(row))
  })
  const [code, signal] = await once(child, 'close')
  if (code !== 0) suite.failed = `it ended with ${signal ?? `code ${code}`}`
  if (suite.skipped) console.log(`\nSKIPPED: ${suite.skipped}`)
  if (suite.failed) console.log(`\nFAILED: ${suite.failed}`)
  return suite
}

async function runHere(name, quick) {
  const bench = new Bench({ quick, report: (row) => process.send({ row }) })
  for (const name of ['SIGINT', 'SIGTERM'])
    process.once(name, () => bench.close().then(() => process.exit(1)))
  try {
    const { default: suite } = await import(`./${name}.js`)
    await suite(bench)
  } catch (error) {
    if (!(error instanceof Skipped)) throw error
    process.send({ skipped: error.message })
  } finally {
    await bench.close()
  }
}

async function runAll(names, { quick, json }) {
  const machine = `Node ${process.versions.node} on ${type()}, ${availableParallelism()} × ${cpus()[0]?.model}`
  console.log(
    `${machine}. ${quick ? 'Quick run: small sizes, one round.' : 'Medians of interleaved rounds.'}`,
  )
  const suites = []
  for (const name of names) suites.push(await runApart(name, quick))
  if (json) writeFileSync(json, `${JSON.stringify({ version: 1, machine, quick, suites }, null, 2)}\n`)
  if (suites.some(({ failed }) => failed)) process.exitCode = 1
}

await program
  .name('npm run bench --')
  .addArgument(new Argument('[suite...]', 'all of them by default').choices(SUITES))
  .option('--quick', 'small sizes and one round, to see that the suites work', false)
  .option('--json <file>', 'also write every sample to this file')
  .action((names, options) =>
    process.send ? runHere(names[0], options.quick) : runAll(names.length > 0 ? names : SUITES, options),
  )
  .parseAsync()
