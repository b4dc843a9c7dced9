import type { Survey } from '../api/overview.js'

const HISTORY_MS = 10 * 60_000
/** With thousands of queues the history is shorter, so that drawing it stays quick. */
const HISTORY_ROWS = 50_000
/** A rate is taken over this many surveys, which evens out work that comes in batches. */
const RATE_STEPS = 3

export interface Point {
  readonly at: number
  readonly value: number
}

/** A figure for each queue or topic that counts, by a name that is its alone. */
export type Measure = (survey: Survey) => (readonly [name: string, value: number])[]

export function remember(history: readonly Survey[], latest: Survey): Survey[] {
  const room = Math.max(RATE_STEPS, HISTORY_ROWS / (1 + latest.queues.length + latest.topics.length))
  const recent = history.filter(({ at }) => at < latest.at && at >= latest.at - HISTORY_MS)
  return [...recent.slice(-room), latest]
}

export function sum<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((total, item) => total + of(item), 0)
}

export function levels(history: readonly Survey[], measure: Measure): Point[] {
  return history.map((survey) => ({ at: survey.at, value: sum(measure(survey), ([, value]) => value) }))
}

/** Growth a second. What was not there before, or has started again from zero, adds nothing. */
export function rates(history: readonly Survey[], measure: Measure): Point[] {
  return history.slice(1).map((survey, before) => {
    const earlier = history[Math.max(0, before + 1 - RATE_STEPS)] as Survey
    const was = new Map(measure(earlier))
    const growth = sum(measure(survey), ([name, value]) => Math.max(0, value - (was.get(name) ?? value)))
    return { at: survey.at, value: (1000 * growth) / (survey.at - earlier.at) }
  })
}

export function latestRate(history: readonly Survey[], measure: Measure): number | undefined {
  return rates(history.slice(-RATE_STEPS - 1), measure).at(-1)?.value
}

type Queue = Survey['queues'][number]
type Topic = Survey['topics'][number]

export function ofQueues(value: (queue: Queue) => number, only?: { log: string; name: string }): Measure {
  return ({ queues }) =>
    queues
      .filter(({ log, name }) => !only || (log === only.log && name === only.name))
      .map((queue) => [`${queue.log}\0${queue.name}`, value(queue)])
}

export function ofTopics(value: (topic: Topic) => number, only?: string): Measure {
  return ({ topics }) =>
    topics.filter(({ name }) => name === (only ?? name)).map((topic) => [topic.name, value(topic)])
}
