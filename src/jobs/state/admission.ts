import { counterOf } from '../format/ids.js'
import type { Exception, Op, Run } from '../format/ops.js'
import type { Context } from './context.js'
import { debounce } from './debounce.js'
import { joinFamily } from './dependencies.js'
import { digestOf } from './idempotency.js'
import { Judgement } from './judgement.js'
import { STEP_COST } from './ledger.js'
import { advance, finish } from './lifecycle.js'
import { joinLane } from './ordering.js'
import type { JobState } from './state.js'

export function enqueue(state: JobState, op: Op<'enqueue'>, context: Context): Exception[] {
  if (!op.conditional) {
    let index = 0
    for (const run of op.runs) {
      store(state, run, context, index)
      index += run.count
    }
    return []
  }
  const { accepted, exceptions, bridgedTo } = new Judgement(state, op)
  if (op.atomic && exceptions.some((exception) => 'rejection' in exception)) return exceptions
  for (const [index, run] of accepted) {
    const { queue, idempotencyKey } = run.spec
    if (idempotencyKey !== undefined) {
      state.idempotencyKeys.remember(state.queue(queue), digestOf(queue, idempotencyKey), run.id)
    }
    store(state, run, context, index)
  }
  if (op.source !== undefined && bridgedTo) state.sources.set(op.source, bridgedTo)
  return exceptions
}

/** Makes the jobs of a run. `inheritsKey` is for one that takes over the ordering key of a dead job. */
export function store(
  state: JobState,
  run: Run,
  context: Context,
  firstBody: number,
  inheritsKey = false,
): void {
  const { jobs, now } = state
  const { spec } = run
  const { type, orderingKey, limitKey = orderingKey } = spec
  const queue = state.queue(spec.queue)
  const { priority = queue.settings.priority, maxAttempts = queue.settings.maxAttempts } = spec
  const profile = state.profiles.intern(queue, { type, maxAttempts, orderingKey, limitKey })
  const dueAt = Math.max(spec.scheduledAt ?? 0, now + (spec.delayMs ?? 0))
  const { high, low } = jobs.origin.read(run.id)
  const firstCounter = counterOf(run.id)
  profile.jobs += run.count
  queue.totals.enqueued += run.count
  state.ledger.replayCost += STEP_COST * run.count
  for (let nth = 0; nth < run.count; nth++) {
    const slot = jobs.add(high, low, firstCounter + nth)
    jobs.initialise(slot, priority, profile.number)
    jobs.setPayload(slot, context.body(firstBody + nth))
    jobs.setTime(slot, dueAt)
    const parent = spec.after && joinFamily(state, slot, spec.after)
    if (orderingKey === undefined || inheritsKey) advance(state, slot)
    else joinLane(queue, orderingKey, slot)
    if (parent) finish(state, slot, { type: 'dead', at: now, cause: 'dependency-failed', parent })
    else if (spec.debounceKey !== undefined) debounce(queue, spec.debounceKey, slot)
  }
}
