import { expect, test } from 'vitest'
import { ofTopics, rates, remember } from '../../src/dashboard/browser/series.js'

const surveyAt = (seconds, written = {}) => ({
  at: 1000 * seconds,
  queues: [],
  topics: Object.entries(written).map(([name, written]) => ({ name, written })),
})
const ratesOf = (...history) =>
  rates(
    history,
    ofTopics(({ written }) => written),
  ).map(({ value }) => value)

test('a rate is growth over the time that really passed', () => {
  expect(ratesOf(surveyAt(0, { a: 100 }), surveyAt(2, { a: 120 }), surveyAt(10, { a: 150 }))).toEqual([10, 5])
})

test('a topic that appears, goes or starts again makes no spike', () => {
  const before = surveyAt(0, { steady: 0, deleted: 900, remade: 900 })
  expect(ratesOf(before, surveyAt(2, { steady: 6, remade: 1, fresh: 5000 }))).toEqual([3])
})

test('the history keeps ten minutes, in order, also when the clock steps back', () => {
  const timesAfter = (...seconds) =>
    seconds
      .map((at) => surveyAt(at))
      .reduce(remember, [])
      .map(({ at }) => at / 1000)
  expect(timesAfter(0, 5, 605)).toEqual([5, 605])
  expect(timesAfter(0, 5, 9, 5)).toEqual([0, 5])
})
