import { UnreadableData } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { withAnySignal } from '../../base/waiting.js'
import type { TopicDescription, TopicSettings } from '../contract.js'
import { LIMITS } from '../limits.js'
import { partitionNotFound, topicNotFound } from '../refusals.js'
import { type Argument, fieldsOf } from './connection.js'
import type { Keys } from './keys.js'
import { type Script, script } from './lua.js'
import type { Servers } from './servers.js'

/** Keys: topic, list, each stream. Arguments: name, then settings as names and values. */
const CREATE = script(
  'grows',
  `
if redis.call('EXISTS', topic) == 1 then return end
for at = 3, #KEYS do
  if redis.call('EXISTS', KEYS[at]) == 1 then
    damaged(KEYS[at] .. ' has lost its topic, perhaps to eviction. Delete that key to start the topic again')
  end
end
redis.call('SADD', KEYS[2], ARGV[1])
redis.call('HSET', topic, 'partitions', #KEYS - 2, unpack(ARGV, 2))
for partition = 0, #KEYS - 3 do redis.call('HSET', topic, 'end:' .. partition, 0) end
`,
)

/** Keys: topic, list, all its other keys. Arguments: name, partitions. Answers nil if it is no longer that topic. */
const DELETE = script(
  'works-when-full',
  `
if redis.call('HGET', topic, 'partitions') ~= ARGV[2] then return nil end
redis.call('SREM', KEYS[2], ARGV[1])
redis.call('UNLINK', topic, unpack(KEYS, 3))
for at = 3, #KEYS do announce(KEYS[at]) end
return 1
`,
)

/** Makes, finds, lists and deletes topics. */
export class Topics {
  readonly #servers: Servers
  readonly #keys: Keys

  constructor(servers: Servers, keys: Keys) {
    this.#servers = servers
    this.#keys = keys
  }

  async create(name: string, settings: TopicSettings, signal?: AbortSignal): Promise<void> {
    const keys = this.#keys.of(name)
    const retention = (['retentionMs', 'retentionBytes'] as const).flatMap((option) =>
      settings[option] === undefined ? [] : [option, settings[option]],
    )
    const touched = [keys.topic, keys.list, ...keys.streams(settings.partitions)]
    await this.#servers.run(CREATE, touched, [name, ...retention], signal)
  }

  async find(name: string, signal?: AbortSignal): Promise<TopicDescription | undefined> {
    // In capitals, the driver leaves the reply a flat list.
    const reply = await this.#servers.send<Buffer[]>('HGETALL', this.#keys.of(name).topic, [], signal)
    return reply.length === 0 ? undefined : describe(name, fieldsOf(reply))
  }

  async require(name: string, signal?: AbortSignal): Promise<TopicDescription> {
    const topic = await this.find(name, signal)
    if (!topic) throw topicNotFound(name)
    return topic
  }

  /** Runs a script that takes a topic, a stream and a partition number, and answers nil if there is none. */
  async onPartition<Reply>(
    script: Script,
    { topic, partition }: { topic: string; partition: number },
    args: Argument[],
    signal?: AbortSignal,
  ): Promise<Reply> {
    const keys = this.#keys.of(topic)
    const touched = [keys.topic, keys.stream(partition)]
    const reply = await this.#servers.run<Reply | null>(script, touched, [partition, ...args], signal)
    return reply ?? this.refusePartition(topic, partition, signal)
  }

  /** Says whether it is the topic or only the partition that is missing. */
  async refusePartition(topic: string, partition: number, signal?: AbortSignal): Promise<never> {
    await this.require(topic, signal)
    throw partitionNotFound(topic, partition)
  }

  async list(signal?: AbortSignal): Promise<string[]> {
    const lists = await withAnySignal([signal], (shared) =>
      Promise.all(
        this.#keys.allLists.map((key) => this.#servers.send<Buffer[]>('smembers', key, [], shared)),
      ),
    )
    return lists.flat().map(String)
  }

  async delete(name: string, signal?: AbortSignal): Promise<void> {
    const keys = this.#keys.of(name)
    const partitions = (await this.require(name, signal)).ends.length
    const all = [
      keys.topic,
      keys.list,
      keys.groups,
      keys.offsets,
      ...keys.receipts,
      ...keys.streams(partitions),
    ]
    if (!(await this.#servers.run(DELETE, all, [name, partitions], signal))) throw topicNotFound(name)
  }
}

function describe(name: string, fields: Record<string, string | undefined>): TopicDescription {
  const damaged = (field: string): never => {
    throw new UnreadableData(
      'damaged',
      `Topic ${show(name)} is damaged: its ${field} is ${show(fields[field])}`,
    )
  }
  const optional = (field: string): number | undefined => {
    const text = fields[field]
    return text === undefined ? undefined : /^\d+$/.test(text) ? Number(text) : damaged(field)
  }
  const count = optional('partitions') ?? 0
  if (count < 1 || count > LIMITS.partitions) damaged('partitions')
  const ends: number[] = []
  let sizeBytes = 0
  for (let partition = 0; partition < count; partition++) {
    ends.push(optional(`end:${partition}`) ?? damaged(`end:${partition}`))
    sizeBytes += (optional(`written:${partition}`) ?? 0) - (optional(`freed:${partition}`) ?? 0)
  }
  return {
    name,
    ends,
    retentionMs: optional('retentionMs'),
    retentionBytes: optional('retentionBytes'),
    sizeBytes,
  }
}
