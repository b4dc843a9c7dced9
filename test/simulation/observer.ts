import assert from 'node:assert/strict'
import { MillraceError, UnreadableData } from '../../src/base/errors.js'
import { JobMessage, tokenOf } from '../../src/jobs/format/message.js'
import { bodyCount } from '../../src/jobs/format/ops.js'
import { statusOf } from '../../src/jobs/operate/selection.js'
import { applyMessage } from '../../src/jobs/state/apply.js'
import { NONE } from '../../src/jobs/state/rows.js'
import { JobState } from '../../src/jobs/state/state.js'
import { isUnfinished } from './model.js'
import { Rules } from './rules.js'
import { hashOf } from './state-hash.js'
import type { World } from './world.js'

/** Replicas are compared at every so many offsets, besides each checkpoint and the end. */
const COMPARE_EVERY = 16
const WRITER_MEMORY_MS = 2 * 3_600_000
const STATUSES = { ready: 'waiting', scheduled: 'waiting', blocked: 'waiting' }

/** Sees each message as the broker stores it. Its own replica never loads a snapshot, and only supplies verdicts. */
export class Observer {
  state: JobState
  /** Each job made, leased or completed, in this history or one that was lost. */
  readonly ever = { made: new Map(), leased: new Map(), completed: new Map() }
  readonly #world: World
  readonly #hashes = new Map<string, string>()
  #rules: Rules
  #writers: Map<string, { sequence: number; seenAt: number }>

  constructor(world: World) {
    this.#world = world
    this.startOver()
    world.topics.jobs.onStored = (record) => world.check(() => this.#follow(record, true))
  }

  get model() {
    return this.#rules.model
  }

  /** After the log has lost its tail. */
  startOver() {
    let isNews = false
    this.state = new JobState()
    this.#writers = new Map()
    this.#rules = new Rules((what, job) => {
      if (!isNews) return
      this.ever[what].set(job.id, [...(this.ever[what].get(job.id) ?? []), { ...job }])
      this.#world.count(what)
    })
    for (const record of this.#world.topics.jobs.all) this.#follow(record, false)
    isNews = true
  }

  /** A call may fail for the broker's sake or be refused, but never from a bug or for damage. */
  sawError(error) {
    const isExpected =
      error instanceof MillraceError &&
      !(error instanceof UnreadableData) &&
      !['INTERNAL', 'INVALID_OPTION'].includes(error.code)
    if (!isExpected) this.#world.fail(error)
    else if (error.cause instanceof Error && error.cause.name !== 'AbortError') this.sawError(error.cause)
  }

  compare(state: JobState) {
    const expected = this.#hashes.get(JSON.stringify(state.last))
    if (!expected) return
    this.#world.count('comparison')
    assert.equal(hashOf(state), expected, `replicas differ at offset ${state.last.offset}`)
  }

  #follow(record, isNews: boolean) {
    const { state } = this
    const message = JobMessage.decode(record.payload)
    const before = message && state.writers.verdictsOf(message)
    const isRemembered = message?.ops.some(({ op }) => op === 'abandon') && this.#memoryAt(record.timestamp)
    applyMessage(state, record)
    if (message) {
      const verdicts = state.writers.verdictsOf(message)
      if (this.#isNew(message, record.timestamp, verdicts !== before)) {
        this.#rules.apply(this.#recordsOf(message, verdicts, isRemembered), record.timestamp)
        if (isNews) for (const { op } of message.ops) this.#world.count(`${op} record`)
        this.#checkJobs()
      }
    }
    if (isNews && record.offset % COMPARE_EVERY === 0)
      this.#hashes.set(JSON.stringify(state.last), hashOf(state))
  }

  #isNew(message, now: number, wasApplied: boolean) {
    const known = this.#writers.get(message.writer)
    const isRepeat = known?.sequence >= message.sequence
    if (!isRepeat) assert(wasApplied, `a new message was ignored: ${tokenOf(message)}`)
    else if (now - known.seenAt < WRITER_MEMORY_MS) assert(!wasApplied, `applied twice: ${tokenOf(message)}`)
    if (!wasApplied) return false
    this.#writers.set(message.writer, { sequence: message.sequence, seenAt: now })
    for (const { op, lease } of message.ops) {
      if (op !== 'abandon') continue
      const [writer, sequence] = lease.split('-')
      const highest = Math.max(Number(sequence), this.#writers.get(writer)?.sequence ?? 0)
      this.#writers.set(writer, { sequence: highest, seenAt: now })
    }
    return true
  }

  /** Whether a token's writer is still known. One that has been silent for long may go at any moment. */
  #memoryAt(now: number) {
    const kept = new Set(this.state.writers.entries.keys())
    const silent = [...this.#writers].filter(
      ([writer, { seenAt }]) => now - seenAt > WRITER_MEMORY_MS && !kept.has(writer),
    )
    return (token) => !silent.some(([writer]) => token.startsWith(writer))
  }

  #recordsOf(message, verdicts, isRemembered) {
    const exists = (id) => this.state.jobs.slotOf(id) !== NONE
    let nextBody = 0
    return message.ops.map((op, index) => {
      const bodies = Array.from({ length: bodyCount(op) }, () => message.text(nextBody++))
      return { ...op, bodies, verdict: verdicts[index], token: tokenOf(message), index, exists, isRemembered }
    })
  }

  #checkJobs() {
    const { jobs } = this.state
    let kept = 0
    for (const job of this.model.jobs.values()) {
      if (job.isForgotten) continue
      const slot = jobs.slotOf(job.id)
      if (slot === NONE) {
        if (!this.#mayBeForgotten(job)) assert.fail(`lost: ${job.id}, which is ${job.status}`)
        job.isForgotten = true
        continue
      }
      kept++
      const status = STATUSES[statusOf(jobs, slot)] ?? statusOf(jobs, slot)
      const expected = job.isGone ? 'gone' : job.status
      if (status !== expected) assert.fail(`${job.id} is ${status} and should be ${expected}`)
      if ((jobs.attachment(slot)?.attempt ?? 0) !== job.attempt) assert.fail(`miscounted attempts: ${job.id}`)
    }
    assert.equal(jobs.size, kept, 'the state holds a job that nobody made')
  }

  #mayBeForgotten(job) {
    const { model } = this
    if (isUnfinished(job) || job.status === 'dead') return job.isGone
    if (model.where((child) => isUnfinished(child) && child.parents.includes(job)).length > 0) return false
    const { keepCompletedMs, keepCompletedCount } = model.queue(job.queue).leastKept
    const since = model.where(
      (it) => it.queue === job.queue && it.status !== 'dead' && it.finishedAt >= job.finishedAt,
    )
    return job.finishedAt + keepCompletedMs <= model.now || since.length > keepCompletedCount
  }
}
