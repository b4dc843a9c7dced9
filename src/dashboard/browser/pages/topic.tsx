import type { VNode } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import type { Message } from '../../../index.js'
import type { Preview } from '../../api/previews.js'
import type { GroupView, TopicView } from '../../api/topics.js'
import { DASHBOARD_LIMITS } from '../../limits.js'
import { count, counted, dateAndTime, duration, size } from '../format.js'
import { TopicCharts } from '../parts/charts.js'
import { Choice, Field, Form } from '../parts/fields.js'
import { Await, Card, Empty, Facts, Page, Stat } from '../parts/layout.js'
import { Pager, Table } from '../parts/table.js'
import { Count, Payload, Time } from '../parts/values.js'
import { go, linkTo, linkWith, type Place } from '../routes.js'
import { sum } from '../series.js'
import { usePolled, useSession, useView } from '../session.js'

export function TopicPage({ parameters }: Place): VNode {
  const { topic = '', partition, upTo } = parameters
  const isCharted = useSession().overview.topics.some(({ name }) => name === topic)
  return (
    <Page title={topic} above={<a href={linkTo('topics')}>Topics</a>}>
      <Await view={useView('topic', { topic })}>
        {(info) => (
          <>
            <Totals {...info} />
            {isCharted && (
              <div class="pairs">
                <TopicCharts only={topic} />
              </div>
            )}
            <Groups {...info} />
            <Messages info={info} partition={partition} upTo={upTo} />
          </>
        )}
      </Await>
    </Page>
  )
}

function Totals({ partitions, sizeBytes, retentionMs, retentionBytes }: TopicView): VNode {
  const retention = [retentionMs && duration(retentionMs), retentionBytes && size(retentionBytes)]
  return (
    <div class="stats">
      <Stat name="Messages" value={count(sum(partitions, ({ start, end }) => end - start))} />
      <Stat name="Partitions" value={count(partitions.length)} />
      <Stat name="Size" value={size(sizeBytes)} />
      <Stat name="Retention" value={retention.filter(Boolean).join(', ') || 'Unlimited'} />
    </div>
  )
}

function FurthestBehind({ partitions }: GroupView): VNode {
  const {
    partition,
    committed = 0,
    end,
    lag,
  } = partitions.reduce((worst, each) => (each.lag > worst.lag ? each : worst))
  if (lag === 0) return <span class="muted">Caught up</span>
  return (
    <a href={linkWith({ partition, upTo: committed })}>
      Partition {partition}, at offset {committed} of {end}
    </a>
  )
}

function Groups({ groups, groupsOmitted }: TopicView): VNode {
  return (
    <Card
      title="Consumer groups"
      aside={groupsOmitted > 0 && <span class="muted">{count(groupsOmitted)} more are not listed</span>}
    >
      <Table
        rows={groups}
        keyOf={({ name }) => name}
        columns={[
          { name: 'Group', kind: 'wide', cell: ({ name }) => name },
          { name: 'Furthest behind', cell: (group) => <FurthestBehind {...group} /> },
          { name: 'Lag', kind: 'number', cell: ({ lag }) => <Count of={lag} /> },
        ]}
        empty={<Empty title="No group reads this topic" />}
      />
    </Card>
  )
}

function Messages({
  info,
  ...place
}: {
  info: TopicView
  partition: string | undefined
  upTo: string | undefined
}): VNode {
  const { isLive, revision } = useSession()
  const [opened, setOpened] = useState<string | undefined>(undefined)
  // New messages would push away the one that is being read.
  const view = usePolled('messages', { topic: info.name, ...place }, { isLive: isLive && !opened, revision })
  const partition = String(view.data?.partition ?? place.partition ?? 0)
  const pageUpTo = (upTo: number | string | undefined): string => linkWith({ partition, upTo })
  const controls = (
    <Form class="row" onSubmit={({ upTo }) => go(pageUpTo(upTo?.trim()))}>
      <Choice
        label="Partition"
        value={partition}
        options={info.partitions.map(({ partition }) => [`${partition}`, `Partition ${partition}`])}
        onChange={(partition) => go(linkWith({ partition, upTo: undefined }))}
      />
      <Field name="upTo" label="Offset" value={place.upTo} />
      <button type="submit">Go</button>
    </Form>
  )
  useEffect(() => setOpened(undefined), [place.partition, place.upTo])
  return (
    <Card title="Messages" aside={controls}>
      <Await view={view}>
        {({ messages, older, newer }) =>
          messages.length === 0 ? (
            <Empty title="This partition is empty" />
          ) : (
            <>
              {messages.map((message) => {
                const key = `${message.partition}:${message.offset}`
                const toggle = (): void => setOpened(key === opened ? undefined : key)
                return <MessageRow key={key} message={message} isOpen={key === opened} onToggle={toggle} />
              })}
              <Pager
                note={`${counted(messages.length, 'message')}, newest first`}
                steps={{
                  Latest: place.upTo !== undefined && pageUpTo(undefined),
                  Newer: newer !== undefined && pageUpTo(newer),
                  Older: older !== undefined && pageUpTo(older),
                }}
              />
            </>
          )
        }
      </Await>
    </Card>
  )
}

function MessageRow(props: { message: Message<Preview>; isOpen: boolean; onToggle: () => void }): VNode {
  const { offset, timestamp, key, headers, value } = props.message
  const headerFacts = Object.entries(headers).map(([name, text]) => [`Header ${name}`, text] as const)
  return (
    <div class="message">
      <button type="button" aria-expanded={props.isOpen} onClick={props.onToggle}>
        <span class="mono">{offset}</span>
        <span>{key ?? <span class="muted">No key</span>}</span>
        <span class="mono muted">{value.text.slice(0, DASHBOARD_LIMITS.excerptBytes)}</span>
        <Time at={timestamp} />
      </button>
      {props.isOpen && (
        <div class="pairs">
          <Payload preview={value} />
          <Facts facts={[['Stored', dateAndTime(timestamp)], ['Key', key], ...headerFacts]} />
        </div>
      )}
    </div>
  )
}
