import fc from 'fast-check'
import { bytes, InvalidMessage, InvalidOption, json, MessageFailed, SchemaMismatch, text } from 'millrace'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { openClient } from '../support/clients.js'
import { failureOf, valuesIn } from './helpers.js'

/** One topic, seen through the codec and as bytes. */
async function open(codec?) {
  const { client } = await openClient('memory:')
  const topic = await client.topic('values', { codec })
  const send = (...values) => topic.producer().send(values.map((value) => ({ value })))
  return { topic, send, raw: await client.topic('values', { codec: bytes() }) }
}

describe('json()', () => {
  test('is the default, and gives back any JSON value', async () => {
    const { topic, send } = await open()
    const values = fc.sample(fc.jsonValue({ stringUnit: 'binary' }), { seed: 1, numRuns: 300 })
    await send(...values, '\ud800')
    expect(JSON.stringify(await valuesIn(topic))).toBe(JSON.stringify([...values, '\ud800']))
  })

  const cycle = {}
  cycle.self = cycle
  test.each([
    ['a cycle', cycle, /circular/],
    ['a BigInt', { id: 1n }, /BigInt/],
    ['undefined', undefined, /undefined/],
    ['NaN', { items: [{ price: Number.NaN }] }, /NaN at \.items\[0\]\.price/],
    ['a Date', { at: new Date(0) }, /Date at \.at/],
    ['a Map', new Map([[1, 2]]), /Map/],
    ['bytes', { file: Buffer.from('a') }, /Buffer at \.file/],
    ['a function', { run() {} }, /function at \.run/],
    ['a gap in an array', [1, undefined], /undefined at \[1\]/],
  ])('refuses %s at the call, with the cause', async (_, value, problem) => {
    const { topic, send } = await open()
    const error = await failureOf(send('fine', value))
    expect(error).toBeInstanceOf(InvalidMessage)
    expect(error).toMatchObject({
      index: 1,
      message: expect.stringMatching(problem),
      cause: expect.any(TypeError),
    })
    expect(await valuesIn(topic)).toEqual([])
  })
})

describe('a schema', () => {
  test.each([
    ['zod', z.object({ cents: z.string().transform(Number) })],
    ['valibot', v.object({ cents: v.pipe(v.string(), v.transform(Number)) })],
    ['async zod', z.object({ cents: z.string().transform(async (cents) => Number(cents)) })],
  ])('of %s checks and stores its input, and readers get its output', async (_, schema) => {
    const { topic, send, raw } = await open(json(schema))
    const error = await failureOf(send({ cents: '1' }, { cents: 2 }))
    expect(error).toMatchObject({
      index: 1,
      message: expect.stringContaining('cents: '),
      cause: expect.any(SchemaMismatch),
    })
    await send({ cents: '250' })
    expect(await valuesIn(topic)).toEqual([{ cents: 250 }])
    expect(Buffer.concat(await valuesIn(raw)).toString()).toBe('{"cents":"250"}')
  })

  test('admits a Date only if it reads one back', async () => {
    const at = new Date(1234)
    const coercing = await open(json(z.object({ at: z.coerce.date() })))
    await coercing.send({ at })
    expect(await valuesIn(coercing.topic)).toEqual([{ at }])
    const strict = await open(json(z.object({ at: z.date() })))
    await expect(strict.send({ at })).rejects.toThrow(/Date at \.at/)
  })

  test('checks what others wrote', async () => {
    const { topic, raw } = await open(json(z.number()))
    await raw.producer().send({ value: Buffer.from('"seven"') })
    const error = await failureOf(valuesIn(topic))
    expect(error).toBeInstanceOf(MessageFailed)
    expect(error.cause).toBeInstanceOf(SchemaMismatch)
  })

  test('must be a Standard Schema', () => {
    expect(() => json({ type: 'object' })).toThrow(InvalidOption)
  })
})

test('text() keeps any text, and refuses what is not text in either direction', async () => {
  const { topic, send, raw } = await open(text())
  const values = ['', '\ufeffmarked', 'żółć 🌊\0\r\n']
  await send(...values)
  expect(await valuesIn(topic)).toEqual(values)
  for (const bad of [7, '\ud800']) await expect(send(bad)).rejects.toThrow(/well-formed string/)
  await raw.producer().send({ value: Uint8Array.of(0xff) })
  await expect(valuesIn(topic)).rejects.toMatchObject({ offset: 3, bytes: Uint8Array.of(0xff) })
})

test('bytes() keeps just the bytes of a view', async () => {
  const { topic, send } = await open(bytes())
  await send(Uint8Array.of(1, 2, 3, 4).subarray(1, 3), new Uint8Array(0))
  expect(await valuesIn(topic)).toEqual([Uint8Array.of(2, 3), new Uint8Array(0)])
  await expect(send('text')).rejects.toThrow(/Uint8Array/)
})

test("a user's codec may be async, and must give bytes or text", async () => {
  const { topic, send } = await open({
    encode: async (value) => (value < 0 ? value : String(value)),
    decode: async (payload) => BigInt(Buffer.from(payload).toString()),
  })
  await send(1n, 2n ** 70n)
  expect(await valuesIn(topic)).toEqual([1n, 2n ** 70n])
  await expect(send(-1n)).rejects.toThrow(/must return bytes or a string/)
})
