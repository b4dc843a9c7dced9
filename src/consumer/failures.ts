import { InvalidOption, messageOf } from '../base/errors.js'
import { show, truncate } from '../base/options.js'
import { LIMITS } from '../brokers/limits.js'
import { persist } from '../retry/with-retry.js'
import { TopicLog } from '../topic/log.js'
import { type Message, MessageFailed, type UndecodableMessage } from '../topic/messages.js'
import { checkName, toRecord } from '../topic/records.js'

/** A message that could not be decoded, or whose handler failed on every try. */
export interface Failure<Value> extends UndecodableMessage {
  /** Undefined if it could not be decoded. */
  readonly message: Message<Value> | undefined
  /** How often the handler ran. */
  readonly attempts: number
}

export type FailureAction = 'stop' | 'skip' | { readonly deadLetter: string }

export type OnFailure<Value> =
  FailureAction | ((failure: Failure<Value>) => FailureAction | Promise<FailureAction>)

export function checkOnFailure<Value>(log: TopicLog, onFailure: OnFailure<Value>): OnFailure<Value> {
  return typeof onFailure === 'function' ? onFailure : checkAction(log, onFailure)
}

function checkAction(log: TopicLog, action: FailureAction): FailureAction {
  if (action === 'stop' || action === 'skip') return action
  if (action?.deadLetter === undefined) {
    throw new InvalidOption(
      'onFailure',
      `must be or return 'stop', 'skip' or { deadLetter }, not ${show(action)}`,
    )
  }
  if (checkName('deadLetter', action.deadLetter) === log.name) {
    throw new InvalidOption('deadLetter', 'must not be the topic that is being read')
  }
  return action
}

/** Carries out a consumer's policy for failed messages. */
export class FailurePolicy<Value> {
  readonly #log: TopicLog
  readonly #group: string
  readonly #onFailure: OnFailure<Value>
  readonly #deadLetterTopics = new Map<string, TopicLog>()

  constructor(log: TopicLog, group: string, onFailure: OnFailure<Value>) {
    this.#log = log
    this.#group = group
    this.#onFailure = checkOnFailure(log, onFailure)
  }

  /** Resolves once the message may be committed, and throws if the consumer must stop. */
  async apply(
    failure: Failure<Value>,
    { signal, draining }: { signal: AbortSignal; draining: AbortSignal },
  ): Promise<'skip' | 'dead-letter'> {
    const chosen = this.#onFailure
    const action = typeof chosen === 'function' ? checkAction(this.#log, await chosen(failure)) : chosen
    if (action === 'stop') throw new MessageFailed(this.#log.name, failure)
    if (action === 'skip') return action
    // A handover lets a write under way finish, but does not sit out an outage.
    const write = (): Promise<void> => this.#deadLetter(action.deadLetter, failure, signal)
    await persist(this.#log.runtime, write, { signal: draining })
    return 'dead-letter'
  }

  async #deadLetter(name: string, failure: Failure<Value>, signal: AbortSignal): Promise<void> {
    const target = this.#deadLetterTopics.get(name) ?? (await TopicLog.open(this.#log.link, name, { signal }))
    this.#deadLetterTopics.set(name, target)
    const record = toRecord(failure.bytes, failure.key, {
      ...failure.headers,
      'millrace-origin-topic': this.#log.name,
      'millrace-origin-partition': String(failure.partition),
      'millrace-origin-offset': String(failure.offset),
      'millrace-origin-group': this.#group,
      'millrace-attempts': String(failure.attempts),
      'millrace-error': truncate(messageOf(failure.error) || 'unknown', LIMITS.nameBytes),
    })
    const partition = failure.key === undefined ? target.nextPartition() : target.partitionFor(failure.key)
    await target.append(partition, [record], { signal })
  }
}
