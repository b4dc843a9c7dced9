import { idAfter } from '../format/ids.js'
import type { Exception, Op, Run } from '../format/ops.js'
import type { JobSpec, Rejection } from '../format/spec.js'
import { replaceable } from './debounce.js'
import { digestOf } from './idempotency.js'
import { NONE } from './rows.js'
import type { JobState } from './state.js'

/** A later timestamp is a new message whatever its offset, since the topic may have been made anew. */
function isBridged(state: JobState, source: string, [timestamp, offset]: readonly [number, number]): boolean {
  const [lastTimestamp, lastOffset] = state.sources.get(source) ?? [-1, -1]
  return timestamp < lastTimestamp || (timestamp === lastTimestamp && offset <= lastOffset)
}

function scoped(queue: string, key: string): string {
  return `${queue.length}:${queue}${key}`
}

/** Decides about each job of a conditional enqueue as if those before it were stored. It changes nothing. */
export class Judgement {
  readonly accepted: [index: number, run: Run][] = []
  readonly exceptions: Exception[] = []
  bridgedTo: Run['source']
  readonly #state: JobState
  /** For each job so far that was not refused, the id that stands for it. */
  readonly #ids = new Map<string, string>()
  readonly #keys = new Map<string, string>()
  readonly #added = new Map<string, number>()
  readonly #debounced = new Set<string>()

  constructor(state: JobState, { runs, source }: Op<'enqueue'>) {
    this.#state = state
    let index = 0
    for (const run of runs) {
      for (let nth = 0; nth < run.count; nth++, index++) {
        if (source !== undefined && run.source && isBridged(state, source, run.source)) {
          this.exceptions.push({ index, repeat: true })
          continue
        }
        const exception = this.#judge(index, idAfter(run.id, nth), run.spec)
        if (exception) this.exceptions.push(exception)
        // A bridge goes on from the refused message, so none after it may be stored.
        if (source !== undefined && exception && 'rejection' in exception) return
        this.bridgedTo = run.source
      }
    }
  }

  #judge(index: number, id: string, spec: JobSpec): Exception | undefined {
    // Jobs with keys may be repeated for longer than their writer is remembered.
    if (this.#state.jobs.slotOf(id) !== NONE) return undefined
    const { queue, idempotencyKey } = spec
    const key = idempotencyKey === undefined ? undefined : scoped(queue, idempotencyKey)
    const duplicateOf =
      key &&
      (this.#keys.get(key) ??
        this.#state.idempotencyKeys.jobFor(digestOf(queue, idempotencyKey as string), this.#state.now))
    if (duplicateOf) {
      this.#ids.set(id, duplicateOf)
      return { index, duplicateOf }
    }
    const after = spec.after && [...new Set(spec.after.map((parent) => this.#ids.get(parent) ?? parent))]
    const rejection = this.#unknownParent(after) ?? this.#takeRoom(spec)
    if (rejection) return { index, rejection }
    this.#ids.set(id, id)
    if (key) this.#keys.set(key, id)
    this.accepted.push([index, { id, count: 1, spec: after ? { ...spec, after } : spec }])
    return undefined
  }

  #unknownParent(parents: readonly string[] | undefined): Rejection | undefined {
    const actual = parents?.find((id) => !this.#ids.has(id) && this.#state.jobs.slotOf(id) === NONE)
    if (actual === undefined) return undefined
    return {
      kind: 'UnknownParent',
      message: `after names ${actual}, which is not a known job`,
      field: 'after',
      actual,
    }
  }

  #takeRoom({ queue: name, debounceKey }: JobSpec): Rejection | undefined {
    const queue = this.#state.queues.get(name)
    const limit = queue?.settings.maxDepth
    if (!queue || limit === undefined || replaceable(queue, debounceKey) !== undefined) return undefined
    const key = debounceKey === undefined ? undefined : scoped(name, debounceKey)
    if (key && this.#debounced.has(key)) return undefined
    const added = this.#added.get(name) ?? 0
    const actual = queue.depth + added
    if (actual >= limit) {
      const message = `queue ${JSON.stringify(name)} holds ${actual} unfinished jobs and its maxDepth is ${limit}`
      return { kind: 'QueueFull', message, field: 'queue', limit, actual }
    }
    this.#added.set(name, added + 1)
    if (key) this.#debounced.add(key)
    return undefined
  }
}
