import { createHash } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'millrace'
import { eventually } from '../support/eventually.js'
import { Cast, QUEUE, TOPIC } from './cast.js'
import { check } from './checker.js'
import { lasting, STAGES } from './stages.js'

const WRITERS = ['producer', 'background-producer', 'enqueuer']
const READERS = ['consumer', 'worker']
const RECOVERY_MS = 60_000
const BETWEEN_FAULTS_MS = 3000

function seededRandom(seed) {
  let draws = 0
  return () => createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() / 2 ** 32
}

/** Waits until someone in each role has got more done. Gives the roles in which nobody has. */
async function stuckAmong(cast, roles, timeoutMs) {
  const before = new Map(cast.playing(...roles).map((actor) => [actor, actor.progress]))
  const hasMoved = (role) => cast.playing(role).some((actor) => actor.progress > (before.get(actor) ?? 0))
  await eventually(() => roles.every(hasMoved), timeoutMs)
  return roles.filter((role) => !hasMoved(role))
}

function faultsFor(cast, role) {
  const signal = (actor, name) => () => actor?.child.kill(name)
  const victim = (pick) => cast.playing(role).at(Math.floor(pick * cast.playing(role).length))
  return {
    async [`kill ${role}`]({ pick }) {
      if (victim(pick)) await cast.kill(victim(pick))
      cast.start(role)
    },
    [`pause ${role}`]: (draw) =>
      lasting(signal(victim(draw.pick), 'SIGSTOP'), signal(victim(draw.pick), 'SIGCONT'))(draw),
  }
}

/** Strikes in rounds, each of all the faults in a new order, until the time is up. The first round is never cut short. */
async function strike(cast, { faults, roles }, random, endAt) {
  for (let round = 0; Object.keys(faults).length > 0; round++) {
    const shuffled = Object.keys(faults)
      .map((name) => ({ name, place: random(), pick: random(), durationMs: 1100 + random() * 700 }))
      .sort((a, b) => a.place - b.place)
    for (const { name, pick, durationMs } of shuffled) {
      if (round > 0 && Date.now() > endAt) return
      cast.history.push({ type: 'fault', name })
      await faults[name]({ pick, durationMs, actors: cast.actors })
      // A fault proves little unless work is under way when it strikes.
      await stuckAmong(cast, roles, BETWEEN_FAULTS_MS)
      await sleep(pick * 500)
    }
  }
}

/** Once the writers have stopped, lets the readers catch up, and adds what the broker holds to the history. */
async function audit(history, url, promises) {
  const client = await connect(url, { retry: { maxAttempts: 10 } })
  try {
    for await (const { value, partition, offset } of (await client.topic(TOPIC)).read({ follow: false })) {
      history.push({ type: 'stored', id: value, partition, offset })
    }
    const jobs = await client.jobs()
    const isDrained = async () => {
      const { ready, scheduled, blocked, leased } = await jobs.counts(QUEUE)
      return (
        ready + scheduled + blocked + leased === 0 &&
        check(history, promises).every(({ kind }) => kind !== 'lost')
      )
    }
    await eventually(isDrained, RECOVERY_MS, 500)
    for await (const { id, state } of jobs.list({ queue: QUEUE })) {
      if (state !== 'completed') history.push({ type: 'unfinished', jobId: id, state })
    }
  } finally {
    await client.close()
  }
}

async function play(cast, stage, promises, { seconds, seed }) {
  const roles = [...WRITERS, ...READERS]
  const stuck = async (when) =>
    (await stuckAmong(cast, roles, RECOVERY_MS)).map((role) => ({
      kind: 'stuck',
      detail: `no ${role} got anything done ${when}\n${cast.playing(role)[0]?.stderr ?? ''}`,
    }))
  for (const role of [...roles, ...READERS]) cast.start(role)
  const stuckAtFirst = await stuck('before any fault')
  if (stuckAtFirst.length > 0)
    return [...check(cast.history, promises).filter(({ kind }) => kind === 'crashed'), ...stuckAtFirst]

  // The broker and each role suffer side by side, so that faults overlap.
  const endAt = Date.now() + seconds * 1000
  const tracks = [
    { faults: stage.faults, roles },
    ...roles.map((role) => ({ faults: faultsFor(cast, role), roles: [role] })),
  ]
  const struck = await Promise.allSettled(
    tracks.map((track, index) => strike(cast, track, seededRandom(`${seed} ${index}`), endAt)),
  )
  for (const { status, reason } of struck) if (status === 'rejected') throw reason

  const stuckAtLast = await stuck('after the last fault')
  await Promise.all(cast.playing(...WRITERS).map((actor) => cast.dismiss(actor)))
  await audit(cast.history, stage.url, promises)
  await Promise.all(cast.playing(...READERS).map((actor) => cast.dismiss(actor)))
  return [...stuckAtLast, ...check(cast.history, promises)]
}

/** Runs the campaign on one broker. Resolves with `{ history, findings, note }`. */
export async function runCampaign(broker, options) {
  const { promises, start } = STAGES[broker]
  const stage = await start(options)
  const cast = new Cast(stage.url)
  const killAll = () => Promise.all([...cast.actors].map((actor) => cast.kill(actor)))
  // A paused actor would not notice that we are gone.
  process.on('exit', killAll)
  try {
    const findings = await play(cast, stage, promises, options)
    return { history: cast.history, findings, note: stage.note }
  } finally {
    process.off('exit', killAll)
    await killAll()
    await stage.stop()
  }
}
