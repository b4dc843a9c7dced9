import { fileURLToPath } from 'node:url'
import { defineConfig } from 'vitest/config'

const source = (path) => fileURLToPath(new URL(`src/${path}`, import.meta.url))

export default defineConfig({
  resolve: {
    alias: [
      { find: /^millrace$/, replacement: source('index.ts') },
      { find: /^millrace\/(\w+)$/, replacement: source('$1/index.ts') },
    ],
  },
  test: {
    include: ['test/**/*.test.ts'],
    testTimeout: 60_000,
    hookTimeout: 60_000,
    maxWorkers: 2,
    execArgv: ['--expose-gc'],
    expect: { poll: { timeout: 20_000, interval: 10 } },
  },
})
