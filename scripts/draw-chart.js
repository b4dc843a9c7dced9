// Draws the chart of docs/performance.md from what `npm run bench -- --json FILE` wrote.
import { readFileSync, writeFileSync } from 'node:fs'
import { program } from 'commander'

/** Each bar is a label, a suite and the name of one of its rows. */
const GROUPS = {
  'Embedded, beside Redis Streams': [
    ['Produce in batches', 'streaming', 'Produce 100 B'],
    ['Consume in batches', 'streaming', 'Consume 100 B, by batch'],
  ],
  'Embedded, beside BullMQ': [
    ['Enqueue in batches', 'jobs', 'Embedded, fsync each write: enqueue in batches of 1,000'],
    ['Drain, 100 at a time', 'jobs', 'Embedded, fsync each write: drain, concurrency 100'],
    ['Enqueue one at a time', 'jobs', 'Embedded, fsync each write: enqueue one at a time'],
    ['Drain one at a time', 'jobs', 'Embedded, fsync each write: drain, concurrency 1'],
  ],
  'On Redis, beside BullMQ': [
    ['Enqueue in batches', 'jobs', 'Redis, fsync each write: enqueue in batches of 1,000'],
    ['Drain, 100 at a time', 'jobs', 'Redis, fsync each write: drain, concurrency 100'],
    ['Enqueue one at a time', 'jobs', 'Redis, fsync each write: enqueue one at a time'],
    ['Drain one at a time', 'jobs', 'Redis, fsync each write: drain, concurrency 1'],
  ],
  'On Redis, beside ioredis': [
    ['Produce in batches', 'redis', 'Produce, batches of 1,000'],
    ['Consume in batches', 'redis', 'Consume, batches of 1,000'],
    ['Produce one at a time', 'redis', 'Produce singly, one sender'],
  ],
  'On Iggy, beside its SDK': [
    ['Produce in batches', 'iggy', 'Produce 100 B messages in batches of 1,000'],
    ['Consume in batches', 'iggy', 'Consume them in a group'],
  ],
}

const [WIDTH, LINE, LEFT, RIGHT] = [720, 22, 200, 690]
const TICKS = [0.5, 1, 2, 5, 10, 20, 50]
const STYLE = `text{font:13px system-ui,sans-serif;fill:#24292f}.title{font-weight:600}.tick{fill:#57606a}
line{stroke:#d8dee4}.even{stroke:#57606a}.ahead{fill:#1f7a8c}.behind{fill:#c2410c}`

// A log scale, so that twice as slow is as long a bar as twice as fast.
const xOf = (ratio) =>
  Math.round(LEFT + ((RIGHT - LEFT) * Math.log(ratio / 0.4)) / Math.log(TICKS.at(-1) / 0.4))

function bar(label, ratio, y) {
  const [from, to] = [xOf(Math.min(ratio, 1)), xOf(Math.max(ratio, 1))]
  return `<text x="28" y="${y}">${label}</text>
<rect class="${ratio < 1 ? 'behind' : 'ahead'}" x="${from}" y="${y - 12}" width="${to - from}" height="15" rx="2"/>
<text x="${to + 6}" y="${y}">${ratio.toPrecision(2)}×</text>`
}

function draw({ suites }) {
  const ratioOf = (suite, row) => {
    const found = suites.find(({ name }) => name === suite)?.rows.find(({ name }) => name === row)
    return found?.ratio ?? program.error(`The results have no row "${row}" in the suite ${suite}`)
  }
  const parts = []
  let y = 36
  for (const [title, bars] of Object.entries(GROUPS)) {
    y += LINE + 8
    parts.push(`<text class="title" x="16" y="${y}">${title}</text>`)
    for (const [label, suite, row] of bars) {
      y += LINE
      parts.push(bar(label, ratioOf(suite, row), y))
    }
  }
  const grid = TICKS.map(
    (
      tick,
    ) => `<line${tick === 1 ? ' class="even"' : ''} x1="${xOf(tick)}" x2="${xOf(tick)}" y1="72" y2="${y + 10}"/>
<text class="tick" x="${xOf(tick)}" y="${y + 28}" text-anchor="middle">${tick}×</text>`,
  )
  const title = "Millrace's rate over its peer's, with an fsync for each write (log scale)"
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 44}" width="${WIDTH}" role="img">
<title>${title}</title>
<style>${STYLE}</style>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text class="title" x="16" y="28">${title}</text>
${[...grid, ...parts].join('\n')}
</svg>
`
}

const [results] = program.argument('<results>', 'the JSON file of a whole run').parse().args
const target = new URL('../docs/images/performance.svg', import.meta.url)
writeFileSync(target, draw(JSON.parse(readFileSync(results, 'utf8'))))
