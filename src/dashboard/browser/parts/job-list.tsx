import type { ComponentChildren, VNode } from 'preact'
import type { JobFilter, JobStatus } from '../../../index.js'
import type { JobRow } from '../../api/jobs.js'
import { count } from '../format.js'
import { go, linkWith, type Place } from '../routes.js'
import { useSession, useView } from '../session.js'
import { Field, Form } from './fields.js'
import { Await, Empty } from './layout.js'
import { ActionButton } from './steering.js'
import { type Column, Pager, Table } from './table.js'
import { CAUSES, JobLink, QueueLink, STATES, Time } from './values.js'

const TIME_HEADINGS: Record<JobStatus, string> = {
  ready: 'Due',
  scheduled: 'Due',
  blocked: 'Due',
  leased: 'Enqueued',
  dead: 'Died',
  completed: 'Finished',
  cancelled: 'Cancelled',
}

export function actionsOn(state: JobStatus): ('cancel' | 'replay' | 'discard')[] {
  if (state === 'dead') return ['replay', 'discard']
  return state === 'completed' || state === 'cancelled' ? [] : ['cancel']
}

interface JobListProps {
  readonly log: string
  readonly state: JobStatus
  readonly parameters: Place['parameters']
  /** More controls, before the filters. */
  readonly children?: ComponentChildren
}

/** One state's jobs, by the filters in the URL, with what can be done to one or to all. */
export function JobList({ log, state, parameters, children }: JobListProps): VNode {
  const [queue, type, key, error] = ['queue', 'type', 'key', 'error'].map(
    (name) => parameters[name] || undefined,
  )
  const filter: JobFilter = { queue, state, type, key, error }
  const isFiltered = (type ?? key ?? error) !== undefined
  const skip = Number(parameters.skip ?? 0)
  const view = useView('jobs', { ...filter, log, skip })
  const columns = columnsFor(log, filter, useSession().overview.readOnly)
  const empty = isFiltered ? (
    <Empty title="No job matches">Type and key must match in full. An error may match in part.</Empty>
  ) : (
    <Empty
      title={`No ${skip > 0 ? 'more ' : ''}${state === 'dead' ? 'dead letters' : `${STATES[state].label.toLowerCase()} jobs`}`}
    />
  )
  return (
    <>
      <div class="toolbar">
        <Form class="row" onSubmit={(values) => go(linkWith({ ...values, skip: undefined }))}>
          {children}
          <Field name="type" label="Type" value={type} />
          <Field name="key" label="Key" value={key} />
          <Field name="error" label="Error contains" value={error} />
          <button type="submit">Filter</button>
          {isFiltered && <a href={linkWith({ type: '', key: '', error: '', skip: '' })}>Clear</a>}
        </Form>
        <div class="row">
          {!!view.data?.jobs.length &&
            actionsOn(state).map((action) => (
              <ActionButton
                key={action}
                action={action}
                details={{ log, filter }}
                all={isFiltered ? 'matching' : 'all'}
              />
            ))}
        </div>
      </div>
      <Await view={view}>
        {({ jobs, previous, next }) => (
          <>
            <Table rows={jobs} keyOf={({ id }) => id} columns={columns} empty={empty} />
            {(previous ?? next) !== undefined && (
              <Pager
                note={jobs.length > 0 ? `${count(skip + 1)} to ${count(skip + jobs.length)}` : ''}
                steps={{
                  Previous: previous !== undefined && linkWith({ skip: previous }),
                  Next: next !== undefined && linkWith({ skip: next }),
                }}
              />
            )}
          </>
        )}
      </Await>
    </>
  )
}

function columnsFor(
  log: string,
  { queue, state = 'ready' }: JobFilter,
  readOnly: boolean,
): (Column<JobRow> | false)[] {
  const actions = readOnly ? [] : actionsOn(state)
  return [
    { name: 'Job', cell: ({ id }) => <JobLink log={log} id={id} /> },
    queue === undefined && { name: 'Queue', cell: ({ queue }) => <QueueLink log={log} queue={queue} /> },
    { name: 'Type', cell: ({ type }) => type },
    {
      name: state === 'dead' ? 'Error and payload' : 'Payload',
      kind: 'wide',
      cell: ({ excerpt, error, cause }) => (
        <>
          <div class="alarming" title={error}>
            {error ?? (cause && CAUSES[cause])}
          </div>
          <div class="mono muted">{excerpt}</div>
        </>
      ),
    },
    { name: 'Attempts', kind: 'number', cell: ({ attempt, maxAttempts }) => `${attempt} of ${maxAttempts}` },
    { name: TIME_HEADINGS[state], kind: 'number', cell: ({ at }) => <Time at={at} /> },
    actions.length > 0 && {
      name: 'Actions',
      kind: 'actions',
      cell: ({ id }) =>
        actions.map((action) => <ActionButton key={action} action={action} details={{ log, id }} />),
    },
  ]
}
