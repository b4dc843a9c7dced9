import { script } from './lua.js'
import { SEAL_LENGTH } from './sealed.js'

// Keys: topic, groups, offsets. The first argument is the group. Each answers nil if the topic does not exist.
// They work on a full server, so that consumers can go on draining it.

const GROUP = `
local groups, offsets, group = KEYS[2], KEYS[3], ARGV[1]
local partitions = tonumber(redis.call('HGET', topic, 'partitions'))
if not partitions then return nil end
local state = redis.call('HGET', groups, group) or ''
local function offsetField(partition) return partition .. ':' .. group end
`

/** Answers with the time, the number of partitions and the state. */
export const LOAD = script('reads', `${GROUP}return { now(), partitions, state }`)

/**
 * Arguments: the partitions and state as loaded, the new state, a channel to tell or none, then partitions and
 * their offsets. Answers 0, and does nothing, if another member came first.
 */
export const SAVE = script(
  'works-when-full',
  `${GROUP}
if partitions ~= ARGV[2] + 0 or state ~= ARGV[3] then return 0 end
redis.call('HSET', groups, group, ARGV[4])
for at = 6, #ARGV, 2 do redis.call('HSET', offsets, offsetField(ARGV[at]), ARGV[at + 1]) end
if ARGV[5] ~= '' then announce(ARGV[5]) end
return 1
`,
)

/** Arguments: member, partition, epoch, offset. Answers 0 if the member does not hold that grant. */
export const COMMIT = script(
  'works-when-full',
  `${GROUP}
if state == '' then return 0 end
local isJson, decoded = pcall(cjson.decode, string.sub(state, ${SEAL_LENGTH + 1}))
if not isJson then damaged('the state of group ' .. group .. ' is no JSON') end
local ownership = decoded.partitions[ARGV[3] + 1]
if type(ownership) ~= 'table' or ownership.owner ~= ARGV[2] or ownership.epoch ~= ARGV[4] + 0 then return 0 end
redis.call('HSET', offsets, offsetField(ARGV[3]), ARGV[5])
return 1
`,
)

/** Answers with each partition's offset, or nil in its place. */
export const OFFSETS = script(
  'reads',
  `${GROUP}
local fields = {}
for partition = 0, partitions - 1 do fields[partition + 1] = offsetField(partition) end
return redis.call('HMGET', offsets, unpack(fields))
`,
)
