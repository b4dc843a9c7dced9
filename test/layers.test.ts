import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, sep } from 'node:path'
import { expect, test } from 'vitest'
import { projectRoot } from './support/processes.js'

const LAYERS = [
  ['base'],
  ['retry'],
  ['brokers'],
  ['telemetry'],
  ['topic'],
  ['producer', 'consumer'],
  ['jobs'],
  ['client'],
  ['index.ts', 'index.js'],
  ['cli', 'dashboard', 'testing'],
]

const sources = readdirSync(join(projectRoot, 'src'), { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.ts'))
  .map((path) => ({ path, text: readFileSync(join(projectRoot, 'src', path), 'utf8') }))

const layerOf = (path) => LAYERS.findIndex((names) => names.includes(path.split(sep)[0]))

test('imports point down the layers', () => {
  expect(sources.filter(({ path }) => layerOf(path) === -1).map(({ path }) => path)).toEqual([])
  const upward = sources.flatMap(({ path, text }) =>
    Array.from(text.matchAll(/(?:from |import\()'(\.[^']+)'/g), ([, target]) => join(dirname(path), target))
      .filter((target) => layerOf(target) > layerOf(path))
      .map((target) => `${path} imports ${target}`),
  )
  expect(upward).toEqual([])
})

test('below the ways in, only the runtime reads a global clock or random source', () => {
  const global =
    /\b(Date\.now|performance\.now|Math\.random|setTimeout|setInterval|randomBytes|randomUUID)\b|new Date\(\)/
  const readers = sources.filter(({ path, text }) => layerOf(path) < LAYERS.length - 1 && global.test(text))
  expect(readers.map(({ path }) => path)).toEqual([join('base', 'runtime.ts')])
})
