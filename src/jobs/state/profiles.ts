import type { Queue } from './queue.js'

export interface Traits {
  readonly type: string
  readonly maxAttempts: number
  readonly orderingKey: string | undefined
  /** The job's `limitKey`, else its `orderingKey`. */
  readonly limitKey: string | undefined
}

/** What many jobs have in common, held once so that a row needs only its number. */
export interface Profile extends Traits {
  readonly queue: Queue
  readonly number: number
  readonly name: string
  jobs: number
}

export class Profiles {
  readonly #byName = new Map<string, Profile>()
  readonly #byNumber: (Profile | undefined)[] = []
  readonly #freeNumbers: number[] = []

  get size(): number {
    return this.#byName.size
  }

  get(number: number): Profile {
    return this.#byNumber[number] as Profile
  }

  /** The caller counts its jobs into `jobs`. */
  intern(queue: Queue, { type, maxAttempts, orderingKey, limitKey }: Traits): Profile {
    // The lengths keep two different profiles from running together into one name.
    const keys = `${orderingKey?.length}:${orderingKey ?? ''}${limitKey === orderingKey ? '' : limitKey}`
    const name = `${maxAttempts}:${queue.name.length}:${queue.name}${type.length}:${type}${keys}`
    let profile = this.#byName.get(name)
    if (!profile) {
      const number = this.#freeNumbers.pop() ?? this.#byNumber.length
      profile = { queue, number, name, jobs: 0, type, maxAttempts, orderingKey, limitKey }
      this.#byName.set(name, profile)
      this.#byNumber[number] = profile
    }
    return profile
  }

  release(profile: Profile): void {
    if (--profile.jobs > 0) return
    this.#byName.delete(profile.name)
    this.#byNumber[profile.number] = undefined
    this.#freeNumbers.push(profile.number)
  }
}
