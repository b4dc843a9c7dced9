import assert from 'node:assert/strict'
import { isUnfinished, Model } from './model.js'

/** These take effect before the time of their message does. */
const SETTLING = ['ack', 'nack', 'extend', 'release', 'abandon']

const idsOf = ({ id, count }) => {
  const [origin, counter] = id.split('-')
  return Array.from({ length: count }, (_, nth) => `${origin}-${Number(counter) + nth}`)
}

/** Judges the verdict on each record against the model, and moves the model on. */
export class Rules {
  readonly model = new Model()
  /** Told of each job made, leased or completed. */
  readonly #note: (what: string, job) => void
  readonly #won = new Map()
  readonly #ticks = new Map()

  constructor(note) {
    this.#note = note
  }

  /** Each record comes with its `verdict`, its `bodies`, and the `token` and `index` that it has in its message. */
  apply(records, timestamp: number) {
    this.model.now = timestamp
    for (const record of records) if (SETTLING.includes(record.op)) this[record.op](record)
    this.model.passTime()
    for (const record of records) if (!SETTLING.includes(record.op)) this[record.op]?.(record)
  }

  enqueue({ runs, atomic, conditional, verdict, bodies }) {
    const { model } = this
    if (atomic && verdict.some(({ rejection }) => rejection)) return
    const standsFor = new Map()
    const requests = runs.flatMap((run) => idsOf(run).map((id) => ({ id, spec: run.spec })))
    for (const [index, { id, spec }] of requests.entries()) {
      const { keys, dedupWindowMs, maxDepth = Infinity } = model.queue(spec.queue)
      const exception = verdict.find((it) => it.index === index)
      const key = spec.idempotencyKey
      // Only a request with a key is sent again after its writer may have been forgotten.
      if (key && model.jobs.has(id) && !exception) continue
      const first = keys.get(key)?.until > model.now ? keys.get(key).id : undefined
      assert.equal(exception?.duplicateOf, first, `idempotency key not honoured: ${id}`)
      if (first) standsFor.set(id, first)
      if (exception) continue
      if (key) keys.set(key, { id, until: model.now + dedupWindowMs })
      const depth = model.depth(spec.queue)
      this.#make(id, { ...spec, after: spec.after?.map((it) => standsFor.get(it) ?? it) }, bodies[index])
      assert(
        !conditional || model.depth(spec.queue) <= Math.max(depth, maxDepth),
        `depth cap exceeded: ${id}`,
      )
    }
  }

  reserve({ wants, leaseMs, verdict, token, index }) {
    this.#won.set(`${token} ${index}`, verdict)
    for (const id of verdict) {
      const job = this.model.jobs.get(id)
      const isWanted = wants.some(
        ({ queue, types }) => queue === job.queue && (types?.includes(job.type) ?? true),
      )
      assert(isWanted, `leased to a worker that cannot run it: ${id}`)
      this.model.start(job, token, leaseMs)
      job.hasEnded = undefined
      this.#note('leased', job)
    }
  }

  ack({ lease, ids: firsts, counts, verdict, bodies }) {
    const ids = firsts.flatMap((first, nth) => {
      const [origin, counter] = first.split('-')
      return Array.from({ length: counts[nth] }, (_, step) => `${origin}-${Number(counter) + step}`)
    })
    for (const [nth, id] of ids.entries()) {
      const job = this.#end(id, lease, 'ack', !verdict.includes(id))
      if (!job) continue
      job.result = bodies[nth]
      this.model.finish([job], 'completed')
      this.#note('completed', job)
    }
  }

  nack({ lease, id, retryInMs, refund, verdict }) {
    const job = this.#end(id, lease, 'nack', verdict !== 'lost')
    if (!job) return
    if (refund) job.attempt--
    if (retryInMs === undefined || job.attempt >= job.maxAttempts) this.model.finish([job], 'dead')
    else Object.assign(job, { status: 'waiting', dueAt: this.model.now + retryInMs })
  }

  extend({ lease, ids, leaseMs, verdict }) {
    for (const id of ids) {
      const job = this.#heldBy(id, lease)
      if (verdict.includes(id)) assert(job?.status !== 'leased', `a valid lease was not extended: ${id}`)
      else if (job?.status === 'leased') job.expiresAt = this.model.now + leaseMs
      else this.model.hold(job ?? assert.fail(`two leases: an old one was extended on ${id}`), lease, leaseMs)
    }
  }

