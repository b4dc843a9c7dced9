import type { VNode } from 'preact'
import type { TopicSummary } from '../../api/overview.js'
import { count, counted, perSecond, size } from '../format.js'
import { Field, Form } from '../parts/fields.js'
import { Card, Empty, Page } from '../parts/layout.js'
import { Table } from '../parts/table.js'
import { Count } from '../parts/values.js'
import { go, linkTo } from '../routes.js'
import { latestRate, ofTopics, sum } from '../series.js'
import { useSession } from '../session.js'

export function lagOf({ groups }: Pick<TopicSummary, 'groups'>): number {
  return sum(groups, ({ lag }) => lag)
}

export function TopicsPage(): VNode {
  const { topics, topicsOmitted } = useSession().overview
  const opener = topicsOmitted > 0 && (
    <Form class="row" onSubmit={({ topic }) => topic && go(linkTo('topic', { topic }))}>
      <span class="muted">{count(topicsOmitted)} more are not listed</span>
      <Field name="topic" label="Topic name" />
      <button type="submit">Open</button>
    </Form>
  )
  return (
    <Page title="Topics">
      <Card title={counted(topics.length, 'topic')} aside={opener}>
        <TopicTable topics={topics} />
      </Card>
    </Page>
  )
}

export function TopicTable({ topics }: { topics: readonly TopicSummary[] }): VNode {
  const { history } = useSession()
  const rateOf = (name: string): number | undefined =>
    latestRate(
      history,
      ofTopics(({ written }) => written, name),
    )
  return (
    <Table
      rows={topics}
      keyOf={({ name }) => name}
      columns={[
        {
          name: 'Topic',
          kind: 'wide',
          cell: ({ name }) => <a href={linkTo('topic', { topic: name })}>{name}</a>,
        },
        { name: 'Partitions', kind: 'number', cell: ({ partitions }) => partitions },
        { name: 'Messages', kind: 'number', cell: ({ stored }) => <Count of={stored} /> },
        { name: 'Size', kind: 'number', cell: ({ sizeBytes }) => size(sizeBytes) },
        { name: 'Written', kind: 'number', cell: ({ name }) => perSecond(rateOf(name)) },
        { name: 'Groups', kind: 'number', cell: ({ groups }) => <Count of={groups.length} /> },
        { name: 'Lag', kind: 'number', cell: (topic) => <Count of={lagOf(topic)} /> },
      ]}
      empty={<Empty title="No topics yet">Make one with client.topic().</Empty>}
    />
  )
}
