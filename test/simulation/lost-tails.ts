import type { World } from './world.js'

/** How many of a topic's last messages can go. */
const LONGEST_TAIL = 12

/**
 * A broker that restarts and has lost what it had not flushed. That is never so much as the older of the last two
 * checkpoints: the log may have been trimmed up to there, and nothing could bring the jobs back.
 */
export class LostTails {
  readonly #world: World
  /** The newest checkpoint that has had a successor. */
  #anchor

  constructor(world: World) {
    this.#world = world
    const { onStored } = world.topics.jobs
    world.topics.jobs.onStored = (record) => {
      onStored(record)
      const { checkpoints } = world.observer.state.ledger
      if (checkpoints.length === 2 && checkpoints[0].offset > (this.#anchor?.offset ?? -1))
        this.#anchor = checkpoints[0]
    }
  }

  strike() {
    const { dice, plan, topics, timeline, observer } = this.#world
    const name = dice.pick(['jobs', 'jobs', 'snapshots', 'limits'])
    const topic = topics[name]
    const from = Math.max(topic.end - dice.between(1, LONGEST_TAIL), topic.trimmedBelow, this.#flushed(name))
    if (from >= topic.end) return
    this.#world.count(`lost tail of ${name}`)
    this.#world.downUntil = timeline.now + dice.between(1, 200)
    topic.loseTail(from, plan.reusesOffsets)
    if (name === 'jobs') observer.startOver()
  }

  #flushed(name: string) {
    if (name === 'limits' || !this.#anchor) return 0
    const { topics, observer } = this.#world
    const { token, parts, firstPart, offset } = this.#anchor
    const stored = topics.snapshots.read(firstPart, Infinity, Infinity)
    const found = new Set(stored.filter(({ key }) => key === token).map(({ headers }) => headers.part))
    const notice = stored.find(({ key, payload }) => key === undefined && payload.includes(token))
    if (found.size === parts && notice) return 1 + (name === 'jobs' ? offset : notice.offset)
    // An earlier loss took it, so the newest checkpoint is all there is.
    return name === 'jobs' ? observer.state.ledger.checkpoints.at(-1).offset + 1 : Infinity
  }
}
