import type { VNode } from 'preact'
import type { QueueSummary } from '../../api/overview.js'
import { counted, perSecond } from '../format.js'
import { Field, Form } from '../parts/fields.js'
import { Card, Empty, Page } from '../parts/layout.js'
import { ActionButton } from '../parts/steering.js'
import { type Column, Table } from '../parts/table.js'
import { Badge, Count, QueueLink, STATES } from '../parts/values.js'
import { go, linkWith, type Place } from '../routes.js'
import { latestRate, ofQueues } from '../series.js'
import { useSession } from '../session.js'

const MOST_ROWS = 100
const COUNTED = ['ready', 'scheduled', 'blocked', 'leased', 'dead'] as const

export function waitingIn({ counts }: Pick<QueueSummary, 'counts'>): number {
  return counts.ready + counts.scheduled + counts.blocked
}

export function QueuesPage({ parameters: { name: part = '' } }: Place): VNode {
  const { queues } = useSession().overview
  const matching = queues.filter(({ name }) => name.includes(part))
  const search = queues.length > 0 && (
    <Form class="row" onSubmit={(values) => go(linkWith(values))}>
      {matching.length > MOST_ROWS && <span class="muted">The first {MOST_ROWS} are listed</span>}
      <Field name="name" label="Name contains" value={part} />
      <button type="submit">Filter</button>
    </Form>
  )
  return (
    <Page title="Queues">
      <Card title={counted(matching.length, 'queue')} aside={search}>
        {part && matching.length === 0 ? (
          <Empty title="No queue matches" />
        ) : (
          <QueueTable queues={matching.slice(0, MOST_ROWS)} />
        )}
      </Card>
    </Page>
  )
}

export function QueueTable({ queues }: { queues: readonly QueueSummary[] }): VNode {
  const { history, overview } = useSession()
  const columns: (Column<QueueSummary> | false)[] = [
    {
      name: 'Queue',
      kind: 'wide',
      cell: ({ log, name, paused }) => (
        <div class="named">
          <QueueLink log={log} queue={name} />
          {paused && <Badge label="Paused" tone="amber" />}
        </div>
      ),
    },
    ...COUNTED.map(
      (state): Column<QueueSummary> => ({
        name: STATES[state].label,
        kind: 'number',
        cell: ({ counts }) => <Count of={counts[state]} isAlarming={state === 'dead'} />,
      }),
    ),
    {
      name: 'Completed',
      kind: 'number',
      cell: (queue) =>
        perSecond(
          latestRate(
            history,
            ofQueues(({ totals }) => totals.completed, queue),
          ),
        ),
    },
    !overview.readOnly && {
      name: 'Actions',
      kind: 'actions',
      cell: ({ log, name, paused }) => (
        <ActionButton action={paused ? 'resume' : 'pause'} details={{ log, queue: name }} />
      ),
    },
  ]
  const empty = <Empty title="No queues yet">A queue appears with its first job.</Empty>
  return <Table rows={queues} keyOf={({ log, name }) => `${log}\0${name}`} columns={columns} empty={empty} />
}
