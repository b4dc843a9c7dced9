import { BrokerError, Cancelled, InvalidOption, MillraceError, ProducerSendFailed, withRetry } from 'millrace'
import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { failureOf } from '../topic/helpers.js'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => {
  vi.useRealTimers()
  vi.restoreAllMocks()
})

async function waitsBetweenTries(tries, options?) {
  const times = []
  const result = withRetry(() => {
    if (times.push(performance.now()) < tries) throw new BrokerError('unavailable', 'down')
    return 'done'
  }, options)
  await vi.runAllTimersAsync()
  expect(await result).toBe('done')
  return times.slice(1).map((time, index) => time - times[index])
}

test('goes on without limit, sleeping from 200 ms up to about 102 s', async () => {
  vi.spyOn(Math, 'random').mockReturnValue(0)
  const waits = await waitsBetweenTries(200)
  expect(waits.slice(0, 11)).toEqual([
    200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 51_200, 102_400, 102_400,
  ])
  expect(waits.at(-1)).toBe(102_400)
})

test('jitters each sleep, and takes another mult', async () => {
  vi.spyOn(Math, 'random').mockReturnValue(0.5)
  expect(await waitsBetweenTries(3)).toEqual([210, 420])
  expect(await waitsBetweenTries(3, { mult: 10 })).toEqual([21, 42])
})

test('a finite count is of tries in all, and the original error comes back with its stack', async () => {
  const error = new TypeError('unexpected')
  const { stack } = error
  const [run, onRetry] = [vi.fn().mockRejectedValue(error), vi.fn()]
  const failure = failureOf(withRetry(run, { retries: 3, onRetry }))
  await vi.runAllTimersAsync()
  expect(await failure).toBe(error)
  expect(error.stack).toBe(stack)
  expect(run.mock.calls).toEqual([[1], [2], [3]])
  expect(onRetry).toHaveBeenCalledTimes(2)
})

const unavailable = new BrokerError('unavailable', 'down')
test.each([
  new BrokerError('not-found', 'no such topic'),
  new BrokerError('fenced', 'not the owner'),
  new BrokerError('cancelled', 'stopped'),
  new MillraceError('LEASE_LOST', 'the lease was lost'),
  new ProducerSendFailed({ committed: [], failed: [{ value: 1 }], unconfirmed: [], cause: unavailable }),
])('$code comes back at once', async (error) => {
  const run = vi.fn().mockRejectedValue(error)
  expect(await failureOf(withRetry(run))).toBe(error)
  expect(run).toHaveBeenCalledOnce()
})

test('the signal ends a sleep and leaves no timer', async () => {
  const controller = new AbortController()
  const run = vi.fn().mockRejectedValue(unavailable)
  const failure = failureOf(withRetry(run, { signal: controller.signal }))
  await vi.advanceTimersByTimeAsync(10)
  controller.abort()
  expect(await failure).toBeInstanceOf(Cancelled)
  expect(vi.getTimerCount()).toBe(0)
  await expect(withRetry(run, { signal: controller.signal })).rejects.toThrow(Cancelled)
  expect(run).toHaveBeenCalledOnce()
})

test('refuses what would otherwise be retried for ever', async () => {
  await expect(withRetry(Promise.resolve())).rejects.toThrow(InvalidOption)
  await expect(withRetry(() => 1, { maxAttempts: 3 })).rejects.toThrow(/maxAttempts is not an option/)
  await expect(withRetry(() => 1, { retries: Number.NaN })).rejects.toThrow(InvalidOption)
})
