import { Client } from '../../src/client/client.js'
import { RetryPolicy } from '../../src/retry/policy.js'
import { seeded } from '../../src/testing/seeded.js'
import { Link } from '../../src/topic/link.js'
import { SimulatedBroker } from './broker.js'
import { Dice } from './dice.js'
import { Observer } from './observer.js'
import { drawPlan, type Plan } from './plan.js'
import { StoredTopic } from './storage.js'
import { ProcessClock, Timeline } from './timeline.js'

/** All that one run consists of. */
export class World {
  readonly timeline = new Timeline()
  readonly topics = { jobs: new StoredTopic(), snapshots: new StoredTopic(), limits: new StoredTopic() }
  readonly seed: number
  readonly dice: Dice
  readonly plan: Plan
  readonly observer: Observer
  /** How often each thing happened, to show that runs reach it. */
  readonly tally: Record<string, number> = {}
  isStormy = true
  downUntil = 0
  failure: unknown
  #processes = 0

  constructor(seed: number) {
    this.seed = seed
    this.dice = new Dice(`world ${seed}`)
    this.plan = drawPlan(this.dice)
    this.observer = new Observer(this)
  }

  topic(name: string): StoredTopic {
    return this.topics[name.split('.')[1]]
  }

  count(what: string) {
    this.tally[what] = (this.tally[what] ?? 0) + 1
  }

  strikes(fault: keyof Plan['faults']) {
    const strikes = this.isStormy && this.dice.chance(this.plan.faults[fault])
    if (strikes) this.count(fault)
    return strikes
  }

  /** Ends the run. A throw would not do, since the client would catch it and try again. */
  readonly fail = (error: unknown) => {
    this.failure ??= error
  }

  /** Runs a check from inside the client. */
  check(assertion: () => void) {
    try {
      assertion()
    } catch (error) {
      this.fail(error)
    }
  }

  /** A real client with a clock, randomness and a connection of its own. */
  newProcess() {
    const { dice, plan } = this
    const name = `process-${++this.#processes}`
    const clock = new ProcessClock(this.timeline, dice.between(-plan.skewMs, plan.skewMs))
    const logger = {
      info: (message) => message.includes('Loading it again') && this.count('reload'),
      warn: (_, fields) => fields?.error && this.observer.sawError(fields.error),
      error: (message, fields) =>
        this.fail(new Error(`${name} logged: ${message}`, { cause: fields?.error })),
    }
    const runtime = { clock, logger, ...seeded(`${name} ${this.seed}`) }
    const retry = new RetryPolicy({ maxAttempts: dice.pick([1, 3, 8]) })
    return { name, clock, client: new Client(new Link(new SimulatedBroker(this, clock), runtime, retry)) }
  }
}
