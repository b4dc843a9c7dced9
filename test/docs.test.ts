import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { describeOnEachBroker } from './support/each-broker.js'
import { scratchFolder } from './support/files.js'
import { projectRoot, startScript } from './support/processes.js'
import { targets } from './support/targets.js'

// Each ```js block is a whole program that must exit 0 by itself. One that needs a server says so by reading
// process.env.IGGY_URL or REDIS_URL, or by holding an iggy:// or redis:// URL, and gets the test server's.
const BLOCK = /^( *)```(?:js|javascript)\b.*\n([\s\S]*?)^\1```/gm
const SERVER_URL = /(['"`])(iggy|redis)([\w+]*):\/\/.*?\1/g
const SERVER_VARIABLE = /\b(IGGY|REDIS)_URL\b/

const pages = ['README.md', ...readdirSync(join(projectRoot, 'docs')).map((name) => `docs/${name}`)].filter(
  (page) => page.endsWith('.md'),
)

const examples = pages.flatMap((page) => {
  const text = readFileSync(join(projectRoot, page), 'utf8')
  return Array.from(text.matchAll(BLOCK), ({ 2: source, index }) => {
    const server = SERVER_VARIABLE.exec(source)?.[1] ?? [...source.matchAll(SERVER_URL)][0]?.[2]
    const place = `${page}:${text.slice(0, index).split('\n').length}`
    return { place, source, broker: server?.toLowerCase() ?? 'file' }
  })
})

/** An empty folder in which 'millrace' and our development dependencies resolve. */
function emptyProject() {
  const outer = scratchFolder()
  const inner = join(outer, 'inner')
  symlinkSync(join(projectRoot, 'node_modules'), join(outer, 'node_modules'))
  for (const name of ['node_modules', 'work']) mkdirSync(join(inner, name), { recursive: true })
  symlinkSync(projectRoot, join(inner, 'node_modules/millrace'))
  return { script: join(inner, 'example.mjs'), cwd: join(inner, 'work') }
}

test('the docs have examples, each for a broker that the tests know', () => {
  expect(examples).not.toEqual([])
  expect(examples.filter(({ broker }) => !targets.some(({ name }) => name === broker))).toEqual([])
})

describeOnEachBroker("the docs' examples", (target) => {
  const own = examples.filter(({ broker }) => broker === target.name)
  if (own.length === 0) test.skip('none needs this broker')
  for (const { place, source } of own) {
    test(place, async () => {
      const url = await target.freshUrl()
      const { script, cwd } = emptyProject()
      const redirect = (written, _quote, broker, variant) => {
        expect(broker + variant, `There is no test server for ${written}`).toBe(target.name)
        return JSON.stringify(url)
      }
      writeFileSync(script, source.replace(SERVER_URL, redirect))
      await startScript(script, { cwd, env: { [`${target.name.toUpperCase()}_URL`]: url } }).succeeded()
    })
  }
})

test.for(pages)('the links of %s lead somewhere', (page) => {
  const anchorsOf = (path) =>
    Array.from(readFileSync(path, 'utf8').matchAll(/^#+ (.*)/gm), ([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    )
  const links = readFileSync(join(projectRoot, page), 'utf8').matchAll(
    /\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g,
  )
  const broken = [...links].filter(([, file, anchor]) => {
    const path = join(projectRoot, file ? join(dirname(page), file) : page)
    return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor))
  })
  expect(broken.map(([link]) => link)).toEqual([])
})
