import type { VNode } from 'preact'
import type { QueueSummary, TopicSummary } from '../../api/overview.js'
import { levels, ofQueues, ofTopics, type Point, rates, sum } from '../series.js'
import { useSession } from '../session.js'
import { Chart, type Line } from './chart.js'

const GROUP_TONES = ['amber', 'violet', 'blue'] as const

/** Of one queue, or of all. */
export function JobCharts({ only }: { only?: { log: string; name: string } }): VNode {
  const { history } = useSession()
  const rateOf = (total: keyof QueueSummary['totals']): Point[] =>
    rates(
      history,
      ofQueues(({ totals }) => totals[total], only),
    )
  const levelOf = (state: keyof QueueSummary['counts']): Point[] =>
    levels(
      history,
      ofQueues(({ counts }) => counts[state], only),
    )
  const throughput: Line[] = [
    { name: 'Enqueued', tone: 'blue', points: rateOf('enqueued') },
    { name: 'Completed', tone: 'green', points: rateOf('completed') },
    { name: 'Failed', tone: 'red', points: rateOf('failed') },
  ]
  const backlog: Line[] = [
    { name: 'Ready', tone: 'blue', points: levelOf('ready') },
    { name: 'Scheduled', tone: 'violet', points: levelOf('scheduled') },
    { name: 'Blocked', tone: 'amber', points: levelOf('blocked') },
  ]
  return (
    <>
      <Chart title="Job throughput" unit="per second" lines={throughput} />
      <Chart title="Backlog" unit="jobs" lines={backlog} />
    </>
  )
}

/** Of one topic, or of all. */
export function TopicCharts({ only }: { only?: string }): VNode {
  const { history, overview } = useSession()
  const written = rates(
    history,
    ofTopics(({ written }) => written, only),
  )
  const lagOf = (wanted: (group: string) => boolean): Point[] => {
    const lag = ({ groups }: TopicSummary): number => sum(groups, ({ name, lag }) => (wanted(name) ? lag : 0))
    return levels(history, ofTopics(lag, only))
  }
  const topics = overview.topics.filter(({ name }) => name === (only ?? name))
  const groups = [...new Set(topics.flatMap(({ groups }) => groups.map(({ name }) => name)))]
  const lag: Line[] =
    groups.length === 0 || groups.length > GROUP_TONES.length
      ? [{ name: 'All groups', tone: 'amber', points: lagOf(() => true) }]
      : groups.map((name, nth) => ({
          name,
          tone: GROUP_TONES[nth] ?? 'grey',
          points: lagOf((group) => group === name),
        }))
  return (
    <>
      <Chart
        title="Message throughput"
        unit="per second"
        lines={[{ name: 'Written', tone: 'blue', points: written }]}
      />
      <Chart title="Consumer lag" unit="messages" lines={lag} />
    </>
  )
}
