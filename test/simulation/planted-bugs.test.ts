import { afterEach, expect, test, vi } from 'vitest'
import { Writer } from '../../src/jobs/log/writer.js'
import * as dependencies from '../../src/jobs/state/dependencies.js'
import { IdempotencyKeys } from '../../src/jobs/state/idempotency.js'
import { KeyLimits } from '../../src/jobs/state/key-limits.js'
import { Ledger } from '../../src/jobs/state/ledger.js'
import { advance } from '../../src/jobs/state/lifecycle.js'
import * as ordering from '../../src/jobs/state/ordering.js'
import { Queue } from '../../src/jobs/state/queue.js'
import { RateWindow } from '../../src/jobs/state/rate-window.js'
import { Schedules } from '../../src/jobs/state/schedules.js'
import { StateLoader } from '../../src/jobs/state/snapshot.js'
import { Writers } from '../../src/jobs/state/writers.js'
import { pinTheMachine } from './seeds.js'
import { simulate } from './simulate.js'

pinTheMachine()
afterEach(() => vi.restoreAllMocks())

const MOST_SEEDS = 40

/** `bug` gets the real function, bound, then the object that it was called on and the arguments. */
function plant(owner, name, bug) {
  const real = owner[name]
  vi.spyOn(owner, name).mockImplementation(function (...args) {
    return bug(real.bind(this), this, ...args)
  })
}

function plantGetter(owner, name, bug) {
  vi.spyOn(owner, name, 'get').mockImplementation(function () {
    return bug(this)
  })
}

test.each([
  {
    bug: 'a repeated message is applied again',
    verdict: /applied twice/,
    plant: () => plant(Writers.prototype, 'hasSeen', () => false),
  },
  {
    bug: 'an enqueue is acknowledged though its append failed',
    verdict: /acknowledged and never made/,
    plant: () =>
      plant(Writer.prototype, 'write', (write, _, drafts, options) =>
        options?.blind ? write(drafts, options).catch(() => []) : write(drafts, options),
      ),
  },
  {
    bug: 'idempotency keys are forgotten',
    verdict: /idempotency key not honoured/,
    plant: () => plant(IdempotencyKeys.prototype, 'jobFor', () => undefined),
  },
  {
    bug: "a queue's concurrency is ignored",
    verdict: /concurrency of a queue exceeded/,
    plant: () =>
      plantGetter(Queue.prototype, 'room', ({ paused, settings, rate }) =>
        paused ? 0 : Math.max(0, (settings.rateLimit?.max ?? Infinity) - rate.total),
      ),
  },
  {
    bug: 'a rate window lets go of starts too soon',
    verdict: /rate of a (key|queue) exceeded/,
    plant: () => plant(RateWindow.prototype, 'slide', (slide, _, time) => slide(time + 50)),
  },
  {
    bug: "a key's limit overlooks the jobs that are running",
    verdict: /concurrency of a key exceeded/,
    plant: () => plant(KeyLimits.prototype, 'hasRoom', (hasRoom, _, gate) => hasRoom({ ...gate, leased: 0 })),
  },
  {
    bug: 'an ordering key passes to the newest job',
    verdict: /key out of order/,
    plant: () =>
      plant(ordering, 'passKeyOn', (passKeyOn, _, queue, key) => {
        const lane = queue.lanes.get(key)
        if (lane.size < 2) return passKeyOn(queue, key)
        const second = lane.after(lane.first)
        queue.take(second)
        advance(queue.state, second)
      }),
  },
  {
    bug: 'a child overlooks one of its parents',
    verdict: /child before its parents/,
    plant: () =>
      plant(dependencies, 'joinFamily', (joinFamily, _, state, slot, parents) =>
        joinFamily(state, slot, parents.slice(1)),
      ),
  },
  {
    bug: "each worker's copy of a tick counts",
    verdict: /tick fired twice/,
    plant: () =>
      plant(Schedules.prototype, 'fire', (fire, _, op, ...rest) => fire(op, ...rest) ?? (() => true)),
  },
  {
    bug: 'a snapshot loads without its writers',
    verdict: /replicas differ|differs from the state here/,
    plant: () =>
      plant(StateLoader.prototype, 'finish', (finish) => {
        const state = finish()
        state.writers.entries.clear()
        return state
      }),
  },
  {
    bug: 'a trim takes payloads that are still needed',
    verdict: /is not at offset/,
    plant: () => plantGetter(Ledger.prototype, 'floor', ({ checkpoints }) => checkpoints[0]?.position ?? 0),
  },
  {
    bug: 'an idle worker never wakes for a delayed job',
    verdict: /never settled/,
    plant: () => plantGetter(Queue.prototype, 'deadline', () => Infinity),
  },
])('it is caught when $bug', async ({ plant, verdict }) => {
  plant()
  // A bug may trip another check first, so the search goes on to the one that names it.
  let message = 'Nothing was caught'
  for (let seed = 1; seed <= MOST_SEEDS && !verdict.test(message); seed++) {
    await simulate(seed).catch((error) => {
      message = error.message
      expect(message).toContain(`SEED=${seed} failed`)
    })
    // A spy keeps the arguments of every call.
    vi.clearAllMocks()
  }
  expect(message).toMatch(verdict)
})
