import { callable, duration, oneOf, onlyKnown, wholeNumber } from '../base/options.js'
import type { MemberSettings } from '../brokers/contract.js'
import type { Gap, OutOfRangePolicy } from '../topic/cursor.js'
import type { ConnectionEvents } from '../topic/link.js'
import type { TopicLog } from '../topic/log.js'
import { checkPosition, type Position } from '../topic/positions.js'
import { checkName } from '../topic/records.js'
import { checkOnFailure, type Failure, type OnFailure } from './failures.js'
import { DEFAULT_READ_AHEAD_BYTES } from './read-ahead.js'

export interface ConsumerOptions<Value> {
  readonly group: string
  /** Where to start in a partition for which the group has no offset. @default 'earliest' */
  readonly from?: Position | undefined
  /** With `auto`, a message is handled once the loop asks for the next or the handler returns. @default 'auto' */
  readonly commit?: 'auto' | 'manual' | undefined
  /** How long automatic commits gather progress. A crash repeats about this much work. @default 250 */
  readonly commitIntervalMs?: number | undefined
  /** Gives the next offset of a newly assigned partition. Undefined falls back to the group's own. */
  readonly startAt?: ((partition: number) => number | undefined | Promise<number | undefined>) | undefined
  /** What to do when the next message is gone. Going on is reported as `outOfRange`. @default 'earliest' */
  readonly onOutOfRange?: OutOfRangePolicy | undefined
  /** For messages that cannot be decoded in `for await`, and the default for `run`. @default 'stop' */
  readonly onFailure?: OnFailure<Value> | undefined
  /** For each partition. @default 2 MiB */
  readonly readAheadBytes?: number | undefined
  /** A member that is silent for this long loses its partitions. @default 10000 */
  readonly sessionTimeoutMs?: number | undefined
  /** How long running handlers may keep a partition that another member is waiting for. @default 30000 */
  readonly handoverTimeoutMs?: number | undefined
}

export interface ConsumerEvents<Value> extends ConnectionEvents {
  assigned: [partitions: number[]]
  revoked: [partitions: number[]]
  outOfRange: [gap: Gap & { resumedAt: number }]
  /** A message was skipped or dead-lettered. */
  failed: [failure: Failure<Value> & { action: 'skip' | 'dead-letter' }]
  /** Trouble that the consumer works around. What it cannot work around ends the loop or `run`. */
  error: [error: unknown]
}

export interface ConsumerSettings<Value> extends MemberSettings {
  readonly group: string
  readonly from: (partition: number) => Position
  readonly autoCommit: boolean
  readonly commitIntervalMs: number | undefined
  readonly startAt: ConsumerOptions<Value>['startAt']
  readonly onOutOfRange: OutOfRangePolicy
  readonly onFailure: OnFailure<Value>
  readonly readAheadBytes: number
}

export function consumerSettings<Value>(
  log: TopicLog,
  options: ConsumerOptions<Value>,
): ConsumerSettings<Value> {
  onlyKnown('consumer()', options, [
    'group',
    'from',
    'commit',
    'commitIntervalMs',
    'startAt',
    'onOutOfRange',
    'onFailure',
    'readAheadBytes',
    'sessionTimeoutMs',
    'handoverTimeoutMs',
  ])
  const { from = 'earliest', startAt, commitIntervalMs } = options
  const only = checkPosition(log, 'from', from)
  return {
    group: checkName('group', options.group),
    from: (partition) => (only === undefined || only === partition ? from : 'earliest'),
    autoCommit: oneOf('commit', options.commit ?? 'auto', ['auto', 'manual']) === 'auto',
    commitIntervalMs:
      commitIntervalMs === undefined ? undefined : duration('commitIntervalMs', commitIntervalMs),
    startAt: startAt === undefined ? undefined : callable('startAt', startAt),
    onOutOfRange: oneOf('onOutOfRange', options.onOutOfRange ?? 'earliest', ['earliest', 'latest', 'fail']),
    onFailure: checkOnFailure(log, options.onFailure ?? 'stop'),
    readAheadBytes: wholeNumber('readAheadBytes', options.readAheadBytes ?? DEFAULT_READ_AHEAD_BYTES, 1),
    sessionTimeoutMs: wholeNumber('sessionTimeoutMs', options.sessionTimeoutMs ?? 10_000, 100),
    handoverTimeoutMs: wholeNumber('handoverTimeoutMs', options.handoverTimeoutMs ?? 30_000, 0),
  }
}
