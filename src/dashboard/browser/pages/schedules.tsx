import type { VNode } from 'preact'
import type { ScheduleView } from '../../api/jobs.js'
import { counted, duration } from '../format.js'
import { Await, Card, Empty, Page } from '../parts/layout.js'
import { type Column, Table } from '../parts/table.js'
import { QueueLink, Time } from '../parts/values.js'
import { useView } from '../session.js'

const timeOrNever = (at: number | undefined): VNode =>
  at === undefined ? <span class="muted">Never</span> : <Time at={at} />

const COLUMNS: Column<ScheduleView>[] = [
  { name: 'Schedule', kind: 'wide', cell: ({ name }) => name },
  {
    name: 'When',
    cell: ({ cron, timeZone, everyMs }) =>
      everyMs ? (
        `Every ${duration(everyMs)}`
      ) : (
        <>
          <span class="mono">{cron}</span> <span class="muted">{timeZone}</span>
        </>
      ),
  },
  { name: 'Queue', cell: ({ log, queue }) => <QueueLink log={log} queue={queue} /> },
  { name: 'Type', cell: ({ type }) => type },
  { name: 'Last tick', kind: 'number', cell: ({ lastTickAt }) => timeOrNever(lastTickAt) },
  { name: 'Next tick', kind: 'number', cell: ({ nextAt }) => timeOrNever(nextAt) },
]

export function SchedulesPage(): VNode {
  return (
    <Page title="Schedules">
      <Await view={useView('schedules', {})}>
        {(schedules) => (
          <Card title={counted(schedules.length, 'schedule')}>
            <Table
              rows={schedules}
              keyOf={({ log, name }) => `${log}\0${name}`}
              columns={COLUMNS}
              empty={<Empty title="No schedules yet">Register one with jobs.schedule().</Empty>}
            />
          </Card>
        )}
      </Await>
    </Page>
  )
}
