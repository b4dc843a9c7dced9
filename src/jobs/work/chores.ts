import type { JobLog } from '../log/job-log.js'
import { Scheduler } from '../schedules/scheduler.js'
import { observeDepth } from '../telemetry.js'

/** What whoever takes jobs also does for the log: follows it, fires its schedules and keeps it small. */
export class Chores {
  readonly log: JobLog
  readonly #snapshotEveryBytes: number
  readonly #scheduler: Scheduler
  #users = 0

  constructor(log: JobLog, snapshotEveryBytes: number) {
    this.log = log
    this.#snapshotEveryBytes = snapshotEveryBytes
    this.#scheduler = new Scheduler(log)
  }

  /** They go on until the returned function is called. */
  start(onFatal: (error: unknown) => void): () => void {
    const { replica, follower } = this.log
    const stopFollowing = follower.follow(onFatal)
    const stopObserving = observeDepth(this.log)
    if (this.#users++ === 0) replica.on('changed', this.#look)
    if (replica.isLoaded) this.#look()
    return () => {
      stopFollowing()
      stopObserving()
      if (--this.#users > 0) return
      replica.off('changed', this.#look)
      this.#scheduler.stop()
    }
  }

  /** One round, for a caller that will not stay. */
  async doWhatIsDue(): Promise<void> {
    this.log.upkeep.consider(this.#snapshotEveryBytes)
    await this.#scheduler.fireDue()
  }

  readonly #look = (): void => {
    this.log.upkeep.consider(this.#snapshotEveryBytes)
    this.#scheduler.watch()
  }
}
