// Bundles the dashboard's page into dist, so that the package serves it with no dependency of its own.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import { build } from 'esbuild'

const preact = dirname(createRequire(import.meta.url).resolve('preact/package.json'))

await build({
  absWorkingDir: join(import.meta.dirname, '../src/dashboard/browser'),
  entryPoints: ['main.tsx', 'main.css', 'index.html', 'icon.svg'],
  outdir: join(import.meta.dirname, '../dist/dashboard/assets'),
  loader: { '.html': 'copy', '.svg': 'copy' },
  banner: { js: `/*! Includes Preact.\n\n${readFileSync(join(preact, 'LICENSE'), 'utf8')}*/` },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
})
