import { sleep } from '../../src/base/waiting.js'
import type { Receipts } from './receipts.js'
import type { World } from './world.js'

/** One process in one role, from its start until it crashes or closes. */
export class Actor {
  readonly world: World
  readonly receipts: Receipts
  readonly name: string
  readonly clock
  /** Once it has opened the job log. */
  jobs
  isClosed = false
  awaitedResults = 0
  readonly #client
  readonly #role

  /** A role has a `start`, which is called once, or a `round`, which is repeated while the storm lasts. */
  constructor(world: World, receipts: Receipts, role) {
    const { name, clock, client } = world.newProcess()
    Object.assign(this, { world, receipts, name, clock })
    this.#client = client
    this.#role = role
    this.#run().catch(world.fail)
  }

  sleep(ms: number) {
    return sleep(this.clock, ms)
  }

  /** Now and then, a signal that fires in the middle of a call. */
  impatience() {
    if (!this.world.dice.chance(0.15)) return undefined
    const controller = new AbortController()
    this.clock.setTimer(this.world.dice.between(0, 6 * this.world.plan.latencyMs), () => controller.abort())
    return controller.signal
  }

  /** Each of these returns the process that takes its place. */
  crash() {
    this.clock.hasCrashed = true
    return new Actor(this.world, this.receipts, this.#role)
  }

  restart() {
    this.isClosed = true
    this.#client.close({ timeoutMs: this.world.dice.pick([0, 300]) }).catch(this.world.fail)
    return new Actor(this.world, this.receipts, this.#role)
  }

  async #run() {
    const { world } = this
    const recover = (error) => {
      world.observer.sawError(error)
      return this.sleep(50)
    }
    await this.sleep(world.dice.between(0, 200))
    const { snapshotEveryBytes } = world.plan
    while (!this.jobs && !this.isClosed)
      this.jobs = await this.#client.jobs({ snapshotEveryBytes }).catch(recover)
    if (this.isClosed) return
    const { replica } = this.jobs.log
    replica.on('changed', () => world.check(() => world.observer.compare(replica.state)))
    const { start, round } = this.#role
    start?.(this, this.jobs)
    while (round && world.isStormy && !this.isClosed) await round(this, this.jobs).catch(recover)
  }
}
