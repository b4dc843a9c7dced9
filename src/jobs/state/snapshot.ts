import { RowList } from './containers.js'
import { Details } from './details.js'
import { PROFILE, WEIGHT_BITS, WEIGHT_MASK } from './job-table.js'
import type { Ledger } from './ledger.js'
import type { Profile, Traits } from './profiles.js'
import type { Queue, WorkerSighting } from './queue.js'
import type { Starts } from './rate-window.js'
import { NONE } from './rows.js'
import type { ScheduleEntry } from './schedules.js'
import { FrameReader, FrameWriter, SAVED_ROW_BYTES } from './snapshot-frames.js'
import { JobState } from './state.js'
import { tidy } from './time.js'
import type { WriterEntry } from './writers.js'

// Replicas that applied the same messages write the same bytes, however they got there. So a snapshot lists jobs
// in the order of their containers and numbers profiles as it meets them, and no slot ever shows.

type QueueFields = Pick<Queue, 'settings' | 'isConfigured' | 'paused' | 'totals' | 'recentErrors'>

/** Entries from `worker` to `keyStarts` belong to the queue before them. */
type Entry =
  | ['log', Pick<JobState, 'last' | 'now' | 'arrivals' | 'skipped' | 'sweptAt'>, jobs: number, keys: number]
  | ['ledger', Ledger]
  | ['writer', string, WriterEntry]
  | ['schedule', string, ScheduleEntry]
  | ['source', string, readonly [number, number]]
  | ['queue', string, QueueFields]
  | ['worker', string, WorkerSighting]
  | ['lane', string]
  | ['gate', string]
  | ['starts', Starts]
  | ['keyStarts', Starts]
  | ['profile', queue: string, Traits]
  | ['details', row: number, Details]

/** Roughly. */
export function snapshotBytes({ jobs, idempotencyKeys, profiles }: JobState): number {
  return (jobs.size + idempotencyKeys.size) * SAVED_ROW_BYTES + (jobs.attachmentCount + profiles.size) * 200
}

/** The state must not change until the last frame is taken. */
export function* saveState(state: JobState): Generator<Uint8Array> {
  const frame = new FrameWriter()
  const add = (entry: Entry): void => frame.addEntry(entry)
  for (const entry of entriesOf(state)) {
    add(entry)
    if (frame.isFull) yield frame.flush()
  }
  const { jobs, idempotencyKeys } = state
  const numbers = new Map<Profile, number>()
  for (const queue of state.queues.values()) {
    for (const container of queue.containers()) {
      for (let slot = container.first; slot !== NONE; slot = container.after(slot)) {
        const profile = state.profileOf(slot)
        let number = numbers.get(profile)
        if (number === undefined) {
          const { type, maxAttempts, orderingKey, limitKey } = profile
          add(['profile', queue.name, { type, maxAttempts, orderingKey, limitKey }])
          number = numbers.size
          numbers.set(profile, number)
        }
        const details = jobs.attachment(slot)
        if (details) add(['details', frame.jobRows, details])
        frame.addRow('job', jobs, slot, (number << WEIGHT_BITS) | (jobs.get(slot, PROFILE) & WEIGHT_MASK))
        if (frame.isFull) yield frame.flush()
      }
    }
  }
  for (const [number, { keys }] of [...state.queues.values()].entries()) {
    for (let slot = keys.first; slot !== NONE; slot = keys.after(slot)) {
      frame.addRow('key', idempotencyKeys, slot, number)
      if (frame.isFull) yield frame.flush()
    }
  }
  yield frame.flush()
}

function* entriesOf(state: JobState): Generator<Entry> {
  const { last, now, arrivals, skipped, sweptAt } = state
  yield ['log', { last, now, arrivals, skipped, sweptAt }, state.jobs.size, state.idempotencyKeys.size]
  yield ['ledger', state.ledger]
  for (const entry of state.writers.entries) yield ['writer', ...entry]
  for (const entry of state.schedules.entries) yield ['schedule', ...entry]
  for (const entry of state.sources) yield ['source', ...entry]
  for (const queue of state.queues.values()) {
    const { settings, isConfigured, paused, totals, recentErrors, keyLimits } = queue
    yield ['queue', queue.name, { settings, isConfigured, paused, totals, recentErrors }]
    for (const entry of queue.workers) yield ['worker', ...entry]
    for (const key of queue.lanes.keys()) yield ['lane', key]
    for (const key of keyLimits.gates.keys()) yield ['gate', key]
    for (const starts of queue.rate.starts.toArray()) yield ['starts', starts]
    for (const starts of keyLimits.window.starts.toArray()) yield ['keyStarts', starts]
  }
}

/** Builds a state from a snapshot's frames, in their order. */
export class StateLoader {
  readonly #state = new JobState()
  readonly #queues: Queue[] = []
  readonly #profiles: Profile[] = []
  readonly #details = new Map<number, Details>()

  add(bytes: Uint8Array): void {
    const frame = new FrameReader<Entry>(bytes)
    for (const entry of frame.entries) this.#addEntry(entry)
    const { jobs, idempotencyKeys } = this.#state
    for (let row = 0; row < frame.jobRows; row++) {
      const slot = frame.copyRow(row, jobs)
      const profile = this.#profiles[frame.lastWord(row) >>> WEIGHT_BITS] as Profile
      jobs.set(slot, PROFILE, (profile.number << WEIGHT_BITS) | (frame.lastWord(row) & WEIGHT_MASK))
      profile.jobs++
      profile.queue.put(slot, jobs.place(slot))
      const details = this.#details.size > 0 ? this.#details.get(row) : undefined
      if (details) jobs.attach(slot, Object.assign(new Details(), details))
      if (details?.debounceKey !== undefined) profile.queue.debounced.set(details.debounceKey, slot)
    }
    for (let row = frame.jobRows; row < frame.rows; row++) {
      this.#queues[frame.lastWord(row)]?.keys.push(frame.copyRow(row, idempotencyKeys))
    }
    this.#details.clear()
  }

  finish(): JobState {
    for (const queue of this.#queues) this.#state.touch(queue)
    tidy(this.#state)
    return this.#state
  }

  #addEntry(entry: Entry): unknown {
    const state = this.#state
    const queue = this.#queues.at(-1) as Queue
    switch (entry[0]) {
      case 'log':
        state.jobs.makeRoom(entry[2])
        state.idempotencyKeys.makeRoom(entry[3])
        return Object.assign(state, entry[1])
      case 'ledger':
        return Object.assign(state.ledger, entry[1])
      case 'writer':
        return state.writers.entries.set(entry[1], entry[2])
      case 'schedule':
        return state.schedules.set(entry[1], entry[2])
      case 'source':
        return state.sources.set(entry[1], entry[2])
      case 'queue':
        return this.#queues.push(Object.assign(state.queue(entry[1]), entry[2]))
      case 'worker':
        return queue.workers.set(entry[1], entry[2])
      case 'lane':
        return queue.lanes.set(entry[1], new RowList(state.jobs))
      case 'gate':
        return queue.keyLimits.gate(entry[1])
      case 'starts':
        return queue.rate.add(...entry[1])
      case 'keyStarts':
        return queue.keyLimits.addStarts(...entry[1])
      case 'profile':
        return this.#profiles.push(state.profiles.intern(state.queue(entry[1]), entry[2]))
      case 'details':
        return this.#details.set(entry[1], entry[2])
    }
  }
}
