import { endsWithin, ignore, sharedController } from '../base/waiting.js'
import type { Grant, MemberSettings, Membership } from '../brokers/contract.js'
import { hasFailure } from '../retry/failures.js'
import { persist } from '../retry/with-retry.js'
import type { TopicLog } from '../topic/log.js'

// How long a leave waits for a join that is under way, which would otherwise hold partitions until it expired.
const LATE_JOIN_MS = 500

export interface AttendanceHost {
  readonly log: TopicLog
  readonly settings: MemberSettings & { readonly group: string }
  onGrants(membership: Membership, grants: readonly Grant[]): void
  /** The group no longer counts on this member, so all its partitions are gone. */
  onExpired(): void
  fail(error: unknown): void
}

/** Keeps a member in its group, through outages and expiries, until it leaves. */
export class Attendance {
  readonly #host: AttendanceHost
  readonly #cutOff: AbortSignal
  readonly #leaving = sharedController()
  #joining: Promise<unknown> = Promise.resolve()
  #membership: Membership | undefined

  /** `cutOff` ends whatever is still being asked of the broker. */
  constructor(host: AttendanceHost, cutOff: AbortSignal) {
    this.#host = host
    this.#cutOff = cutOff
    this.#attend().catch((error: unknown) => {
      if (!this.#leaving.signal.aborted && !cutOff.aborted) host.fail(error)
    })
  }

  /** If the broker cannot be told, the session expires by itself. */
  async leave(): Promise<void> {
    this.#leaving.abort()
    if (!this.#membership) await endsWithin(this.#host.log.runtime.clock, LATE_JOIN_MS, this.#joining)
    await this.#giveUpMembership()
  }

  async #attend(): Promise<void> {
    const { signal } = this.#leaving
    for (;;) {
      const joining = persist(this.#host.log.runtime, () => this.#join(), { signal })
      this.#joining = joining
      try {
        await this.#keepSynced(await joining)
      } catch (error) {
        if (!hasFailure(error, 'fenced') || !this.#membership) throw error
        this.#host.onExpired()
        await this.#giveUpMembership()
      }
    }
  }

  async #join(): Promise<Membership> {
    const { group, sessionTimeoutMs, handoverTimeoutMs } = this.#host.settings
    const membership = await this.#host.log.join(group, { sessionTimeoutMs, handoverTimeoutMs }, this.#cutOff)
    this.#membership = membership
    if (this.#cutOff.aborted) await this.#giveUpMembership()
    return membership
  }

  async #keepSynced(membership: Membership): Promise<never> {
    const { log, settings } = this.#host
    const { clock } = log.runtime
    const { signal } = this.#leaving
    for (;;) {
      const askedAt = clock.monotonic()
      const onRetry = (): void => {
        // By now the group has given our partitions to others, though it cannot tell us.
        if (clock.monotonic() - askedAt > settings.sessionTimeoutMs) this.#host.onExpired()
      }
      const sync = (): Promise<readonly Grant[]> => membership.sync(this.#cutOff)
      this.#host.onGrants(membership, await persist(log.runtime, sync, { signal, onRetry }))
    }
  }

  async #giveUpMembership(): Promise<void> {
    const membership = this.#membership
    this.#membership = undefined
    await membership?.leave(this.#cutOff).catch(ignore)
  }
}
