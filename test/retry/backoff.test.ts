import { exponential, InvalidOption, jitter, jitterWith, RetryPolicy } from 'millrace'
import { describe, expect, test } from 'vitest'
import { range } from '../topic/helpers.js'

test.each([
  [0, {}, 1],
  [1, {}, 2],
  [1, { mult: 100 }, 200],
  [1, { minPad: 10 }, 12],
  [10, {}, 1024],
  [11, {}, 1024],
  [5, { maxPow: 3 }, 8],
])('exponential(%d, %o) is %d', (attempt, options, expected) => {
  expect(exponential(attempt, options)).toBe(expected)
})

test.each([
  [200, 0, {}, 200],
  [200, 0.49, {}, 191],
  [200, 0.5, {}, 210],
  [200, 0.99, { mode: 'increment' }, 219],
  [200, 0.25, { mode: 'increment' }, 205],
  [1024, 0.75, { mode: 'decrement' }, 948],
  [200, 0.5, { mult: 1 }, 300],
])('jitterWith(%d, %d, %o) is %d', (time, randomness, options, expected) => {
  expect(jitterWith(time, randomness, options)).toBe(expected)
})

test('jitter draws its own randomness', () => {
  const draws = range(500).map(() => jitter(1000))
  expect(Math.min(...draws)).toSatisfy((least) => least > 950 && least < 1000)
  expect(Math.max(...draws)).toSatisfy((most) => most >= 1050 && most < 1100)
})

describe('RetryPolicy', () => {
  test('tries once by default', () => {
    expect({ ...new RetryPolicy() }).toEqual({
      maxAttempts: 1,
      initialBackoffMs: 100,
      maxBackoffMs: 10_000,
      multiplier: 2,
      jitter: true,
    })
  })

  test('clamps attempts and the multiplier to 1', () => {
    const policy = new RetryPolicy({ maxAttempts: 0, multiplier: 0.5, jitter: false })
    expect(policy).toMatchObject({ maxAttempts: 1, multiplier: 1 })
    expect(policy.backoffMs(9, 0)).toBe(100)
    expect(new RetryPolicy({ maxAttempts: -3 }).maxAttempts).toBe(1)
  })

  test('starts at 100 ms, doubles and stops at 10 s', () => {
    const policy = new RetryPolicy({ jitter: false })
    expect([1, 2, 3, 7, 8, 5000].map((failed) => policy.backoffMs(failed, 0))).toEqual([
      100, 200, 400, 6400, 10_000, 10_000,
    ])
    expect(new RetryPolicy({ initialBackoffMs: 0 }).backoffMs(5000, 0)).toBe(0)
  })

  test('jitter scales a delay by a factor in [0.5, 1)', () => {
    const delays = [0, 0.5, 0.9999].map((randomness) => new RetryPolicy().backoffMs(2, randomness))
    expect(delays).toEqual([100, 150, expect.closeTo(199.99)])
  })

  test.each([{ maxAttempts: Number.NaN }, { maxAttempts: '3' }, { initialBackoffMs: -1 }, { attempts: 3 }])(
    'refuses %o',
    (options) => expect(() => new RetryPolicy(options)).toThrow(InvalidOption),
  )
})
