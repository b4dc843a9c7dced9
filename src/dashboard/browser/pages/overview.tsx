import type { VNode } from 'preact'
import { count, counted } from '../format.js'
import { JobCharts, TopicCharts } from '../parts/charts.js'
import { Card, Empty, Notice, Page, Stat } from '../parts/layout.js'
import { linkTo } from '../routes.js'
import { sum } from '../series.js'
import { useSession } from '../session.js'
import { QueueTable, waitingIn } from './queues.js'
import { lagOf, TopicTable } from './topics.js'

const TOP_ROWS = 8

/** The largest, but in their own order, so that rows do not swap places at every refresh. */
function top<T>(items: readonly T[], weight: (item: T) => number): T[] {
  const largest = new Set(items.toSorted((a, b) => weight(b) - weight(a)).slice(0, TOP_ROWS))
  return items.filter((item) => largest.has(item))
}

export function OverviewPage(): VNode {
  const { queues, topics, problems } = useSession().overview
  const [hasQueues, hasTopics] = [queues.length > 0, topics.length > 0]
  return (
    <Page title="Overview">
      {problems.map(({ name, message }) => (
        <Notice key={name} title={`${name} cannot be read`}>
          {message}.
        </Notice>
      ))}
      {hasQueues || hasTopics ? (
        <>
          <Totals />
          <div class="pairs">
            {hasQueues && <JobCharts />}
            {hasTopics && <TopicCharts />}
          </div>
        </>
      ) : (
        <div class="card">
          <Empty title="Nothing here yet">
            Queues and topics appear as soon as your application uses them.
          </Empty>
        </div>
      )}
      {hasQueues && (
        <Card
          title="Queues"
          aside={queues.length > TOP_ROWS && <a href={linkTo('queues')}>All {count(queues.length)}</a>}
        >
          <QueueTable queues={top(queues, (queue) => waitingIn(queue) + queue.counts.dead)} />
        </Card>
      )}
      {hasTopics && (
        <Card
          title="Topics"
          aside={topics.length > TOP_ROWS && <a href={linkTo('topics')}>All {count(topics.length)}</a>}
        >
          <TopicTable topics={top(topics, lagOf)} />
        </Card>
      )}
    </Page>
  )
}

function Totals(): VNode {
  const { queues, topics } = useSession().overview
  const inQueues = (of: (queue: (typeof queues)[number]) => number): { value: string; note: string } => ({
    value: count(sum(queues, of)),
    note: `in ${counted(queues.filter(of).length, 'queue')}`,
  })
  const hasDead = queues.some(({ counts }) => counts.dead > 0)
  const groups = sum(topics, ({ groups }) => groups.length)
  return (
    <div class="stats">
      <Stat name="Waiting jobs" {...inQueues(waitingIn)} />
      <Stat name="Running jobs" {...inQueues(({ counts }) => counts.leased)} />
      <Stat name="Dead letters" {...inQueues(({ counts }) => counts.dead)} isAlarming={hasDead} />
      <Stat name="Consumer lag" value={count(sum(topics, lagOf))} note={`over ${counted(groups, 'group')}`} />
    </div>
  )
}
