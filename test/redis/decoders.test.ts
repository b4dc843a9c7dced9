import fc from 'fast-check'
import { expect, test } from 'vitest'
import { MillraceError } from '../../src/base/errors.js'
import { errorFromReply } from '../../src/brokers/redis/failures.js'
import { seal, unseal } from '../../src/brokers/redis/sealed.js'
import { parseRedisUrl } from '../../src/brokers/redis/url.js'

const SEEDED = { seed: 6379, numRuns: 500 }

test('a sealed value comes back as it was, and as damaged if cut or changed anywhere', () => {
  const check = (value, at, flip) => {
    const stored = Buffer.from(seal(value))
    expect(JSON.stringify(unseal(stored, 'it'))).toBe(JSON.stringify(value))
    const changed = Buffer.from(stored)
    changed[at % stored.length] ^= flip
    for (const bytes of [changed, stored.subarray(0, at % stored.length)]) {
      expect(() => unseal(bytes, 'it')).toThrow(expect.objectContaining({ code: 'DATA_DAMAGED' }))
    }
  }
  fc.assert(fc.property(fc.jsonValue(), fc.nat(), fc.integer({ min: 1, max: 255 }), check), SEEDED)
})

test('an escaped password comes through a URL unchanged', () => {
  const check = (password) => {
    const url = parseRedisUrl(`rediss://app:${encodeURIComponent(password)}@[::1]:7000/2?node=other`)
    expect(url).toMatchObject({
      login: { username: 'app', password },
      seeds: [
        { host: '::1', port: 7000 },
        { host: 'other', port: 6379 },
      ],
      shown: 'rediss://[::1]:7000/2',
    })
  }
  fc.assert(fc.property(fc.string({ unit: 'grapheme' }), check), SEEDED)
})

test('a URL with an unescaped password is understood or refused, and the password is never shown', () => {
  const noise = fc.string({ unit: fc.constantFrom(...'/?#%@:&=[] 1a') })
  const check = (before, after) => {
    let shown: string
    try {
      shown = parseRedisUrl(`redis://app:${before}hunter2${after}@host`).shown
    } catch (error) {
      expect(error.code).toBe('INVALID_OPTION')
      shown = error.message
    }
    expect(shown).not.toContain('hunter2')
  }
  fc.assert(fc.property(noise, noise, check), SEEDED)
})

test('any error reply becomes a typed error', () => {
  const start = fc.constantFrom('', 'MOVED ', 'ASK 1 ', 'DAMAGED ', 'OOM ', 'constructor ')
  const check = (word, rest) => {
    const error = errorFromReply({ host: 'host', port: 1 }, word + rest)
    expect(error).toBeInstanceOf(MillraceError)
    expect(error.code).toMatch(/^(UNAVAILABLE|OVERLOADED|INVALID|DATA_DAMAGED)$/)
  }
  fc.assert(fc.property(start, fc.string(), check), SEEDED)
})
