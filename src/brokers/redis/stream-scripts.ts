import { MUTATION_WINDOW_MS } from '../../retry/failures.js'
import { script } from './lua.js'

// A stream entry holds a batch, under the id <offset after its last message>-<count>. Each script here answers
// nil if the partition does not exist. docs/redis.md lists the fields.

const RECEIPT_PERIOD_MS = MUTATION_WINDOW_MS + 60_000
const LOAD_BYTES = 8 * 2 ** 20
const SWEEP_STEP_PARTITIONS = 16

const ENTRIES = `
local function entriesFrom(stream, offset, count)
  return redis.call('XRANGE', stream, string.format('%d', offset + 1), '+', 'COUNT', count)
end
local function parse(stream, raw)
  local stop, count = string.match(raw[1], '(%d+)-(%d+)')
  local fields = raw[2]
  local time, position = tonumber(fields[2]), tonumber(fields[4])
  if not time or not position or fields[5] ~= 'batch' then
    damaged('entry ' .. raw[1] .. ' of ' .. stream .. ' was not written by Millrace')
  end
  return { id = raw[1], base = stop - count, stop = stop + 0, time = time, position = position, batch = fields[6] }
end
local function entryAt(stream, offset)
  local raw = entriesFrom(stream, offset, 1)[1]
  return raw and parse(stream, raw)
end
-- The first entry that passes a test which all later ones pass too.
local function search(stream, stop, passes)
  local found = entryAt(stream, 0)
  if not found or passes(found) then return found end
  local low, high = found.stop, stop
  found = nil
  while low < high do
    local entry = entryAt(stream, math.floor((low + high) / 2))
    if not entry then break end
    if passes(entry) then found, high = entry, math.min(entry.base, high - 1) else low = entry.stop end
  end
  return found
end
local function keepFrom(stream, partition, entry)
  if entry then
    redis.call('XTRIM', stream, 'MINID', entry.id)
    redis.call('HSET', topic, 'freed:' .. partition, entry.position, 'oldest:' .. partition, entry.time)
  else
    redis.call('UNLINK', stream)
    redis.call('HSET', topic, 'freed:' .. partition, redis.call('HGET', topic, 'written:' .. partition) or 0)
    redis.call('HDEL', topic, 'oldest:' .. partition)
  end
  announce(stream)
end
`

/**
 * Keys: topic, stream, both receipts. Arguments: partition, each request as id=count, sender, ids to forget, then
 * the count and bytes of each batch. Answers with the base offset and the time; for a repeat, with its first
 * base offset; for a repeat among other requests, with nothing.
 */
export const APPEND = script(
  'grows',
  `
local stream, partition = KEYS[2], ARGV[1]
local fields = { 'end:' .. partition, 'time:' .. partition, 'written:' .. partition, 'largest:' .. partition,
  'oldest:' .. partition }
local state = redis.call('HMGET', topic, unpack(fields))
if not state[1] then return nil end
local clock = now()

-- The two hashes take turns, and each expires as its next turn begins.
local period = math.floor(clock / ${RECEIPT_PERIOD_MS})
local function keepReceipts(...)
  local receipts = KEYS[3 + period % 2]
  redis.call('HSET', receipts, ...)
  redis.call('PEXPIREAT', receipts, (period + 2) * ${RECEIPT_PERIOD_MS} - 1, 'NX')
end
local ids, receipts, offset = {}, {}, state[1] + 0
for id, count in string.gmatch(ARGV[2], '(%S+)=(%d+)') do
  ids[#ids + 1] = id
  receipts[#ids * 2 - 1], receipts[#ids * 2], offset = id, offset, offset + count
end
for key = 3, 4 do
  for _, first in ipairs(redis.call('HMGET', KEYS[key], unpack(ids))) do
    if first and #ids > 1 then return {} end
    if first then
      -- Writing gives a WAIT that follows something to wait for.
      keepReceipts(ids[1], first)
      return { first + 0 }
    end
  end
end

local base, time = state[1] + 0, math.max(clock, state[2] or 0)
local stop, written, largest = base, state[3] or 0, state[4] or 0
for at = 5, #ARGV, 2 do
  local count, batch = ARGV[at], ARGV[at + 1]
  stop = stop + count
  redis.call('XADD', stream, string.format('%d-%d', stop, count), 'time', time, 'position', written, 'batch', batch)
  written, largest = written + #batch, math.max(largest, #batch)
end
redis.call('HSET', topic, fields[1], stop, fields[2], time, fields[3], written, fields[4], largest,
  fields[5], state[5] or time)
keepReceipts(unpack(receipts))
if ARGV[4] ~= '' then
  local spent = {}
  for id in string.gmatch(ARGV[4], '%S+') do spent[#spent + 1] = id end
  for key = 3, 4 do redis.call('HDEL', KEYS[key], unpack(spent)) end
end
announce(stream, ARGV[3])
return { base, time }
`,
)

