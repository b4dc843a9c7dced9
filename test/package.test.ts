import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { build } from 'esbuild'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { scratchFolder } from './support/files.js'
import { commitSources, installInEmptyProject } from './support/package.js'
import { Child, projectRoot, startScript } from './support/processes.js'

const INSTALL_TIMEOUT_MS = 300_000

const ROUND_TRIP = `
  connect('memory:').then(async (client) => {
    const topic = await client.topic('greetings', { partitions: 2 })
    await topic.producer().send({ key: 'a', value: 'hello' })
    for await (const { value } of topic.read()) console.log(value)
    await client.close()
  })`
const IMPORTING = `import { connect } from 'millrace'\n${ROUND_TRIP}`

async function expectTheExampleToRun(project) {
  const lines = await startScript('node_modules/millrace/examples/stream-file.js', {
    cwd: project,
  }).succeeded()
  expect(lines.at(-1)).toBe('All 300 lines arrived intact and in order per key.')
}

test('a git URL installs into an empty project and runs the example', {
  timeout: INSTALL_TIMEOUT_MS,
}, async () => {
  const folder = scratchFolder()
  await expectTheExampleToRun(await installInEmptyProject(folder, await commitSources(folder)))
})

describe('the packed tarball, in an empty project', () => {
  let folder: string
  let project: string
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'millrace-'))
    project = await installInEmptyProject(folder)
  }, INSTALL_TIMEOUT_MS)
  afterAll(() => rmSync(folder, { recursive: true, force: true }))

  const write = (name, text) => writeFileSync(join(project, name), text)
  const run = (name) => startScript(name, { cwd: project }).succeeded()

  test('runs the example', () => expectTheExampleToRun(project))

  test.each([
    ['imported', 'main.mjs', IMPORTING],
    ['required', 'main.cjs', `const { connect } = require('millrace')\n${ROUND_TRIP}`],
  ])('can be %s', async (_, name, source) => {
    write(name, source)
    expect(await run(name)).toEqual(['hello'])
  })

  test.each([
    ['esm', 'bundle.mjs'],
    ['cjs', 'bundle.cjs'],
  ])('bundles with esbuild as %s, leaving the drivers out', async (format, name) => {
    const { warnings, metafile } = await build({
      stdin: { contents: IMPORTING, resolveDir: project },
      outfile: join(project, name),
      format,
      bundle: true,
      minify: true,
      platform: 'node',
      metafile: true,
      logLevel: 'silent',
    })
    expect(warnings).toEqual([])
    expect(Object.keys(metafile.inputs).join('\n')).not.toMatch(
      /node_modules\/(better-sqlite3|ioredis|apache-iggy)/,
    )
    expect(await run(name)).toEqual(['hello'])
  })

  test('compiles with skipLibCheck off, and types flow from producer to consumer', async () => {
    const { exports } = JSON.parse(readFileSync(join(projectRoot, 'package.json'), 'utf8'))
    const subpaths = Object.keys(exports).filter(
      (path) => path !== '.' && existsSync(join(projectRoot, 'src', path)),
    )
    write(
      'typed.ts',
      `import { connect, type DirectProducer, json } from 'millrace'
       ${subpaths.map((path, index) => `export * as entry${index} from 'millrace${path.slice(1)}'`).join('\n')}
       await using client = await connect('memory:')
       const orders = await client.topic('orders', { codec: json<{ cents: number }>() })
       const producer: DirectProducer<{ cents: number }> = orders.producer()
       // @ts-expect-error
       await producer.send({ value: { cents: 'many' } })
       for await (const { value } of orders.consumer({ group: 'billing' })) value.cents.toFixed()`,
    )
    const compilerOptions = {
      target: 'es2022',
      module: 'nodenext',
      strict: true,
      noEmit: true,
      skipLibCheck: false,
      types: ['node'],
      typeRoots: [join(projectRoot, 'node_modules/@types')],
    }
    write('tsconfig.json', JSON.stringify({ compilerOptions, files: ['typed.ts'] }))
    const tsc = new Child(join(projectRoot, 'node_modules/.bin/tsc'), ['--listFiles'], { cwd: project })
    await tsc.exited
    expect(tsc.lines.filter((line) => line.includes('error TS'))).toEqual([])
    const files = (await tsc.succeeded()).join('\n')
    expect(files).toContain('millrace/dist/index.d.ts')
    expect(files).not.toMatch(/(node_modules|@types)\/(better-sqlite3|ioredis|apache-iggy)/)
  })

  test('using one broker loads no other', async () => {
    write(
      'hooks.mjs',
      `import { appendFileSync } from 'node:fs'
       export function load(url, context, next) {
         appendFileSync('loaded.txt', url + '\\n')
         return next(url, context)
       }`,
    )
    write(
      'watched.mjs',
      `import { appendFileSync } from 'node:fs'
       import { register } from 'node:module'
       register('./hooks.mjs', import.meta.url)
       const { connect } = await import('millrace')
       appendFileSync('loaded.txt', 'CONNECTING')
       ${ROUND_TRIP}`,
    )
    await run('watched.mjs')
    const [atImport, atConnect] = readFileSync(join(project, 'loaded.txt'), 'utf8').split('CONNECTING')
    expect(atImport).toContain('dist/index.js')
    expect(atImport).not.toMatch(/brokers\/(embedded|iggy|redis)\/|sqlite|ioredis|apache-iggy/)
    expect(atConnect).toContain('better-sqlite3')
    expect(atConnect).not.toMatch(/brokers\/(iggy|redis)\/|ioredis|apache-iggy/)
  })

  test("installs no server's driver", () => {
    const installed = readdirSync(join(project, 'node_modules'))
    expect(installed.filter((name) => ['ioredis', 'apache-iggy'].includes(name))).toEqual([])
  })
})
