import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import { toRecord } from '../../src/topic/records.js'
import { Actor } from './actor.js'
import { LATEST_ARRIVAL_MS } from './broker.js'
import { LostTails } from './lost-tails.js'
import { isUnfinished } from './model.js'
import { QUEUES, TYPES } from './plan.js'
import { Receipts, resultFor } from './receipts.js'
import { drawSettings, operator, producer, reserver, startWorker } from './roles.js'
import { hashOf } from './state-hash.js'
import { World } from './world.js'

const LONGEST_STALL_MS = 2000
const SUSPENSION_MS = 3 * 3_600_000
/** Several times what the slowest limits and the longest delays need. */
const SETTLING_MS = 900_000

/** One run: a storm of faults, then calm, in which every job must settle. Throws with its seed if a rule breaks. */
export async function simulate(seed: number) {
  const world = new World(seed)
  let isOver = false
  play(world).then(() => {
    isOver = true
  }, world.fail)
  await world.timeline.runUntil(() => isOver || world.failure !== undefined).catch(world.fail)
  const { failure, topics, timeline, tally } = world
  if (failure) throw new Error(`SEED=${seed} failed: ${failure.message}`, { cause: failure })
  const trace = createHash('sha256').update(`${timeline.events} events until ${timeline.now}`)
  for (const topic of Object.values(topics)) {
    for (const { timestamp, payload } of topic.all) trace.update(String(timestamp)).update(payload)
  }
  return { tally, trace: trace.digest('hex') }
}

async function play(world: World) {
  const { dice, plan } = world
  const receipts = new Receipts(world)
  const lostTails = new LostTails(world)
  await calmly(world, async (jobs) => {
    for (const queue of QUEUES) if (dice.chance(0.8)) await jobs.configure(queue, drawSettings(world, 0.4))
  })
  // The first worker knows every type. The others may be of an older deploy.
  const workers = Array.from({ length: plan.workers }, (_, nth) => ({
    start: (actor, jobs) =>
      startWorker(actor, jobs, nth === 0 || dice.chance(0.6) ? TYPES : [dice.pick(TYPES)]),
  }))
  const others = [producer, producer, reserver, operator, dice.pick([producer, reserver, operator])]
  const roles = [...workers, ...others.map((round) => ({ round }))]
  const actors = roles.map((role) => new Actor(world, receipts, role))
  await storm(world, actors, lostTails)
  await heal(world)
  receipts.audit()
  // A replica that is cut off by a lost tail may take one long poll to notice.
  if (actors.some(({ awaitedResults }) => awaitedResults > 0)) await world.timeline.sleep(10_000)
  for (const { name, awaitedResults } of actors) assert.equal(awaitedResults, 0, `${name} never got a result`)
  await compareAll(world, actors)
}

async function storm(world: World, actors: Actor[], lostTails: LostTails) {
  const { dice, plan, timeline } = world
  const steps = Math.ceil(plan.stormMs / 100)
  const suspendAt = plan.isSuspended ? dice.between(0, steps) : -1
  world.isStormy = true
  for (let step = 0; step < steps; step++) {
    await timeline.sleep(100)
    const victim = dice.between(0, actors.length - 1)
    if (world.strikes('crash')) actors[victim] = actors[victim].crash()
    else if (world.strikes('restart')) actors[victim] = actors[victim].restart()
    else if (world.strikes('stall')) actors[victim].clock.stall(dice.between(1, LONGEST_STALL_MS))
    if (world.strikes('outage')) world.downUntil = timeline.now + dice.between(1, 1000)
    if (world.strikes('lost tail')) lostTails.strike()
    if (world.strikes('foreign message')) world.topics.jobs.append([toRecord('Not a job')], timeline.now)
    if (step !== suspendAt) continue
    world.count('suspension')
    for (const { clock } of actors) clock.stall(SUSPENSION_MS)
    await timeline.sleep(SUSPENSION_MS)
  }
  world.isStormy = false
}

/** Lifts what holds jobs back on purpose, and then writes nothing: the workers must find their own way. */
async function heal(world: World) {
  const { timeline, observer } = world
  await timeline.sleep(LATEST_ARRIVAL_MS + 2 * LONGEST_STALL_MS)
  await calmly(world, async (jobs) => {
    await jobs.unschedule('timer')
    for (const queue of QUEUES) {
      await jobs.configure(queue, { deadBlocksKey: false })
      await jobs.resume(queue)
    }
  })
  const deadline = timeline.now + SETTLING_MS
  for (
    let left = observer.model.where(isUnfinished);
    left.length > 0;
    left = observer.model.where(isUnfinished)
  ) {
    assert(timeline.now < deadline, `never settled: ${left.map(({ id, status }) => `${id} (${status})`)}`)
    await timeline.sleep(500)
  }
  await timeline.sleep(2000)
}

/** The survivors and a newcomer, who starts from a snapshot, hold the same bytes and can read every body. */
function compareAll(world: World, actors: Actor[]) {
  const { observer } = world
  return calmly(world, async (newcomer) => {
    for await (const { id, state, payload, result } of newcomer.list()) {
      assert.deepEqual(payload, JSON.parse(observer.model.jobs.get(id).body), `${id} has another payload`)
      if (state === 'completed') assert.equal(result, resultFor(id))
    }
    for (const { log } of [newcomer, ...actors.map(({ jobs }) => jobs)]) {
      // Upkeep may still be writing.
      do await log.replica.catchUp()
      while (log.replica.state.position < observer.state.position)
      assert.equal(hashOf(log.replica.state), hashOf(observer.state), 'replicas differ at the end')
      await log.limits.refresh()
      for (const queue of QUEUES) {
        assert.equal(log.limits.of(queue)?.maxDepth, observer.model.queue(queue).maxDepth, 'stale depth cap')
      }
    }
  })
}

/** Runs in a new process, with no faults. */
async function calmly(world: World, use) {
  const { client } = world.newProcess()
  world.isStormy = false
  await use(await client.jobs())
  await client.close()
}
