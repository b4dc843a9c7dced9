import { InvalidOption } from '../base/errors.js'
import { instant, show, wholeNumber } from '../base/options.js'
import type { CallOptions } from './link.js'
import type { TopicLog } from './log.js'

/** A place in a topic. An offset means something only in one partition, so it comes with one. */
export type Position =
  | 'earliest'
  | 'latest'
  | { readonly timestamp: number | Date }
  | { readonly offset: number; readonly partition?: number | undefined }

/** Checks a position, and returns the one partition that it is confined to, if any. */
export function checkPosition(
  log: TopicLog,
  option: string,
  position: Position,
  partition?: number,
): number | undefined {
  const isObject = typeof position === 'object' && position !== null
  if (isObject && 'offset' in position) {
    wholeNumber('offset', position.offset, 0)
    const only = position.partition ?? partition ?? (log.partitions === 1 ? 0 : undefined)
    if (only === undefined) throw new InvalidOption(option, 'has an offset, so it needs a partition too')
    return log.checkPartition(only)
  }
  if (isObject && 'timestamp' in position) instant('timestamp', position.timestamp)
  else if (position !== 'earliest' && position !== 'latest') {
    const choices = "'earliest', 'latest', { timestamp } or { offset, partition }"
    throw new InvalidOption(option, `must be ${choices}, not ${show(position)}`)
  }
  return partition === undefined ? undefined : log.checkPartition(partition)
}

export async function offsetAt(
  log: TopicLog,
  partition: number,
  position: Position,
  options: CallOptions,
): Promise<number> {
  if (position === 'earliest') return log.start(partition, options)
  if (position === 'latest') return log.end(partition, options)
  if ('offset' in position) return position.offset
  return log.offsetForTime(partition, instant('timestamp', position.timestamp), options)
}

export function partitionsOf(log: TopicLog, only: number | undefined): number[] {
  return only === undefined ? Array.from({ length: log.partitions }, (_, partition) => partition) : [only]
}
