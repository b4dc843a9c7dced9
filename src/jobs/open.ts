import { InvalidOption } from '../base/errors.js'
import { oneOf, onlyKnown, show, wholeNumber } from '../base/options.js'
import { abortable, type Cancellable } from '../base/waiting.js'
import type { Link } from '../topic/link.js'
import { checkName } from '../topic/records.js'
import { Jobs } from './jobs.js'
import { JobLog } from './log/job-log.js'
import { Results } from './operate/results.js'

const LONGEST_NAME_BYTES = 200

export interface JobsOptions extends Cancellable {
  /** Refuses jobs for a queue that was never configured, which catches a misspelt name. @default false */
  readonly strict?: boolean | undefined
  /** Whether a missing job log is made. @default true */
  readonly create?: boolean | undefined
  /** The least work between two snapshots. Less means a smaller log and more time spent on it. @default 16 MiB */
  readonly snapshotEveryBytes?: number | undefined
}

interface Shared {
  readonly log: JobLog
  readonly results: Results
}

/** A client's job logs. Each is opened once, so that all its users share one replica. */
export class JobLogs {
  readonly #link: Link
  readonly #open = new Map<string, Promise<Shared>>()

  constructor(link: Link) {
    this.#link = link
  }

  async open(name: string, options: JobsOptions): Promise<Jobs> {
    if (Buffer.byteLength(checkName("the job log's name", name)) > LONGEST_NAME_BYTES) {
      throw new InvalidOption(
        "the job log's name",
        `must be at most ${LONGEST_NAME_BYTES} bytes, not ${show(name)}`,
      )
    }
    onlyKnown('jobs()', options, ['strict', 'create', 'snapshotEveryBytes', 'signal'])
    const strict = oneOf('strict', options.strict ?? false, [true, false])
    const create = oneOf('create', options.create ?? true, [true, false])
    const snapshotEveryBytes = wholeNumber(
      'snapshotEveryBytes',
      options.snapshotEveryBytes ?? 16 * 2 ** 20,
      1024,
    )
    const { log, results } = await abortable(this.#shared(name, create), options.signal)
    return new Jobs(log, results, { strict, snapshotEveryBytes })
  }

  #shared(name: string, create: boolean): Promise<Shared> {
    this.#link.assertOpen()
    const earlier = this.#open.get(name)
    // Another caller's failure is not ours: it may have declined to create what we would.
    if (earlier) return earlier.catch(() => this.#shared(name, create))
    const opening = JobLog.open(this.#link, name, create).then((log) => ({ log, results: new Results(log) }))
    this.#open.set(name, opening)
    opening.catch(() => this.#open.delete(name))
    return opening
  }
}
