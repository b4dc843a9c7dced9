import { InvalidOption } from '../base/errors.js'
import type { Cancellable } from '../base/waiting.js'
import type { TopicLog } from './log.js'
import { checkPosition, offsetAt, type Position, partitionsOf } from './positions.js'
import { checkName } from './records.js'

export interface PartitionLag {
  readonly partition: number
  /** Where the group reads next. Undefined if it has committed nothing here. */
  readonly committed: number | undefined
  readonly end: number
  /** Messages that are stored and that the group has not committed. */
  readonly lag: number
}

export interface ResetOptions extends Cancellable {
  readonly to: Position
  /** All of them by default. */
  readonly partition?: number | undefined
}

export async function lagOf(log: TopicLog, group: string, options: Cancellable): Promise<PartitionLag[]> {
  const offsets = await log.groupOffsets(checkName('group', group), options)
  const { ends } = await log.describe(options)
  return Promise.all(
    ends.map(async (end, partition) => {
      const committed = offsets[partition]?.next
      const next =
        (committed ?? 0) >= end ? end : Math.max(committed ?? 0, await log.start(partition, options))
      return { partition, committed, end, lag: Math.max(0, end - next) }
    }),
  )
}

export async function resetGroup(
  log: TopicLog,
  group: string,
  { to, partition: only, signal }: ResetOptions,
): Promise<{ partition: number; offset: number }[]> {
  checkName('group', group)
  const next = new Map<number, number>()
  for (const partition of partitionsOf(log, checkPosition(log, 'to', to, only))) {
    const offset = await offsetAt(log, partition, to, { signal })
    const end = await log.end(partition, { signal })
    if (offset > end)
      throw new InvalidOption('offset', `${offset} is past the end of partition ${partition}, ${end}`)
    next.set(partition, offset)
  }
  await log.resetGroup(group, next, { signal })
  return Array.from(next, ([partition, offset]) => ({ partition, offset }))
}
