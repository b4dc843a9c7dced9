import { crc32 } from 'node:zlib'
import fc from 'fast-check'
import { UnreadableData } from 'millrace'
import { expect, test } from 'vitest'
import { BatchReader, encodeBatches } from '../../src/brokers/batch-format.js'
import { toRecord } from '../../src/topic/records.js'

const SEEDED = { seed: 20_260_101, numRuns: 300 }

const name = fc.oneof(fc.string({ unit: 'binary', minLength: 1, maxLength: 12 }), fc.constant('__proto__'))
const message = fc.record({
  payload: fc.oneof(fc.uint8Array({ maxLength: 60 }), fc.string({ unit: 'binary' })),
  key: fc.option(name, { nil: undefined }),
  headers: fc.option(fc.dictionary(name, name, { maxKeys: 3, noNullPrototype: true }), { nil: undefined }),
})
const messages = fc.array(message, { minLength: 1, maxLength: 8 })
const encode = (all) => encodeBatches(all.map(({ payload, key, headers }) => toRecord(payload, key, headers)))
const batch = messages.map((all) => Buffer.from(encode(all)[0].bytes))

function read(batches, limits = {}) {
  const reader = new BatchReader({ offset: 0, maxCount: Infinity, maxBytes: Infinity, ...limits })
  let base = 0
  for (const { bytes, count } of batches) {
    if (!reader.add(bytes, base, 5)) break
    base += count
  }
  return reader.records
}

function verdictOn(bytes) {
  try {
    return read([{ bytes }])
  } catch (error) {
    if (error instanceof UnreadableData) return error.reason
    throw error
  }
}

function withFreshChecksum(bytes) {
  bytes.writeUInt32LE(crc32(bytes.subarray(4)))
  return bytes
}

test('gives back what it was given, from any offset', () => {
  const property = fc.property(messages, fc.nat(8), (all, from) => {
    const expected = all.map(({ payload, key, headers = {} }, offset) => {
      return { offset, timestamp: 5, key, headers, payload: new Uint8Array(Buffer.from(payload)) }
    })
    expect(read(encode(all), { offset: from })).toEqual(expected.slice(from))
  })
  fc.assert(property, SEEDED)
})

test('a large request becomes several batches, read within limits but at least one message', () => {
  const batches = encode(Array(10).fill({ payload: new Uint8Array(90_000) }))
  expect(batches.map(({ count }) => count)).toEqual([2, 2, 2, 2, 2])
  expect(read(batches, { offset: 1, maxCount: 4 }).map(({ offset }) => offset)).toEqual([1, 2, 3, 4])
  expect(read(batches, { maxBytes: 300_000 })).toHaveLength(3)
  expect(read(batches, { maxBytes: 1 })).toHaveLength(1)
})

test('any truncation is refused as damage, even under a checksum that fits', () => {
  const property = fc.property(batch, fc.nat(), (bytes, cut) => {
    const short = Buffer.from(bytes.subarray(0, cut % bytes.length))
    expect(verdictOn(short)).toBe('damaged')
    if (short.length > 4) expect(verdictOn(withFreshChecksum(short))).toBe('damaged')
  })
  fc.assert(property, SEEDED)
})

test('any changed byte is refused as damage', () => {
  const property = fc.property(batch, fc.nat(), fc.integer({ min: 1, max: 255 }), (bytes, at, flip) => {
    bytes[at % bytes.length] ^= flip
    expect(verdictOn(bytes)).toBe('damaged')
  })
  fc.assert(property, SEEDED)
})

test("corruption under a checksum that fits never reaches into a neighbour's memory", () => {
  const property = fc.property(batch, fc.nat(), fc.nat(255), (bytes, at, value) => {
    const inside = Buffer.concat([bytes, Buffer.alloc(70_000)]).subarray(0, bytes.length)
    inside[5 + (at % (inside.length - 5))] = value
    const verdict = verdictOn(withFreshChecksum(inside))
    if (verdict === 'damaged') return
    const { payload } = verdict.at(-1)
    expect(payload.byteOffset + payload.length).toBe(inside.byteOffset + inside.length)
  })
  fc.assert(property, { ...SEEDED, numRuns: 2000 })
})

test('a later version is refused as newer', () => {
  const bytes = Buffer.from(encode([{ payload: 'a' }])[0].bytes)
  bytes[4] = 2
  expect(verdictOn(withFreshChecksum(bytes))).toBe('newer')
})
