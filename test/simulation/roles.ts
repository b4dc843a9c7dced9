import assert from 'node:assert/strict'
import { batchHandler, PermanentFailure, RetryLater } from '../../src/index.js'
import { QUEUES, TYPES } from './plan.js'
import { resultFor } from './receipts.js'

// What the processes do, through the public API alone. Each role is one round, which is repeated while the storm
// lasts. A worker goes on by itself.

const KEYS = ['ann', 'bob', 'cy']

function drawRequest({ world, receipts }, siblings: number) {
  const { dice, plan } = world
  const feature = (name, make) => dice.maybe(plan.features[name], make)
  const parent = () => (siblings > 0 ? dice.between(0, siblings - 1) : dice.pick(receipts.ids.slice(-8)))
  world.count('request')
  return {
    queue: dice.pick(QUEUES),
    type: dice.pick(TYPES),
    payload: { tag: world.tally.request, pad: 'x'.repeat(dice.chance(0.3) ? plan.padBytes : 0) },
    priority: dice.maybe(0.3, () => dice.between(0, 9)),
    maxAttempts: dice.maybe(0.3, () => dice.between(1, 4)),
    ...feature('delay', () =>
      dice.pick([
        { delayMs: dice.between(1, dice.pick([500, 500, 70_000])) },
        { scheduledAt: world.timeline.now + dice.between(-500, 2000) },
      ]),
    ),
    idempotencyKey: feature('idempotencyKey', () => `key-${dice.between(1, 12)}`),
    orderingKey: feature('orderingKey', () => dice.pick(KEYS)),
    limitKey: feature('limitKey', () => dice.pick(KEYS)),
    debounceKey: feature('debounceKey', () => dice.pick(KEYS)),
    after: feature('after', () => [parent(), parent()].filter((it) => it !== undefined)),
  }
}

export async function producer(actor, jobs) {
  const { dice } = actor.world
  const method = dice.pick(['enqueue', 'enqueueBatch', 'enqueueAtomic'])
  const requests = Array.from({ length: method === 'enqueue' ? 1 : dice.between(1, 5) }, (_, nth) =>
    drawRequest(actor, method === 'enqueueAtomic' ? nth : 0),
  )
  const options = { signal: actor.impatience() }
  const answers = await jobs[method](method === 'enqueue' ? requests[0] : requests, options).catch(
    (error) => {
      actor.receipts.failed(requests, error)
      throw error
    },
  )
  for (const [nth, answer] of [answers].flat().entries()) actor.receipts.enqueued(requests[nth], answer)
  await actor.sleep(dice.between(0, 600))
}

async function handle(actor, job) {
  const { world } = actor
  const { dice } = world
  world.check(() => actor.receipts.delivered(job))
  if (dice.chance(0.1)) void job.progress(job.attempt)
  const parentResults = await job.parentResults()
  for (const [nth, result] of parentResults.entries()) {
    // They may be gone if the lease is.
    if (result !== undefined) world.check(() => assert.equal(result, resultFor(job.after[nth])))
  }
  await actor.sleep(dice.between(0, dice.pick([0, 50, 50, 900])))
  if (!world.isStormy || !dice.chance(world.plan.features.failure)) return resultFor(job.id)
  throw dice.pick([
    new RetryLater(),
    new RetryLater({ afterMs: dice.between(0, 400), countAttempt: dice.chance(0.5) }),
    new PermanentFailure('No use'),
  ])
}

export function startWorker(actor, jobs, types = TYPES) {
  const { world, receipts } = actor
  const { dice } = world
  const handlers = {
    plain: (job) => handle(actor, job),
    batched: batchHandler(
      (batch) => Promise.all(batch.map((job) => handle(actor, job).catch((error) => error))),
      {
        maxJobs: 3,
      },
    ),
  }
  jobs
    .worker({
      name: actor.name,
      queues: QUEUES,
      handlers: Object.fromEntries(types.map((type) => [type, handlers[type]])),
      concurrency: dice.between(1, 4),
      prefetch: dice.pick([0, 0, 2]),
      leaseMs: dice.pick([400, 1500]),
      timeoutMs: dice.maybe(0.2, () => 600),
    })
    .on('completed', (job) => world.check(() => receipts.completed(job)))
    .on('leaseLost', () => world.count('lost lease'))
    .on('error', (error) => world.observer.sawError(error))
}

