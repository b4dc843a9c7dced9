import { join } from 'node:path'
import { build } from 'esbuild'
import { expect, test } from 'vitest'
import { projectRoot } from '../support/processes.js'

async function filesReachedFrom(entry) {
  const { metafile } = await build({
    entryPoints: [join(projectRoot, entry)],
    bundle: true,
    packages: 'external',
    format: 'esm',
    platform: 'node',
    metafile: true,
    write: false,
    absWorkingDir: projectRoot,
  })
  return Object.keys(metafile.inputs)
}

test('importing the library reaches none of the dashboard, whose server reaches none of its page', async () => {
  const library = await filesReachedFrom('src/index.ts')
  const server = await filesReachedFrom('src/dashboard/index.ts')
  expect([library, server]).toEqual([
    expect.arrayContaining(['src/client/client.ts']),
    expect.arrayContaining(['src/dashboard/handler.ts']),
  ])
  expect(library.filter((file) => file.startsWith('src/dashboard/'))).toEqual([])
  expect(server.filter((file) => file.startsWith('src/dashboard/browser/'))).toEqual([])
})
