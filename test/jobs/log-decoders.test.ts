import fc from 'fast-check'
import { expect, test } from 'vitest'
import { seal } from '../../src/jobs/format/envelope.js'
import { encodeMessage, JobMessage } from '../../src/jobs/format/message.js'
import { openFaultyClient } from '../support/clients.js'
import { scratchLog } from '../support/files.js'

const SEED = 20_260_101

/** Functions that cut bytes short, lengthen them or change some of them. */
const damages = fc.oneof(
  fc.nat().map((at) => (bytes) => bytes.subarray(0, at % bytes.length)),
  fc.uint8Array({ minLength: 1 }).map((more) => (bytes) => Buffer.concat([bytes, more])),
  fc
    .tuple(fc.nat(), fc.array(fc.integer({ min: 1, max: 255 }), { minLength: 1, maxLength: 4 }))
    .map(([at, masks]) => (bytes) => {
      const copy = Buffer.from(bytes)
      for (const [nth, mask] of masks.entries()) copy[(at + nth) % copy.length] ^= mask
      return copy
    }),
)

const contents = fc.record({
  sequence: fc.integer({ min: 1, max: 2 ** 31 - 1 }),
  ops: fc.array(fc.record({ op: fc.constant('unschedule'), name: fc.string({ unit: 'binary' }) })),
  bodies: fc.array(fc.oneof(fc.string({ unit: 'binary' }), fc.uint8Array())),
})

function encode({ sequence, ops, bodies }) {
  const bodyBytes = bodies.reduce((sum, body) => sum + Buffer.byteLength(body), 0)
  const records = ops.map((op) => JSON.stringify(op))
  return encodeMessage({ writer: '0123456789abcdef', sequence }, true, { records, bodies, bodyBytes })
}

test('a message decodes to what was encoded', () => {
  const property = fc.property(contents, ({ sequence, ops, bodies }) => {
    const message = JobMessage.decode(encode({ sequence, ops, bodies }))
    expect(message).toMatchObject({ writer: '0123456789abcdef', sequence, ops, bodyCount: bodies.length })
    expect(
      bodies.map((body, nth) => (typeof body === 'string' ? message.text(nth) : message.bytes(nth))),
    ).toEqual(bodies)
  })
  fc.assert(property, { seed: SEED, numRuns: 200 })
})

test('a damaged message is no message', () => {
  const property = fc.property(
    contents,
    damages,
    (it, damage) => JobMessage.decode(damage(encode(it))) === undefined,
  )
  fc.assert(property, { seed: SEED, numRuns: 1000 })
})

test('nor is one of the wrong length, even under a checksum that fits', () => {
  const property = fc.property(contents, fc.nat(), (it, at) => {
    const bytes = encode(it)
    return JobMessage.decode(seal('message', bytes.subarray(0, 9 + (at % (bytes.length - 9))))) === undefined
  })
  fc.assert(property, { seed: SEED, numRuns: 500 })
})

/** A trimmed log with two snapshots and two settings of one limit. */
async function storedLog() {
  const { url } = scratchLog()
  const { client } = await openFaultyClient(url)
  const jobs = await client.jobs()
  await jobs.configure('mail', { maxPayloadBytes: 200 })
  await jobs.configure('mail', { maxPayloadBytes: 100 })
  await jobs.enqueueBatch(
    [1, 2, 3].map((payload) => ({ queue: 'mail', type: 'send', payload, idempotencyKey: `${payload}` })),
  )
  await jobs.compact()
  return { url, queues: await jobs.queues() }
}

/** Calls `use` in a new client, which reads damaged bytes for the chosen records of one topic. */
async function through(url, kind, isChosen, damage, use) {
  const { client, faults } = await openFaultyClient(url)
  const when = ({ topic }) => topic === `millrace.${kind}.default`
  faults.intercept('read', { when, times: Infinity }, async (read) =>
    (await read()).map((record) =>
      isChosen(record) ? { ...record, payload: damage(record.payload) } : record,
    ),
  )
  return use(await client.jobs()).finally(() => client.close())
}

test('damaged parts and notices cost a snapshot, and never change what is loaded', async () => {
  const { url, queues } = await storedLog()
  // The topic holds a part and a notice for each snapshot. The second notice names both.
  const property = fc.asyncProperty(
    fc.subarray([0, 1, 2, 3], { minLength: 1 }),
    damages,
    async (offsets, damage) => {
      const isWhole = (offset) => !offsets.includes(offset)
      const isUsable = (isWhole(2) && isWhole(3)) || (isWhole(0) && (isWhole(1) || isWhole(3)))
      const loading = through(
        url,
        'snapshots',
        ({ offset }) => !isWhole(offset),
        damage,
        (jobs) => jobs.queues(),
      )
      if (isUsable) expect(await loading).toEqual(queues)
      else await expect(loading).rejects.toMatchObject({ code: 'DATA_DAMAGED' })
    },
  )
  await fc.assert(property, { seed: SEED, numRuns: 100 })
})

test('damaged limits are skipped, and never read as other limits', async () => {
  const { url } = await storedLog()
  const property = fc.asyncProperty(fc.constantFrom(0, 1), damages, async (spoilt, damage) => {
    const enqueue = (jobs) => jobs.enqueueBatch([{ queue: 'mail', type: 'send', payload: 'x'.repeat(300) }])
    const [{ rejection }] = await through(url, 'limits', ({ offset }) => offset === spoilt, damage, enqueue)
    expect(rejection).toMatchObject({ kind: 'PayloadTooLarge', limit: spoilt === 0 ? 100 : 200 })
  })
  await fc.assert(property, { seed: SEED, numRuns: 60 })
})
