import { oneOf, onlyKnown, wholeNumber } from '../base/options.js'
import type { Broker, ReadRequest } from '../brokers/contract.js'
import { BrokerError } from '../retry/failures.js'

const OPERATIONS = [
  'append',
  'read',
  'ensureTopic',
  'describeTopic',
  'listTopics',
  'deleteTopic',
  'offsetForTime',
  'trim',
  'listGroups',
  'groupOffsets',
  'resetGroup',
  'join',
  'sync',
  'commit',
  'release',
  'ping',
] as const
const FAULTS = ['lost-answer', 'unavailable', 'overloaded'] as const

export type BrokerOperation = (typeof OPERATIONS)[number]
/** After `lost-answer` the broker has applied the request. After the others it has not. */
export type Fault = (typeof FAULTS)[number]

export interface FaultOptions {
  /** How many calls pass first. @default 0 */
  readonly skip?: number | undefined
}

/** A wait this long is a loop that polls, which would only wake to wait again. */
const POLL_WAIT_MS = 1000

/** No member can crash, so heartbeats would only slow down `advance`. */
const ENDLESS_SESSION_MS = 2 ** 45

/** Stands between a client and its broker, and fails the calls that a test names. */
export class Faults {
  readonly #planned = new Map<string, { fault: Fault; skip: number }[]>()

  /** Faults for one operation strike in the order in which they were planned. */
  failNext(operation: BrokerOperation, fault: Fault, options: FaultOptions = {}): void {
    oneOf('operation', operation, OPERATIONS)
    oneOf('fault', fault, FAULTS)
    onlyKnown('failNext()', options, ['skip'])
    const skip = wholeNumber('skip', options.skip ?? 0, 0)
    this.#planned.set(operation, [...(this.#planned.get(operation) ?? []), { fault, skip }])
  }

  wrap(broker: Broker): Broker {
    const read = (request: ReadRequest, signal?: AbortSignal): ReturnType<Broker['read']> =>
      broker.read(request.waitMs >= POLL_WAIT_MS ? { ...request, waitMs: Infinity } : request, signal)
    const join: Broker['join'] = async (topic, group, settings, signal) => {
      const endless = { ...settings, sessionTimeoutMs: ENDLESS_SESSION_MS }
      return this.#guard(await broker.join(topic, group, endless, signal), {})
    }
    return this.#guard(broker, { read, join })
  }

  #guard<Subject extends object>(subject: Subject, overrides: Partial<Subject>): Subject {
    return new Proxy(subject, {
      get: (_, name) => {
        const member: unknown = Reflect.get(subject, name)
        if (typeof member !== 'function') return member
        const override = (Reflect.get(overrides, name) ?? member) as typeof member
        // A member whose join went unanswered keeps its real timeout, or it would hold its partitions for ever.
        return (...args: unknown[]) =>
          this.#call(String(name), (isLost) =>
            (isLost && name === 'join' ? member : override).apply(subject, args),
          )
      },
    })
  }

  async #call(operation: string, apply: (isLost: boolean) => Promise<unknown>): Promise<unknown> {
    const planned = this.#planned.get(operation)
    const next = planned?.[0]
    if (!next || next.skip-- > 0) return apply(false)
    planned.shift()
    if (next.fault !== 'lost-answer')
      throw new BrokerError(next.fault, `The test made ${operation} fail as ${next.fault}`)
    // A sync tells of each change once, and here no heartbeat would repeat it. Nothing else comes of applying it.
    if (operation !== 'sync') await apply(true)
    throw new BrokerError('aborted', `The test lost the answer to ${operation}`)
  }
}
