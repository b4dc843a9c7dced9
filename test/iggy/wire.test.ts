import { xxh3 } from '@node-rs/xxhash'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { readHeaders } from '../../src/brokers/iggy/headers.js'
import * as wire from '../../src/brokers/iggy/wire.js'
import { toRecord } from '../../src/topic/records.js'
import recorded from '../fixtures/iggy-wire.json'

const at = { streamId: 'shop', topicId: 'orders' }
const origin = { nowMs: 1_700_000_000_000, writer: '0123456789abcdef', batchNumber: 5 }
const replyTo = (name) => Buffer.from(recorded[name].reply, 'hex')
const plain = ({ offset, key, headers, payload }) => [
  offset,
  key,
  headers,
  Buffer.from(payload).toString('hex'),
]
const hex = (text) => Buffer.from(text).toString('hex')

describe(`against bytes recorded from ${recorded.server}`, () => {
  test('encodes a batch as the server accepted it, and reads its base offset', () => {
    const records = [
      toRecord('héllo', 'ké', { trace: 'abc' }),
      toRecord(new Uint8Array()),
      toRecord(Uint8Array.of(0, 255)),
    ]
    expect(wire.encodeSend(at, 1, records, origin, xxh3.xxh64).toString('hex')).toBe(recorded.send.request)
    expect(wire.decodeSendReply(replyTo('send'))).toBe(3)
  })

  test('encodes polls and look-ups as the SDK does', () => {
    expect(wire.encodePoll(at, 1, { offset: 4 }, 1).toString('hex')).toBe(recorded.pollSlice.request)
    expect(wire.encodePoll(at, 1, { timestamp: 4e12 }, 1).toString('hex')).toBe(recorded.pollByTime.request)
    expect(wire.encodeGetClient(recorded.clientId).toString('hex')).toBe(recorded.client.request)
  })

  test("decodes the SDK's messages and ours, and marks only the one with bad headers", () => {
    const { records, lastOffset } = wire.decodePollReply(replyTo('pollAll'))
    expect(records.map(plain)).toEqual([
      [0, undefined, {}, hex('first')],
      [1, undefined, { flag: 'true', small: '-7', big: '1152921504606846976' }, hex('typed')],
      [2, undefined, {}, hex('bad')],
      [3, 'ké', { trace: 'abc' }, hex('héllo')],
      [4, undefined, {}, ''],
      [5, undefined, {}, '00ff'],
    ])
    expect(records.filter(({ defect }) => defect)).toMatchObject([
      { offset: 2, defect: { code: 'DATA_FOREIGN' } },
    ])
    expect(lastOffset).toBe(5)
  })

  test('decodes a slice of a stored batch, and an empty reply', () => {
    expect(wire.decodePollReply(replyTo('pollSlice')).records).toMatchObject([
      { offset: 4, timestamp: recorded.sliceTimestamp },
    ])
    expect(wire.decodePollReply(replyTo('pollByTime')).records).toEqual([])
  })

  test('tells an empty partition from one with a single message', () => {
    expect(wire.encodeGetTopic(at).toString('hex')).toBe(recorded.topic.request)
    expect(wire.decodeEnds(replyTo('topic'))).toEqual([0, 6, 1])
  })

  test('refuses a reply that is cut short', () => {
    expect(() => wire.decodePollReply(replyTo('pollAll').subarray(0, -1))).toThrow('past the end')
  })

  test("decodes assignments and a client's groups", () => {
    expect(wire.encodeSyncGroup({ ...at, groupId: 'billing' }).toString('hex')).toBe(recorded.member.request)
    expect(wire.decodeAssignment(replyTo('member'))).toEqual([0, 1, 2])
    expect(wire.decodeAssignment(replyTo('stranger'))).toBeUndefined()
    expect(wire.decodeClientGroups(replyTo('client'))).toEqual([[0, 0, recorded.groupId]])
  })
})

test('any messages come back from a batch as they went in', () => {
  const text = fc.string({ unit: 'binary', minLength: 1, maxLength: 60 })
  const message = fc.tuple(
    fc.oneof(fc.uint8Array(), fc.string({ unit: 'binary' })),
    fc.option(text, { nil: undefined }),
    fc.dictionary(text, text, { noNullPrototype: true }),
  )
  const property = fc.property(fc.array(message, { minLength: 1 }), (messages) => {
    const records = messages.map((parts) => toRecord(...parts))
    const body = wire.encodeSend(at, 0, records, origin, xxh3.xxh64)
    const reply = Buffer.concat([Buffer.alloc(16), body.subarray(4 + body.readUInt32LE())])
    expect(wire.decodePollReply(reply).records.map(plain)).toEqual(
      messages.map(([payload, key, headers], offset) => [offset, key, headers, hex(payload)]),
    )
  })
  fc.assert(property, { seed: 1 })
})

test('any bytes in place of headers give text or a defect, and never a throw', () => {
  const field = fc
    .tuple(fc.nat(17), fc.uint8Array({ maxLength: 17 }), fc.constantFrom(0, 0, 0, 1, 300))
    .map(([kind, bytes, error]) => [kind, (bytes.length + error) & 255, error >> 8, 0, 0, ...bytes])
  const property = fc.property(fc.array(field, { maxLength: 4 }), fc.nat(3), (fields, cut) => {
    const bytes = Buffer.from(fields.flat())
    const { headers, defect } = readHeaders(bytes, 0, Math.max(0, bytes.length - cut))
    expect(
      Object.values(headers).every((value) => !defect && typeof value === 'string' && value !== ''),
    ).toBe(true)
  })
  fc.assert(property, { seed: 1, numRuns: 2000 })
})
