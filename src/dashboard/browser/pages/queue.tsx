import type { VNode } from 'preact'
import { useRef } from 'preact/hooks'
import type { Explanation, JobCounts, JobStatus, QueueSettings, Throttle } from '../../../index.js'
import { compact, count, counted, duration } from '../format.js'
import { JobCharts } from '../parts/charts.js'
import { JobList } from '../parts/job-list.js'
import { Await, Card, Empty, Facts, Page } from '../parts/layout.js'
import { ActionButton } from '../parts/steering.js'
import { Table } from '../parts/table.js'
import { Badge, STATES, Time } from '../parts/values.js'
import { linkTo, linkWith, type Place } from '../routes.js'
import { useSession, useView } from '../session.js'
import { waitingIn } from './queues.js'

const STATUSES = Object.keys(STATES) as JobStatus[]
const WORKERS_SHOWN = 8

export function QueuePage({ parameters }: Place): VNode {
  const { log = 'default', queue = '' } = parameters
  const view = useView('queue', { log, queue })
  const { queues } = useSession().overview
  // The log explains any name, as an empty queue.
  const exists =
    queues.some((each) => each.log === log && each.name === queue) || view.data?.totals.enqueued !== 0
  const { paused } = view.data ?? {}
  return (
    <Page
      title={queue}
      above={
        <>
          <a href={linkTo('queues')}>Queues</a> / {log}
        </>
      }
      badge={paused && <Badge label="Paused" tone="amber" />}
      actions={
        exists && view.data && <ActionButton action={paused ? 'resume' : 'pause'} details={{ log, queue }} />
      }
    >
      <Await view={view}>
        {(why) =>
          exists ? (
            <>
              <div class="pairs">
                <Holds {...why} />
                <Errors {...why} />
                <JobCharts only={{ log, name: queue }} />
              </div>
              <Jobs log={log} counts={why.counts} parameters={parameters} />
              <div class="thirds">
                <Workers {...why} />
                <Keys {...why} />
                <Settings {...why.settings} />
              </div>
            </>
          ) : (
            <Empty title="Not found">This job log has no such queue.</Empty>
          )
        }
      </Await>
    </Page>
  )
}

function Holds(why: Explanation): VNode {
  const { holds, oldestWaitMs } = why
  const oldest = oldestWaitMs > 0 && <span class="muted">The oldest has waited {duration(oldestWaitMs)}</span>
  return (
    <Card title="Why jobs wait" aside={oldest}>
      {holds.length === 0 && <Empty title="No job is waiting" />}
      <ul class="holds">
        {holds.map(({ kind, jobs, message }) => (
          <li key={kind}>
            <span>{message}</span>
            <b>{counted(jobs, 'job')}</b>
            <progress value={jobs} max={waitingIn(why)} aria-label="Share of the waiting jobs" />
          </li>
        ))}
      </ul>
    </Card>
  )
}

function Errors({ topErrors }: Explanation): VNode {
  return (
    <Card title="Recent errors" aside={<span class="muted">Of the last 100 failures</span>}>
      <Table
        rows={topErrors}
        keyOf={({ error }) => error}
        columns={[
          { name: 'Error', kind: 'wide', cell: ({ error }) => <span title={error}>{error}</span> },
          { name: 'Times', kind: 'number', cell: (error) => error.count },
          { name: 'Latest', kind: 'number', cell: ({ lastAt }) => <Time at={lastAt} /> },
        ]}
        empty={<Empty title="No attempt has failed" />}
      />
    </Card>
  )
}

function Jobs({
  log,
  counts,
  parameters,
}: {
  log: string
  counts: JobCounts
  parameters: Place['parameters']
}): VNode {
  const sizes: Partial<Record<JobStatus, number>> = counts
  // Chosen once, so that the list does not change under the reader as the counts do.
  const fullest = useRef(
    STATUSES.reduce((most, each) => ((sizes[each] ?? 0) > (sizes[most] ?? 0) ? each : most), 'completed'),
  ).current
  const state = STATUSES.find((status) => status === parameters.state) ?? fullest
  const tabs = (
    <nav class="tabs" aria-label="Job states">
      {STATUSES.map((status) => (
        <a key={status} href={linkWith({ state: status, skip: undefined })} aria-current={status === state}>
          {STATES[status].label} {sizes[status] !== undefined && <small>{compact(sizes[status])}</small>}
        </a>
      ))}
    </nav>
  )
  return (
    <Card title="Jobs" aside={tabs}>
      <JobList log={log} state={state} parameters={parameters} />
    </Card>
  )
}

function Workers({ workers }: Explanation): VNode {
  const note = workers.length > WORKERS_SHOWN && (
    <span class="muted">The latest of {count(workers.length)}</span>
  )
  return (
    <Card title="Workers" aside={note}>
      <Table
        rows={workers.slice(0, WORKERS_SHOWN)}
        keyOf={({ name }) => name}
        columns={[
          {
            name: 'Name',
            kind: 'wide',
            cell: ({ name, types }) => <span title={types?.join(', ')}>{name}</span>,
          },
          { name: 'Last seen', kind: 'number', cell: ({ lastSeenAt }) => <Time at={lastSeenAt} /> },
        ]}
        empty={<Empty title="None seen">A worker is seen when it takes a job.</Empty>}
      />
    </Card>
  )
}

function Keys({ topKeys }: Explanation): VNode {
  return (
    <Card title="Busiest keys">
      <Table
        rows={topKeys}
        keyOf={({ key }) => key}
        columns={[
          {
            name: 'Key',
            kind: 'wide',
            cell: ({ key }) => <a href={linkWith({ state: 'blocked', key, skip: undefined })}>{key}</a>,
          },
          { name: 'Waiting', kind: 'number', cell: ({ jobs }) => count(jobs) },
        ]}
        empty={<Empty title="No job waits for a key" />}
      />
    </Card>
  )
}

function limitsOf({ concurrency, rateLimit }: Throttle): string {
  const limits = [
    concurrency && `${count(concurrency)} at once`,
    rateLimit && `${count(rateLimit.max)} in ${duration(rateLimit.perMs)}`,
  ]
  return limits.filter(Boolean).join(', ') || 'None'
}

function Settings(settings: QueueSettings): VNode {
  const { perKey, priority, maxAttempts, timeoutMs, maxDepth, keepDeadMs } = settings
  return (
    <Card title="Settings">
      <Facts
        facts={[
          ['Limits', limitsOf(settings)],
          ['Limits per key', limitsOf(perKey ?? {})],
          ['Most jobs', maxDepth && count(maxDepth)],
          ['Priority', priority],
          ['Attempts', maxAttempts],
          ['Timeout', timeoutMs && duration(timeoutMs)],
          ['Dead letters kept', duration(keepDeadMs)],
        ]}
      />
    </Card>
  )
}
