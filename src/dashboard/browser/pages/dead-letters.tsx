import type { VNode } from 'preact'
import { useRef } from 'preact/hooks'
import { count, counted } from '../format.js'
import { Choice } from '../parts/fields.js'
import { JobList } from '../parts/job-list.js'
import { Card, Empty, Page } from '../parts/layout.js'
import { go, linkTo, linkWith, type Place } from '../routes.js'
import { sum } from '../series.js'
import { useSession } from '../session.js'

export function DeadLettersPage({ parameters }: Place): VNode {
  const { logs, queues } = useSession().overview
  // Chosen once, so that the page stays on a log after its last dead letter has gone.
  const firstChoice = useRef<string | undefined>(undefined)
  firstChoice.current ??= queues.find(({ counts }) => counts.dead > 0)?.log ?? logs[0]
  const { log = firstChoice.current, queue = '' } = parameters
  const deadIn = (log: string | undefined): number =>
    sum(queues, (each) => (each.log === log ? each.counts.dead : 0))
  const queueOptions = queues
    .filter((each) => each.log === log && (each.counts.dead > 0 || each.name === queue))
    .map(({ name, counts }) => [name, `${name} (${count(counts.dead)})`] as const)
  return (
    <Page title="Dead letters">
      <Card
        title={counted(deadIn(log), 'dead letter')}
        aside={<span class="muted">By queue, oldest first</span>}
      >
        {log === undefined ? (
          <Empty title="No dead letters">A job that fails for good is kept here, to replay or discard.</Empty>
        ) : (
          <JobList log={log} state="dead" parameters={parameters}>
            {logs.length > 1 && (
              <Choice
                label="Job log"
                value={log}
                options={logs.map((name) => [name, `${name} (${count(deadIn(name))})`])}
                onChange={(log) => go(linkTo('dead', { log }))}
              />
            )}
            <Choice
              label="Queue"
              value={queue}
              options={[['', 'All queues'], ...queueOptions]}
              onChange={(queue) => go(linkWith({ log, queue, skip: undefined }))}
            />
          </JobList>
        )}
      </Card>
    </Page>
  )
}
