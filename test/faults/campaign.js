import { randomInt } from 'node:crypto'
import { mkdtempSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { InvalidArgumentError, Option, program } from 'commander'
import { runCampaign } from './run.js'
import { STAGES } from './stages.js'

const FINDINGS_SHOWN = 10

function wholeNumber(text) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.')
  return Number(text)
}

function tally(names) {
  const counts = new Map()
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1)
  return [...counts].map(([name, count]) => `${name} ${count}`).join(', ')
}

function report(broker, { history, findings, note }) {
  const faults = history.filter(({ type }) => type === 'fault').map(({ name }) => name)
  const events = history.flatMap(({ type, ids = [type] }) => (type === 'fault' ? [] : ids.map(() => type)))
  console.log(
    `${broker}: ${findings.length === 0 ? 'PASSED' : `FAILED: ${tally(findings.map(({ kind }) => kind))}`}`,
  )
  if (note) console.log(`  ${note}`)
  console.log(`  faults: ${tally(faults.sort())}\n  events: ${tally(events)}`)
  if (findings.length === 0) return
  for (const { kind, detail } of findings.slice(0, FINDINGS_SHOWN)) console.log(`  ${kind}: ${detail}`)
  const file = join(mkdtempSync(join(tmpdir(), 'millrace-history-')), `${broker}.jsonl`)
  writeFileSync(file, history.map((event) => `${JSON.stringify(event)}\n`).join(''))
  console.log(`  The history is in ${file}`)
  process.exitCode = 1
}

const options = program
  .description('Runs producers, consumers and workers under faults, and checks what they recorded.')
  .option('--seconds <n>', 'how long faults go on, for each broker', wholeNumber, 30)
  .option('--seed <n>', 'repeats the order and length of faults', wholeNumber)
  .addOption(new Option('--broker <name...>', 'all that are present by default').choices(Object.keys(STAGES)))
  .option('--no-mount', 'fill the disk by a file size limit even where a tmpfs could be mounted')
  .parse()
  .opts()
options.seed ??= randomInt(1e9)

// Exiting is what ends the servers and actors.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1))

console.log(`Seed ${options.seed}`)
for (const broker of options.broker ?? Object.keys(STAGES)) {
  const { missing } = STAGES[broker]
  const giveUp = (error) => {
    console.log(`${broker}: BROKE OFF, with nothing checked: ${error.message}`)
    process.exitCode = 1
  }
  if (!missing) await runCampaign(broker, options).then((outcome) => report(broker, outcome), giveUp)
  else {
    console.log(`${broker}: SKIPPED: ${missing}`)
    if (options.broker) process.exitCode = 1
  }
}
