import { expect } from 'vitest'

export const range = (count) => Array.from({ length: count }, (_, index) => index)

/** Messages whose values are 0, 1, 2 … */
export const numbered = (count) => range(count).map((value) => ({ value }))

export async function readAll(topic, options?) {
  const messages = []
  for await (const message of topic.read(options)) messages.push(message)
  return messages
}

export async function valuesIn(topic, options?) {
  return (await readAll(topic, options)).map(({ value }) => value)
}

/** What the promise rejects with. */
export function failureOf(promise) {
  return promise.then(
    () => expect.unreachable('It should have failed'),
    (error) => error,
  )
}

/** A clock whose waits take no time and are written down. */
export function skippingClock() {
  let now = 0
  const waits = []
  return {
    waits,
    advance: (ms) => {
      now += ms
    },
    now: () => Date.now(),
    monotonic: () => now,
    setTimer(delayMs, callback, options) {
      if (options?.background) return () => {}
      const immediate = setImmediate(() => {
        if (delayMs > 0) waits.push(delayMs)
        now += delayMs
        callback()
      })
      return () => clearImmediate(immediate)
    },
  }
}
