import type { Grant, MemberSettings } from '../contract.js'

export interface Member {
  readonly id: string
  readonly expiresAt: number
  readonly handoverTimeoutMs: number
}

export interface Ownership {
  readonly owner: string
  readonly epoch: number
  /** Set once the partition is asked back: when it moves even without a release. */
  readonly dueAt?: number
}

/** Who is in a group and who owns what. Stored as JSON; the functions here are the only way it changes. */
export interface GroupState {
  readonly lastEpoch: number
  readonly members: readonly Member[]
  readonly partitions: readonly (Ownership | null)[]
}

export function emptyGroup(partitions: number): GroupState {
  return { lastEpoch: 0, members: [], partitions: Array<null>(partitions).fill(null) }
}

export function isMember(state: GroupState, id: string): boolean {
  return state.members.some((member) => member.id === id)
}

export function isIdle(state: GroupState, now: number): boolean {
  return state.members.every((member) => member.expiresAt <= now)
}

export function holds(state: GroupState, id: string, grant: Grant): boolean {
  const ownership = state.partitions[grant.partition]
  return ownership?.owner === id && ownership.epoch === grant.epoch
}

export function grantsOf(state: GroupState, id: string): Grant[] {
  return state.partitions.flatMap((ownership, partition) =>
    ownership?.owner === id
      ? { partition, epoch: ownership.epoch, askedBack: ownership.dueAt !== undefined }
      : [],
  )
}

/** When the state next changes by time alone. */
export function nextDeadline(state: GroupState): number {
  return Math.min(
    ...state.members.map((member) => member.expiresAt),
    ...state.partitions.map((ownership) => ownership?.dueAt ?? Infinity),
  )
}

/** Adds a member, or renews its session. */
export function admit(state: GroupState, id: string, settings: MemberSettings, now: number): GroupState {
  const member = {
    id,
    expiresAt: now + settings.sessionTimeoutMs,
    handoverTimeoutMs: settings.handoverTimeoutMs,
  }
  const members = isMember(state, id)
    ? state.members.map((other) => (other.id === id ? member : other))
    : [...state.members, member]
  return rebalance({ ...state, members }, now)
}

export function dismiss(state: GroupState, id: string, now: number): GroupState {
  return rebalance({ ...state, members: state.members.filter((member) => member.id !== id) }, now)
}

export function release(state: GroupState, id: string, grant: Grant, now: number): GroupState {
  if (!holds(state, id, grant)) return state
  return rebalance({ ...state, partitions: state.partitions.with(grant.partition, null) }, now)
}

/** Drops what has expired, asks back what is above a member's share and deals out what is free. */
export function rebalance(state: GroupState, now: number): GroupState {
  const members = state.members.filter((member) => member.expiresAt > now)
  const kept = new Map<string, number[]>(members.map((member) => [member.id, []]))
  const free: number[] = []
  const partitions = state.partitions.map((ownership, partition) => {
    if (!ownership || !kept.has(ownership.owner) || (ownership.dueAt ?? Infinity) <= now) {
      free.push(partition)
      return null
    }
    if (ownership.dueAt === undefined) kept.get(ownership.owner)?.push(partition)
    return ownership
  })

  // The larger shares go to those who hold the most already, so that the fewest partitions move.
  const keptBy = (member: Member): number[] => kept.get(member.id) ?? []
  const mostFirst = members.toSorted((a, b) => keptBy(b).length - keptBy(a).length)
  let { lastEpoch } = state
  for (const [rank, member] of mostFirst.entries()) {
    const share = Math.ceil((partitions.length - rank) / members.length)
    for (const partition of keptBy(member).slice(share)) {
      partitions[partition] = {
        ...(partitions[partition] as Ownership),
        dueAt: now + member.handoverTimeoutMs,
      }
    }
    for (const partition of free.splice(0, share - keptBy(member).length)) {
      partitions[partition] = { owner: member.id, epoch: ++lastEpoch }
    }
  }
  return { lastEpoch, members, partitions }
}