  release({ lease, ids, verdict }) {
    for (const id of ids) this.#handBack(this.#end(id, lease, 'release', !verdict.includes(id)))
  }

  abandon({ lease, record, isRemembered }) {
    if (!isRemembered(lease)) return
    for (const id of this.#won.get(`${lease} ${record}`) ?? []) {
      if (this.#heldBy(id, lease)) this.#handBack(this.#end(id, lease, 'release', true))
    }
  }

  configure({ queue: name, changes: { perKey, ...changes } }) {
    const { now } = this.model
    const queue = this.model.queue(name)
    // A limit counts the starts that the one before it still counted.
    const slide = () => {
      queue.starts = queue.starts.filter(({ at }) => at > now - (queue.rateLimit?.perMs ?? 0))
      queue.keyStarts = queue.keyStarts.filter(({ at }) => at > now - (queue.perKey.rateLimit?.perMs ?? 0))
    }
    slide()
    for (const [field, value] of Object.entries(changes)) queue[field] = value ?? undefined
    if (perKey === null) queue.perKey = {}
    for (const [field, value] of Object.entries(perKey ?? {})) queue.perKey[field] = value ?? undefined
    slide()
    for (const field in queue.leastKept)
      queue.leastKept[field] = Math.min(queue.leastKept[field], queue[field])
    if (!queue.deadBlocksKey) queue.line = queue.line.filter(isUnfinished)
  }

  pause({ queue, paused }) {
    this.model.queue(queue).paused = paused
  }

  cancel({ ids, verdict }) {
    const jobs = this.model.where((job) => ids.includes(job.id) && isUnfinished(job))
    assert.equal(verdict, jobs.length, `cancel missed some of ${ids}`)
    this.model.finish(jobs, 'cancelled')
  }

  discard({ ids, verdict }) {
    const jobs = this.model.where((job) => ids.includes(job.id) && job.status === 'dead' && !job.isGone)
    assert.equal(verdict, jobs.length, `discard missed some of ${ids}`)
    for (const job of jobs) this.model.remove(job)
  }

  replay({ runs: [{ id, spec }], keep, verdict, bodies: [body] }) {
    const dead = this.model.jobs.get(spec.replayOf)
    assert.equal(
      verdict,
      dead?.status === 'dead' && !dead.isGone,
      `wrong verdict on replaying ${spec.replayOf}`,
    )
    if (!verdict) return
    assert.equal(body, dead.body, `replayed with another payload: ${id}`)
    this.#make(id, spec, body, dead)
    if (!keep) this.model.remove(dead)
  }

  unschedule({ name }) {
    this.#ticks.delete(name)
  }

  /** The verdict does not say which ticks became jobs, so `exists` does. */
  fire({ name, runs, bodies, verdict, exists }) {
    for (const [nth, { id, spec }] of runs.entries()) {
      const isNew = spec.schedule.tick > (this.#ticks.get(name) ?? 0)
      if (!verdict || (!isNew && !exists(id))) continue
      assert(isNew, `tick fired twice: ${name} at ${spec.schedule.tick}`)
      assert(spec.schedule.tick <= this.model.now, `early: a tick of ${name}`)
      this.#ticks.set(name, spec.schedule.tick)
      this.#make(id, spec, bodies[nth])
    }
  }

  #make(id, spec, body, heirOf?) {
    this.#note('made', this.model.add(id, spec, body, heirOf))
  }

  /** An expired lease counts until the job is leased again. */
  #heldBy(id, lease) {
    const job = this.model.jobs.get(id)
    return job?.lease === lease && !job.hasEnded && isUnfinished(job) ? job : undefined
  }

  /** Returns the job if this ends its lease. A repeat of the same ending may count again, and does nothing. */
  #end(id, lease, ending, hasCounted) {
    const job = this.#heldBy(id, lease)
    if (job) {
      assert(hasCounted, `a valid lease's ${ending} was refused: ${id}`)
      job.hasEnded = ending
    } else if (hasCounted) {
      const other = this.model.jobs.get(id)
      assert(other?.lease === lease && other.hasEnded === ending, `an old lease's ${ending} counted: ${id}`)
    }
    return job
  }

  #handBack(job) {
    if (job) Object.assign(job, { status: 'waiting', attempt: job.attempt - 1, dueAt: this.model.now })
  }
}
