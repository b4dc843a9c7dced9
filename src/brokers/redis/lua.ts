import { createHash } from 'node:crypto'

export interface Script {
  readonly source: string
  readonly sha: string
}

// With a declared flag the server refuses a script, when it is full or read-only, before any of it has run.
const FLAGS = { reads: ' flags=no-writes', grows: '', 'works-when-full': ' flags=allow-oom' }

// The first key of every script is the topic's hash.
const PRELUDE = `
local topic = KEYS[1]
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
local function damaged(what) error({ err = 'DAMAGED ' .. what }) end
-- News only speeds readers up, so a user who may not publish can still write.
local function announce(channel, sender) redis.pcall('SPUBLISH', channel, sender or '') end
`

export function script(effect: keyof typeof FLAGS, body: string): Script {
  const source = `#!lua${FLAGS[effect]}${PRELUDE}${body}`
  return { source, sha: createHash('sha1').update(source).digest('hex') }
}
