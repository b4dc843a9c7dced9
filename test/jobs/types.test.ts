import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Child, projectRoot } from '../support/processes.js'

test('a definition types both ends', async () => {
  const tsc = new Child(join(projectRoot, 'node_modules/.bin/tsc'), ['-p', 'test/jobs/types'])
  expect(await tsc.succeeded()).toEqual([])
})

test('no declaration of the jobs or testing API says any', () => {
  const withAny = ['dist/jobs', 'dist/testing'].flatMap((folder) =>
    readdirSync(join(projectRoot, folder), { recursive: true })
      .filter((name) => name.endsWith('.d.ts'))
      .filter((name) => {
        const code = readFileSync(join(projectRoot, folder, name), 'utf8').replace(/\/\*[\s\S]*?\*\//g, '')
        return /\bany\b/.test(code)
      }),
  )
  expect(withAny).toEqual([])
})
