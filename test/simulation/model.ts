import assert from 'node:assert/strict'

const DAY_MS = 86_400_000
const DEFAULTS = {
  maxAttempts: 3,
  dedupWindowMs: DAY_MS,
  keepDeadMs: 30 * DAY_MS,
  keepCompletedMs: 7 * DAY_MS,
  keepCompletedCount: 10_000,
}

export const isUnfinished = ({ status }) => status === 'waiting' || status === 'leased'

/**
 * What the documented rules say of each job, in plain objects and linear searches. It shares no code with the state
 * machine and picks no jobs: it is told what the state machine decided, and throws if a rule forbids it.
 */
export class Model {
  now = 0
  /** Every job ever made, in order. */
  readonly jobs = new Map()
  readonly queues = new Map()

  queue(name: string) {
    if (!this.queues.has(name)) {
      const fresh = { starts: [], keyStarts: [], line: [], keys: new Map(), debounced: new Map() }
      this.queues.set(name, { ...DEFAULTS, perKey: {}, leastKept: { ...DEFAULTS }, ...fresh })
    }
    return this.queues.get(name)
  }

  where(holds) {
    return [...this.jobs.values()].filter(holds)
  }

  depth(name: string) {
    return this.where((job) => job.queue === name && isUnfinished(job)).length
  }

  passTime() {
    for (const job of this.jobs.values()) {
      if (job.status !== 'leased' || job.expiresAt > this.now) continue
      if (job.attempt >= job.maxAttempts) this.finish([job], 'dead')
      else Object.assign(job, { status: 'waiting', dueAt: this.now })
    }
    for (const job of this.jobs.values()) {
      if (job.status === 'dead' && job.finishedAt + this.queue(job.queue).keepDeadMs <= this.now)
        this.remove(job)
    }
  }

  /** `heirOf` is the dead letter that it was replayed from. */
  add(id: string, spec, body: string, heirOf?) {
    assert(!this.jobs.has(id), `made twice: ${id}`)
    const queue = this.queue(spec.queue)
    const job = {
      ...spec,
      id,
      body,
      status: 'waiting',
      attempt: 0,
      maxAttempts: spec.maxAttempts ?? queue.maxAttempts,
      limitKey: spec.limitKey ?? spec.orderingKey,
      dueAt: spec.scheduledAt ?? this.now + (spec.delayMs ?? 0),
      parents: (spec.after ?? []).map((parent) => this.jobs.get(parent)),
    }
    assert(job.parents.every(Boolean), `unknown parent: ${id}`)
    this.jobs.set(id, job)
    this.#lineUp(job, heirOf)
    if (job.parents.some(({ status }) => status === 'dead' || status === 'cancelled'))
      this.finish([job], 'dead')
    else if (job.debounceKey) {
      const old = queue.debounced.get(job.debounceKey)
      if (old?.status === 'waiting') this.finish([old], 'cancelled')
      if (isUnfinished(job)) queue.debounced.set(job.debounceKey, job)
    }
    return job
  }

  start(job, lease: string, leaseMs: number) {
    const queue = this.queue(job.queue)
    assert(job.status !== 'leased', `two leases: ${job.id}`)
    assert(job.status === 'waiting', `leased after its outcome: ${job.id}`)
    assert(job.dueAt <= this.now, `early: ${job.id}`)
    assert(!queue.paused, `leased while paused: ${job.id}`)
    assert(++job.attempt <= job.maxAttempts, `too many attempts: ${job.id}`)
    assert(
      job.parents.every(({ status }) => status === 'completed'),
      `child before its parents: ${job.id}`,
    )
    if (queue.line.includes(job)) {
      const first = queue.line.find(({ orderingKey }) => orderingKey === job.orderingKey)
      assert(first === job, `key out of order: ${job.id} before ${first.id}`)
    }
    this.hold(job, lease, leaseMs)
    this.#countStart(queue.starts, queue.rateLimit, undefined)
    if (job.limitKey) this.#countStart(queue.keyStarts, queue.perKey.rateLimit, job.limitKey)
  }

  /** For a new lease, or an expired one that comes back to life. */
  hold(job, lease: string, leaseMs: number) {
    const { concurrency = Infinity, perKey } = this.queue(job.queue)
    const running = this.where((other) => other.queue === job.queue && other.status === 'leased')
    const sharing = (key) => running.filter((other) => job[key] && other[key] === job[key]).length
    assert(running.length < concurrency, `concurrency of a queue exceeded: ${job.id}`)
    assert(sharing('limitKey') < (perKey.concurrency ?? Infinity), `concurrency of a key exceeded: ${job.id}`)
    assert(sharing('orderingKey') === 0, `key out of order: ${job.id} runs beside another`)
    Object.assign(job, { status: 'leased', lease, expiresAt: this.now + leaseMs })
  }

  finish(jobs, status: string) {
    for (const job of jobs) {
      assert(isUnfinished(job), `two outcomes: ${job.id}`)
      Object.assign(job, { status, finishedAt: this.now })
      job.blocksKey = status === 'dead' && job.lease !== undefined && this.queue(job.queue).deadBlocksKey
      if (!job.blocksKey) this.leaveLine(job)
    }
    if (status === 'completed') return
    const orphans = this.where((job) => isUnfinished(job) && job.parents.some((it) => jobs.includes(it)))
    if (orphans.length > 0) this.finish(orphans, 'dead')
  }

  remove(job) {
    job.isGone = true
    this.leaveLine(job)
  }

  leaveLine(job) {
    const queue = this.queue(job.queue)
    queue.line = queue.line.filter((other) => other !== job)
  }

  #lineUp(job, heirOf) {
    if (!job.orderingKey) return
    const { line } = this.queue(job.queue)
    if (line.includes(heirOf)) line[line.indexOf(heirOf)] = job
    // A job that died with its parent blocks its key only if its turn had come, which is not tracked here.
    else if (!heirOf || (heirOf.lease !== undefined && !heirOf.isOutOfLine)) line.push(job)
    else job.isOutOfLine = true
  }

  #countStart(starts, limit, key) {
    if (!limit) return
    const recent = starts.filter((start) => start.key === key && start.at > this.now - limit.perMs)
    assert(recent.length < limit.max, `rate of a ${key ? 'key' : 'queue'} exceeded`)
    starts.push({ at: this.now, key })
  }
}
