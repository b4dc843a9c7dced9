import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Ledger } from '../../examples/stream-file/ledger.js'
import { keyedLines } from '../../examples/stream-file/lines.js'
import { openClient } from '../support/clients.js'
import { describeOnEachBroker } from '../support/each-broker.js'
import { scratchFolder } from '../support/files.js'
import { startScript } from '../support/processes.js'

const demo = (...args) => startScript('examples/stream-file.js', { args })

function saved(content) {
  const file = join(scratchFolder(), 'input.log')
  writeFileSync(file, content)
  return file
}

async function linesOf(content, field?) {
  const all = []
  for await (const lines of keyedLines(saved(content), field)) all.push(...lines)
  return all
}

describeOnEachBroker('the example', (target) => {
  test('streams its sample through two processes, and leaves nothing in the way of another run', async () => {
    const url = await target.freshUrl()
    const lines = await demo('--url', url).succeeded()
    expect(lines.filter((line) => /^Process \d+ handled [1-9]/.test(line))).toHaveLength(2)
    expect(lines.at(-1)).toBe('All 300 lines arrived intact and in order per key.')
    expect(await (await openClient(url)).client.topics()).toEqual([])
  })
})

test("streams a user's log, stray bytes and blank lines included", async () => {
  const file = saved(Buffer.from('10.0.0.1 GET /caf\xe9\r\n\r\nsshd started\r\n'.repeat(20_000), 'latin1'))
  expect((await demo(file).succeeded()).at(-1)).toMatch(/^All 60,000 lines arrived/)
})

test('sends a line of broken JSON too, and says how it was keyed', async () => {
  const child = demo(saved('{"id":1}\n{"id":1,"grams":NaN}\n'))
  expect((await child.succeeded()).at(-1)).toMatch(/^All 2 lines arrived/)
  expect(child.stderr).toContain('Line 2 is not valid JSON')
})

test.each([
  ['a missing file', () => ['no-such.log'], /no such file.*no-such\.log/],
  ['UTF-16', () => [saved(Buffer.from('a\n', 'utf16le'))], /save it as UTF-8/],
  ['a missing key', () => [saved('{"a":1}\n{"b":2}'), '--key', 'a'], /Line 2 .* field "a"/],
])('says what is wrong with %s', async (_, args, problem) => {
  const child = demo(...args())
  expect((await child.exited).code).toBe(1)
  expect(child.stderr).toMatch(problem)
})

test('keys a line by its id, its address or its first words', async () => {
  const text = '\ufeff{"at":1,"orderId":7}\nGET 10.0.0.1\n2026-01-01T10:00Z WARN pool: is full\n\n'
  expect((await linesOf(text)).map(({ key }) => key)).toEqual(['7', '10.0.0.1', 'WARN pool is', '-'])
})

test('takes any line ending, also one that falls between two reads', async () => {
  const lines = await linesOf(`${'x'.repeat(2 ** 19 - 1)}\r\nab\rc\nlast`)
  expect(lines.map(({ value }) => value.length)).toEqual([2 ** 19 - 1, 2, 1, 4])
})

test('its check passes a repeat, and fails a loss, a swap or a change', () => {
  const check = (numbers, print = 0) => {
    const ledger = new Ledger(1)
    for (const number of [1, 2, 3]) ledger.noteSent(0, { number, key: 'a' }, 0)
    for (const number of numbers) ledger.noteArrived(0, number, print)
    return () => ledger.verify()
  }
  expect(check([1, 2, 2, 3])).not.toThrow()
  for (const wrong of [check([1, 3]), check([1, 3, 2]), check([1, 2, 3], 9)])
    expect(wrong).toThrow(/partition 0/)
})
