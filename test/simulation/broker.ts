import type { Clock } from '../../src/base/runtime.js'
import { onAbort } from '../../src/base/waiting.js'
import type { AppendRequest, ReadRequest } from '../../src/brokers/contract.js'
import { BrokerError } from '../../src/retry/failures.js'
import type { World } from './world.js'

/** The longest that a request can be on its way after its sender has given up on it. */
export const LATEST_ARRIVAL_MS = 2000

/** One process's connection: the calls of `Broker` that a job log makes, over a network that fails. */
export class SimulatedBroker {
  readonly kind = 'simulated'
  readonly address = 'simulated:'
  readonly traits = { deduplicatesAppends: false }
  readonly pipelinesReads: boolean
  readonly #world: World
  readonly #clock: Clock

  constructor(world: World, clock: Clock) {
    this.pipelinesReads = world.plan.pipelinesReads
    this.#world = world
    this.#clock = clock
  }

  ensureTopic(name: string) {
    return this.describeTopic(name)
  }

  describeTopic(name: string) {
    return this.#call((answer) => answer({ name, ends: [this.#world.topic(name).end], sizeBytes: 0 }))
  }

  offsetForTime(name: string) {
    return this.#call((answer) => answer(this.#world.topic(name).start))
  }

  ping() {
    return this.#call((answer) => answer(this.#world.plan.tellsTime ? this.#world.timeline.now : undefined))
  }

  trim(name: string, _partition: number, belowOffset: number) {
    return this.#call((answer) => {
      this.#world.topic(name).trim(belowOffset - (belowOffset % this.#world.plan.trimUnit))
      this.#world.count('trim')
      answer(undefined)
    })
  }

  append({ topic, records }: AppendRequest) {
    const world = this.#world
    const store = () => world.topic(topic).append(records, world.timeline.now)
    const storeLater = () => world.timeline.after(world.dice.between(1, LATEST_ARRIVAL_MS), store)
    return this.#call((answer, fail) => {
      if (world.strikes('late append')) {
        storeLater()
        return fail('deadline-exceeded')
      }
      if (world.strikes('repeated append')) storeLater()
      const baseOffset = store()
      answer(world.plan.tellsOffsets ? baseOffset : undefined)
    })
  }

  read({ topic: name, offset, maxCount, maxBytes, waitMs }: ReadRequest, signal?: AbortSignal) {
    const world = this.#world
    const topic = world.topic(name)
    return this.#call((answer) => {
      if (world.strikes('empty read')) return answer([])
      const records = topic.read(offset, maxCount, maxBytes)
      if (records.length > 0 || waitMs === 0) return answer(records)
      const respond = () => {
        cancelTimer()
        topic.waiters.delete(wake)
        answer(topic.read(offset, maxCount, maxBytes))
      }
      const wake = () => topic.end > offset && respond()
      const cancelTimer = world.timeline.after(waitMs, respond)
      topic.waiters.add(wake)
    }, signal)
  }

  async close() {}

  #call(serve, signal?: AbortSignal) {
    const world = this.#world
    const latencyMs = () => world.dice.between(0, world.plan.latencyMs)
    return new Promise((resolve, reject) => {
      const stopListening = onAbort(signal, () => reject(new BrokerError('cancelled', 'Cancelled')))
      const deliver = (settle) => {
        stopListening()
        this.#clock.setTimer(latencyMs(), settle)
      }
      const fail = (failure) => deliver(() => reject(new BrokerError(failure, `Simulated: ${failure}`)))
      const answer = (value) =>
        world.strikes('lost answer') ? fail('aborted') : deliver(() => resolve(value))
      world.timeline.after(latencyMs(), () => {
        if (world.timeline.now < world.downUntil || world.strikes('refusal')) fail('unavailable')
        else serve(answer, fail)
      })
    })
  }
}
