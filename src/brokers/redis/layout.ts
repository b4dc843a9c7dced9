import { UnreadableData } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { isReply } from './failures.js'
import type { Keys } from './keys.js'
import type { Servers } from './servers.js'

/** Covers the names of keys, their fields and what the scripts do with them. */
const LAYOUT_VERSION = 1

/** Whether Millrace has stored anything under the prefix. Refuses what this version cannot read. */
export async function hasLayout(servers: Servers, keys: Keys, signal?: AbortSignal): Promise<boolean> {
  const foreign = (): UnreadableData =>
    new UnreadableData(
      'foreign',
      `The Redis key ${show(keys.layout)} is not Millrace's. Choose another ?prefix=`,
    )
  const stored = await servers.send<Buffer | null>('get', keys.layout, [], signal).catch((error: unknown) => {
    throw isReply(error, 'WRONGTYPE') ? foreign() : error
  })
  if (stored === null) return false
  const version = stored.toString()
  if (!/^[1-9]\d*$/.test(version)) throw foreign()
  if (Number(version) > LAYOUT_VERSION) {
    const found = `${show(keys.layout)} says version ${version}, and this Millrace knows ${LAYOUT_VERSION}`
    throw new UnreadableData('newer', `The data in Redis has a newer layout: ${found}. Upgrade Millrace`)
  }
  return true
}

export async function ensureLayout(servers: Servers, keys: Keys, signal?: AbortSignal): Promise<void> {
  if (await hasLayout(servers, keys, signal)) return
  await servers.send('set', keys.layout, [LAYOUT_VERSION, 'NX'], signal)
}