export async function reserver(actor, jobs) {
  const { dice } = actor.world
  const reserved = await jobs.reserve({
    queues: [dice.pick(QUEUES)],
    maxJobs: dice.between(1, 3),
    leaseMs: dice.between(20, 500),
    waitMs: dice.pick([0, 500]),
    signal: actor.impatience(),
  })
  for (const job of reserved) actor.receipts.delivered(job)
  for (const job of reserved) {
    await actor.sleep(dice.between(0, 300))
    if (dice.chance(0.3)) await job.extend(dice.between(20, 500))
    await dice.pick([
      () => job.ack(resultFor(job.id)).then(() => actor.receipts.completed(job)),
      () => job.nack({ retry: dice.pick(['default', 'dead-letter', { afterMs: 100 }]) }),
      () => job.release(),
      () => {},
    ])()
  }
  await actor.sleep(dice.between(0, 300))
}

export function drawSettings({ dice, plan }, share: number) {
  const setting = (make) => dice.maybe(share, make)
  const limit = (make) => setting(() => (dice.chance(0.25) ? null : make()))
  const throttle = () => ({
    concurrency: limit(() => dice.between(1, 3)),
    rateLimit: limit(() => ({ max: dice.between(1, 4), perMs: dice.pick([100, 400, 1000]) })),
  })
  return {
    ...throttle(),
    perKey: dice.chance(0.1) ? null : throttle(),
    maxDepth: limit(() => dice.between(3, 25)),
    backoff: { initialBackoffMs: 100 },
    deadBlocksKey: setting(() => dice.chance(0.6)),
    dedupWindowMs: plan.isSuspended ? undefined : setting(() => dice.pick([300, 3000])),
    keepCompletedCount: setting(() => dice.pick([0, 3, 20])),
    keepCompletedMs: setting(() => dice.pick([200, 5000])),
    keepDeadMs: setting(() => dice.pick([700, 60_000])),
  }
}

function awaitResult(actor, jobs, id) {
  const { world } = actor
  actor.awaitedResults++
  jobs
    .result(id)
    .then((result) => world.check(() => assert.equal(result, resultFor(id))))
    .catch((error) => world.observer.sawError(error))
    .finally(() => actor.awaitedResults--)
}

export async function operator(actor, jobs) {
  const { world, receipts } = actor
  const { dice } = world
  const queue = dice.pick(QUEUES)
  const id = dice.pick(receipts.ids.slice(-15)) ?? 'unknown'
  const timing = dice.chance(0.1) ? { cron: '* * * * * *' } : { everyMs: dice.pick([400, 900]) }
  const job = { queue, type: 'plain', payload: {}, orderingKey: dice.maybe(0.5, () => 'ann') }
  const reconfigure = () => jobs.configure(queue, drawSettings(world, 0.4))
  await dice.pick([
    reconfigure,
    reconfigure,
    () => jobs.pause(queue).then(() => actor.sleep(200).then(() => jobs.resume(queue))),
    () => jobs.cancel(id),
    () => jobs.cancel({ queue, limit: 4 }),
    () => jobs.replay({ queue, limit: 3 }, { keep: dice.chance(0.4) }),
    () => jobs.discard({ queue, limit: 1 }),
    () => jobs.schedule('timer', { ...timing, job, catchUp: dice.between(1, 3) }),
    () => (dice.chance(0.3) ? jobs.unschedule('timer') : jobs.explain(queue)),
    () => jobs.get(id).then((it) => it?.state === 'completed' && assert.equal(it.result, resultFor(id))),
    () => jobs.compact(),
    () => awaitResult(actor, jobs, id),
  ])()
  await actor.sleep(dice.between(0, 400))
}
