export type DeadCause = 'attempts-exhausted' | 'rejected' | 'lease-expired' | 'dependency-failed'

/** Something that happened to a job, at a time on the broker's clock. */
export type JobEvent = { readonly at: number } & (
  | { readonly type: 'enqueued' }
  | { readonly type: 'leased'; readonly attempt: number; readonly worker: string }
  | { readonly type: 'failed'; readonly attempt: number; readonly error: string; readonly retryAt?: number }
  | { readonly type: 'lease-expired'; readonly attempt: number }
  /** Handed back, at no cost in attempts. */
  | { readonly type: 'released' }
  | { readonly type: 'completed' }
  | { readonly type: 'dead'; readonly cause: DeadCause; readonly parent?: string }
  | { readonly type: 'cancelled'; readonly replacedBy?: string }
  | { readonly type: 'replayed'; readonly as: string }
  /** Stands for the oldest events of a job that has had too many to keep. */
  | { readonly type: 'omitted'; readonly count: number }
)

/** Where in the log a body lies, and about how large it is. */
export interface Pointer {
  readonly offset: number
  readonly index: number
  readonly weight: number
}

const MAX_EVENTS = 100

type History = readonly JobEvent[]

// Jobs that are leased and acked together have the same history. Remembering the last one made lets them share
// it, which spares the garbage collector most of a drain's work.
let latest: { from: History | undefined; event: JobEvent | undefined; to: History } = {
  from: undefined,
  event: undefined,
  to: [],
}

/** What only some jobs need. A job that merely waits has none. A snapshot stores it as JSON, in this order. */
export class Details {
  attempt = 0
  /** The latest lease, and how it ended if it has. */
  lease: string | undefined = undefined
  leaseEnd: 'expired' | 'ack' | 'nack' | 'release' | undefined = undefined
  history: History | undefined = undefined
  /** The result of a completed job, else the last error. */
  outcome: Pointer | undefined = undefined
  /** As JSON. */
  progress: string | undefined = undefined
  debounceKey: string | undefined = undefined
  /** A dead job that still blocks its ordering key. */
  holdsKey: true | undefined = undefined
  family: Family | undefined = undefined

  record(event: JobEvent): void {
    if (latest.from !== this.history || latest.event !== event) {
      latest = { from: this.history, event, to: extended(this.history ?? [], event) }
    }
    this.history = latest.to
  }
}

function extended(history: History, event: JobEvent): History {
  if (history.length < MAX_EVENTS) return history.concat(event)
  const [oldest, next, ...rest] = history as [JobEvent, JobEvent, ...JobEvent[]]
  const count = (oldest.type === 'omitted' ? oldest.count : 1) + 1
  return [{ type: 'omitted', at: next.at, count }, ...rest, event]
}

export interface Family {
  parents: readonly string[]
  /** How many parents have yet to complete. */
  waitingOn: number
  /** Those who wait for this job. */
  children: string[]
  /** How many unfinished children may still read this job's result. */
  readers: number
}
