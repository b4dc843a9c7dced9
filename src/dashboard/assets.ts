import { readFile } from 'node:fs/promises'
import { show } from '../base/options.js'
import { Refusal, type Reply } from './http.js'

// From the package's root, so that it holds for the sources as well as for what is built from them.
const FOLDER = new URL('../../dist/dashboard/assets/', import.meta.url)

const TYPES = new Map([
  ['index.html', 'text/html'],
  ['main.js', 'text/javascript'],
  ['main.css', 'text/css'],
  ['icon.svg', 'image/svg+xml'],
])

export async function assetReply(name: string): Promise<Reply> {
  const type = TYPES.get(name)
  if (!type) throw new Refusal(404, 'NOT_FOUND', `The dashboard has no ${show(name)}`)
  const body = await readFile(new URL(name, FOLDER))
  // A browser looks for the icon again at every change of page. The rest must match the server's version.
  const caching = name === 'icon.svg' && { 'cache-control': 'private, max-age=86400' }
  return { status: 200, headers: { 'content-type': `${type}; charset=utf-8`, ...caching }, body }
}
