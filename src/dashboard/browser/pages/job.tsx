import type { ComponentChildren, VNode } from 'preact'
import type { JobEvent } from '../../../index.js'
import type { JobView } from '../../api/jobs.js'
import { count, counted, dateAndTime, duration } from '../format.js'
import { actionsOn } from '../parts/job-list.js'
import { Await, Card, Facts, Page } from '../parts/layout.js'
import { ActionButton } from '../parts/steering.js'
import { Badge, CAUSES, JobLink, Payload, QueueLink, STATES, Time, type Tone } from '../parts/values.js'
import { linkTo, type Place } from '../routes.js'
import { usePolled, useSession, useView } from '../session.js'

const BLOCKERS = {
  'ordering-key': 'An earlier job with its ordering key',
  dependencies: 'The jobs that it depends on',
  'key-limit': "Its key's limit",
}
const BODIES = {
  lastError: 'Last error',
  payload: 'Payload',
  result: 'Result',
  progress: 'Progress',
  custom: 'Custom fields',
}

export function JobPage({ parameters: { log, id = '' } }: Place): VNode {
  return log ? <Job log={log} id={id} /> : <JobInAnyLog id={id} />
}

function JobInAnyLog({ id }: { id: string }): VNode {
  const found = usePolled('find', { id }, { isLive: false, revision: useSession().revision })
  if (found.data) return <Job log={found.data.log} id={id} />
  return (
    <Page title="Job" above={id}>
      <Await view={found}>{() => undefined}</Await>
    </Page>
  )
}

function Job({ log, id }: { log: string; id: string }): VNode {
  const view = useView('job', { log, id })
  const job = view.error?.status === 404 ? undefined : view.data
  return (
    <Page
      title={job?.type ?? 'Job'}
      above={
        <>
          <a href={linkTo('queues')}>Queues</a> /{' '}
          {view.data && (
            <>
              <QueueLink log={log} queue={view.data.queue} /> /{' '}
            </>
          )}
          <span class="mono">{id}</span>
        </>
      }
      badge={job && <Badge {...STATES[job.state]} />}
      actions={
        job &&
        actionsOn(job.state).map((action) => (
          <ActionButton key={action} action={action} details={{ log, id }} />
        ))
      }
    >
      <Await view={view}>
        {(job) => (
          <div class="pairs">
            <div class="stack">
              <Timeline log={log} history={job.history} />
              <Details log={log} job={job} />
            </div>
            <div class="stack">
              {Object.entries(BODIES).map(([field, title]) => {
                const preview = job[field as keyof typeof BODIES]
                return (
                  preview && (
                    <Card key={field} title={title}>
                      <Payload preview={preview} />
                    </Card>
                  )
                )
              })}
            </div>
          </div>
        )}
      </Await>
    </Page>
  )
}

function Details({ log, job }: { log: string; job: JobView }): VNode {
  const time = (at: number | undefined): VNode | false => at !== undefined && <Time at={at} />
  const parents = job.after.map((id) => (
    <div key={id}>
      <JobLink log={log} id={id} />
    </div>
  ))
  return (
    <Card title="Details">
      <Facts
        facts={[
          ['Waiting for', job.blockedBy && BLOCKERS[job.blockedBy]],
          ['Attempts', `${job.attempt} of ${job.maxAttempts}`],
          ['Priority', job.priority],
          ['Enqueued', time(job.enqueuedAt)],
          ['Due', time(job.dueAt)],
          ['Lease ends', time(job.leaseExpiresAt)],
          ['Finished', time(job.finishedAt)],
          ['Ordering key', job.orderingKey],
          ['Limit key', job.limitKey],
          ['Idempotency key', job.idempotencyKey],
          ['Encoding', job.encoding],
          ['Schedule', job.schedule?.name],
          ['Trace', job.traceContext?.traceparent],
          ['Replay of', job.replayOf && <JobLink log={log} id={job.replayOf} />],
          [
            'Depends on',
            parents.length > 0 && [
              parents,
              job.parentsOmitted > 0 && `and ${count(job.parentsOmitted)} more`,
            ],
          ],
        ]}
      />
    </Card>
  )
}

function tell(event: JobEvent, log: string): [tone: Tone, title: string, detail?: ComponentChildren] {
  const link = (words: string, id: string | undefined): ComponentChildren =>
    id && (
      <>
        {words} <JobLink log={log} id={id} />
      </>
    )
  switch (event.type) {
    case 'enqueued':
      return ['grey', 'Enqueued']
    case 'leased':
      return ['blue', `Attempt ${event.attempt} started`, `On ${event.worker}`]
    case 'failed': {
      const retry =
        event.retryAt === undefined
          ? ''
          : `, to be retried after ${duration(Math.max(0, event.retryAt - event.at))}`
      return ['amber', `Attempt ${event.attempt} failed${retry}`, event.error]
    }
    case 'lease-expired':
      return ['amber', `Attempt ${event.attempt} lost its lease`, 'Its worker stopped renewing it']
    case 'released':
      return ['grey', 'Handed back', 'It cost no attempt']
    case 'completed':
      return ['green', 'Completed']
    case 'dead':
      return [
        'red',
        'Became a dead letter',
        link(`${CAUSES[event.cause]}:`, event.parent) ?? CAUSES[event.cause],
      ]
    case 'cancelled':
      return ['grey', 'Cancelled', link('Replaced by', event.replacedBy)]
    case 'replayed':
      return ['violet', 'Replayed', link('As', event.as)]
    case 'omitted':
      return ['grey', `${counted(event.count, 'earlier event')} not kept`]
  }
}

function Timeline({ log, history }: { log: string; history: readonly JobEvent[] }): VNode {
  return (
    <Card title="Timeline">
      <ol class="timeline">
        {history.map((event, nth) => {
          const [tone, title, detail] = tell(event, log)
          const before = history[nth - 1]
          return (
            <li key={nth} class={tone}>
              <strong>{title}</strong>
              <time title={dateAndTime(event.at)}>
                {before ? `+${duration(event.at - before.at)}` : dateAndTime(event.at)}
              </time>
              {detail && <p>{detail}</p>}
            </li>
          )
        })}
      </ol>
    </Card>
  )
}
