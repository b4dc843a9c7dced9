import { openFaultyClient } from '../support/clients.js'

export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index)

/** A topic on an empty broker. `another()` opens it again through a client of its own. */
export async function setUp(target, topicOptions = {}, clientOptions = {}) {
  const url = await target.freshUrl()
  const another = async (options = clientOptions) => {
    const opened = await openFaultyClient(url, options)
    return { ...opened, topic: await opened.client.topic('t', topicOptions) }
  }
  const first = await another()
  const { topic } = first
  return {
    ...first,
    url,
    another,
    send: (values, rest = {}) => topic.producer().send(values.map((value) => ({ value, ...rest }))),
    committed: async () => (await topic.lag('g')).map(({ committed }) => committed),
  }
}

/** Takes that many items and breaks, which leaves the last of them unhandled. */
export async function take(iterable, count) {
  const items = []
  for await (const item of iterable) if (items.push(item) === count) break
  return items
}

export const valuesOf = (messages) => messages.map(({ value }) => value)

/** Every value that the topic holds now. */
export const stored = async (topic) =>
  valuesOf(await take(topic.read({ from: 'earliest', follow: false }), Infinity))
