import type { DeadCause, JobInfo } from '../../index.js'
import { relative } from '../text.js'

export const DEAD_CAUSES: Record<DeadCause, string> = {
  'attempts-exhausted': 'it used up its attempts',
  rejected: 'its handler gave up on it',
  'lease-expired': 'its last lease ran out, so its worker died or hung',
  'dependency-failed': 'a job that it depends on did not complete',
}

export function attemptsOf({ attempt, maxAttempts }: JobInfo): string {
  return `${attempt}/${maxAttempts}`
}

/** What a job's state does not say by itself: what it waits for, or until when. */
export function standingOf(job: JobInfo, now: number): string | undefined {
  if (job.blockedBy === 'ordering-key') return `behind the key ${job.orderingKey}`
  if (job.blockedBy === 'key-limit') return `at the limit of the key ${job.limitKey ?? job.orderingKey}`
  if (job.blockedBy === 'dependencies') return 'waits for other jobs'
  if (job.state === 'scheduled' && job.dueAt !== undefined) return `due ${relative(job.dueAt, now)}`
  if (job.leaseExpiresAt !== undefined) return `lease ends ${relative(job.leaseExpiresAt, now)}`
  return job.cause
}
