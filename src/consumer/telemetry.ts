import { observe } from '../telemetry/instruments.js'
import { destinationOf, isObserved, traceProcessing } from '../telemetry/operations.js'
import { lagOf } from '../topic/group-offsets.js'
import type { TopicLog } from '../topic/log.js'
import type { MessageHandler } from './runner.js'

export function traced<Value>(
  log: TopicLog,
  group: string,
  handler: MessageHandler<Value>,
): MessageHandler<Value> {
  return (message, context) => {
    if (!isObserved()) return handler(message, context)
    const labels = labelsOf(group, message.partition)
    const details = { 'messaging.message.id': `${message.partition}-${message.offset}` }
    const processing = { destination: log.name, carriers: [message.headers], labels, details }
    return traceProcessing(log.runtime.clock, processing, () => handler(message, context))
  }
}

/** Each member reports the partitions that it owns, so that a sum over processes counts none twice. */
export function observeLag(log: TopicLog, group: string, owned: () => readonly number[]): () => void {
  return observe('millrace.consumer.lag', async () => {
    const ours = (await lagOf(log, group, {})).filter(({ partition }) => owned().includes(partition))
    return ours.map(({ partition, lag }) => [
      lag,
      { ...destinationOf(log.name), ...labelsOf(group, partition) },
    ])
  })
}

function labelsOf(group: string, partition: number): Record<string, string> {
  return { 'messaging.consumer.group.name': group, 'messaging.destination.partition.id': String(partition) }
}
