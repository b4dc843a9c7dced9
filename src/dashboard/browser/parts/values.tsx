import type { VNode } from 'preact'
import type { DeadCause, JobStatus } from '../../../index.js'
import type { Preview } from '../../api/previews.js'
import { DASHBOARD_LIMITS } from '../../limits.js'
import { count, dateAndTime, relative, size } from '../format.js'
import { linkTo } from '../routes.js'
import { useSession } from '../session.js'

export type Tone = 'blue' | 'green' | 'amber' | 'red' | 'violet' | 'grey'

export const STATES: Record<JobStatus, { readonly label: string; readonly tone: Tone }> = {
  ready: { label: 'Ready', tone: 'blue' },
  scheduled: { label: 'Scheduled', tone: 'violet' },
  blocked: { label: 'Blocked', tone: 'amber' },
  leased: { label: 'Running', tone: 'blue' },
  dead: { label: 'Dead', tone: 'red' },
  completed: { label: 'Completed', tone: 'green' },
  cancelled: { label: 'Cancelled', tone: 'grey' },
}

export const CAUSES: Record<DeadCause, string> = {
  'attempts-exhausted': 'It used all its attempts',
  rejected: 'Its handler gave up on it',
  'lease-expired': 'Its last lease ran out',
  'dependency-failed': 'A job that it depends on failed',
}

export function Badge({ label, tone }: { label: string; tone: Tone }): VNode {
  return <span class={`badge ${tone}`}>{label}</span>
}

export function Count({ of, isAlarming }: { of: number; isAlarming?: boolean }): VNode {
  return <span class={of === 0 ? 'muted' : isAlarming ? 'alarming' : undefined}>{count(of)}</span>
}

export function Time({ at }: { at: number }): VNode {
  return (
    <time dateTime={new Date(at).toISOString()} title={dateAndTime(at)}>
      {relative(at, useSession().now())}
    </time>
  )
}

export function JobLink({ log, id }: { log: string; id: string }): VNode {
  return (
    <a class="mono" href={linkTo('job', { log, id })}>
      {id}
    </a>
  )
}

export function QueueLink({ log, queue }: { log: string; queue: string }): VNode {
  const hasSeveralLogs = useSession().overview.logs.length > 1
  return (
    <a href={linkTo('queue', { log, queue })}>
      {hasSeveralLogs && <span class="muted">{log} / </span>}
      {queue}
    </a>
  )
}

export function Payload({ preview: { text, format, bytes, isCut } }: { preview: Preview }): VNode {
  return (
    <figure class="payload">
      <pre>{text}</pre>
      <figcaption>
        {isCut ? `The first ${size(DASHBOARD_LIMITS.payloadBytes)} of ${size(bytes)}` : size(bytes)}
        {format === 'hex' && ', not text, so shown in hexadecimal'}
      </figcaption>
    </figure>
  )
}
