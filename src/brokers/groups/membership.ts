import { isDeepStrictEqual } from 'node:util'
import { show } from '../../base/options.js'
import { BrokerError } from '../../retry/failures.js'
import type { Grant, GroupOffset, MemberSettings, Membership } from '../contract.js'
import { admit, dismiss, type GroupState, grantsOf, isMember, nextDeadline, release } from './assignment.js'

export interface GroupView {
  readonly state: GroupState
  /** The broker's time. */
  readonly now: number
  /** Resolves once the state may have changed since this view, or at the timeout. */
  changed(timeoutMs: number, signal?: AbortSignal): Promise<void>
}

/** Where one group is kept, for a broker that has no groups of its own. */
export interface GroupStore {
  readonly group: string
  load(signal?: AbortSignal): Promise<GroupView>
  /** Atomic. `change` is pure, so it may be called more than once. */
  update(change: (state: GroupState, now: number) => GroupState, signal?: AbortSignal): Promise<GroupView>
  /** Stores the offset only if the member holds the grant at that moment, else fails as `fenced`. */
  commit(memberId: string, grant: Grant, offset: GroupOffset, signal?: AbortSignal): Promise<void>
}

const HEARTBEATS_PER_SESSION = 4

/** Joins a group that has no coordinator: each member applies the same rules to the stored state. */
export async function joinStoredGroup(
  store: GroupStore,
  id: string,
  settings: MemberSettings,
  signal?: AbortSignal,
): Promise<Membership> {
  let renewedAt = (await store.update((state, now) => admit(state, id, settings, now), signal)).now
  let reported: readonly Grant[] | undefined
  const nextWriteAt = ({ state }: GroupView): number =>
    Math.min(renewedAt + settings.sessionTimeoutMs / HEARTBEATS_PER_SESSION, nextDeadline(state))
  const renew = (state: GroupState, now: number): GroupState =>
    isMember(state, id) ? admit(state, id, settings, now) : state

  return {
    async sync(signal) {
      for (;;) {
        let view = await store.load(signal)
        const isDue = view.now >= nextWriteAt(view) || view.now < renewedAt
        if (isDue) {
          view = await store.update(renew, signal)
          renewedAt = view.now
        }
        if (!isMember(view.state, id)) {
          throw new BrokerError('fenced', `This member's session in group ${show(store.group)} has ended`)
        }
        const grants = grantsOf(view.state, id)
        if (isDue || !isDeepStrictEqual(grants, reported)) {
          reported = grants
          return grants
        }
        await view.changed(nextWriteAt(view) - view.now, signal)
      }
    },
    commit: (grant, offset, signal) => store.commit(id, grant, offset, signal),
    async release(grant, signal) {
      await store.update((state, now) => release(state, id, grant, now), signal)
    },
    async leave(signal) {
      await store.update((state, now) => dismiss(state, id, now), signal)
    },
  }
}