/**
 * Keys: topic, stream. Arguments: partition, offset, most messages, most bytes.
 * Answers with the partition's end, then the base offset, time and bytes of each batch.
 */
export const READ = script(
  'reads',
  `${ENTRIES}
local stream, offset, bytesLeft = KEYS[2], ARGV[2] + 0, ARGV[4] + 0
local state = redis.call('HMGET', topic, 'end:' .. ARGV[1], 'largest:' .. ARGV[1])
if not state[1] then return nil end
local stop, reply = state[1] + 0, { state[1] + 0 }
local wanted, step = stop, 1
while offset < wanted and bytesLeft > 0 do
  local raws = entriesFrom(stream, offset, step)
  if #raws == 0 then break end
  local entry
  for _, raw in ipairs(raws) do
    entry = parse(stream, raw)
    local at = #reply
    if at == 1 then wanted = math.min(stop, math.max(offset, entry.base) + ARGV[3]) end
    reply[at + 1], reply[at + 2], reply[at + 3] = entry.base, entry.time, entry.batch
    offset, bytesLeft = entry.stop, bytesLeft - #entry.batch
    if offset >= wanted or bytesLeft <= 0 then break end
  end
  -- As many as should fill the answer if they are like the last, and few enough to load if they are not.
  local likely = math.min((wanted - offset) / (entry.stop - entry.base), bytesLeft / #entry.batch)
  step = math.ceil(math.min(likely, ${LOAD_BYTES} / (state[2] or 1)))
end
return reply
`,
)

/** Keys: topic, stream. Arguments: partition, time. */
export const OFFSET_FOR_TIME = script(
  'reads',
  `${ENTRIES}
local stop, time = tonumber(redis.call('HGET', topic, 'end:' .. ARGV[1])), ARGV[2] + 0
if not stop then return nil end
local entry = search(KEYS[2], stop, function(entry) return entry.time >= time end)
return entry and entry.base or stop
`,
)

/** Keys: topic, stream. Arguments: partition, the lowest offset to keep. */
export const TRIM = script(
  'works-when-full',
  `${ENTRIES}
if redis.call('HEXISTS', topic, 'end:' .. ARGV[1]) == 0 then return nil end
keepFrom(KEYS[2], ARGV[1], entryAt(KEYS[2], ARGV[2] + 0))
return 1
`,
)

/** Keys: topic, each stream. Argument: the first partition. Answers with the partition to go on from. */
export const SWEEP = script(
  'works-when-full',
  `${ENTRIES}
local settings = redis.call('HMGET', topic, 'partitions', 'retentionMs', 'retentionBytes')
local partitions, swept = #KEYS - 1, 0
if tonumber(settings[1]) ~= partitions then return nil end
local earliest = settings[2] and now() - settings[2] or 0
local share = settings[3] and settings[3] / partitions or math.huge
for partition = ARGV[1] + 0, partitions - 1 do
  if swept == ${SWEEP_STEP_PARTITIONS} then return partition end
  local stream = KEYS[partition + 2]
  local stop, written, freed, oldest = unpack(redis.call('HMGET', topic,
    'end:' .. partition, 'written:' .. partition, 'freed:' .. partition, 'oldest:' .. partition))
  if oldest and (oldest + 0 < earliest or written - (freed or 0) > share) then
    -- Size alone never takes the newest batch, or a large message could go before anyone saw it.
    local kept = search(stream, stop + 0, function(entry)
      return entry.time >= earliest and (written - entry.position <= share or entry.stop == stop + 0)
    end)
    if not kept or kept.position > (freed or 0) + 0 then keepFrom(stream, partition, kept) end
    swept = swept + 1
  end
end
return partitions
`,
)
