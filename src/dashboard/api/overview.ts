import PQueue from 'p-queue'
import { messageOf } from '../../base/errors.js'
import type { Clock } from '../../base/runtime.js'
import type { Client } from '../../client/client.js'
import type { Health } from '../../client/health.js'
import type { QueueInfo } from '../../jobs/operate/explain.js'
import { hasFailure, isTransient } from '../../retry/failures.js'
import { DASHBOARD_LIMITS } from '../limits.js'
import { describeTopic, type TopicView } from './topics.js'

const READS_AT_ONCE = 8
const JOB_LOG_TOPIC = /^millrace\.(jobs|limits|snapshots)\./

export interface QueueSummary extends Omit<QueueInfo, 'settings'> {
  readonly log: string
}

export interface TopicSummary extends Pick<TopicView, 'name' | 'sizeBytes'> {
  readonly partitions: number
  readonly stored: number
  /** Since the topic was made. */
  readonly written: number
  readonly groups: readonly { readonly name: string; readonly lag: number }[]
}

/** The whole broker at one moment. The page draws its charts from a series of these. */
export interface Survey {
  readonly at: number
  readonly broker: Health['broker']
  readonly logs: readonly string[]
  readonly queues: readonly QueueSummary[]
  readonly topics: readonly TopicSummary[]
  readonly topicsOmitted: number
  /** A job log or topic that cannot be read is named here, and does not hide the others. */
  readonly problems: readonly { readonly name: string; readonly message: string }[]
}

export async function survey(client: Client, clock: Clock, signal: AbortSignal): Promise<Survey> {
  const [logs, allTopics, { broker }] = await Promise.all([
    client.jobLogs({ signal }),
    client.topics({ signal }),
    client.health({ signal }),
  ])
  const topicNames = allTopics.filter((name) => !JOB_LOG_TOPIC.test(name))
  const problems: Survey['problems'][number][] = []
  const reads = new PQueue({ concurrency: READS_AT_ONCE })

  async function readEach<T>(names: string[], read: (name: string) => Promise<T>): Promise<T[]> {
    const attempt = async (name: string): Promise<T[]> => {
      try {
        return [await read(name)]
      } catch (error) {
        if (isTransient(error) || signal.aborted) {
          reads.clear()
          throw error
        }
        // Not found means that it was deleted since it was listed.
        if (!hasFailure(error, 'not-found')) problems.push({ name, message: messageOf(error) })
        return []
      }
    }
    return (await reads.addAll(names.map((name) => () => attempt(name)))).flat()
  }

  const queues = await readEach(logs, async (log) => {
    const jobs = await client.jobs(log, { create: false, signal })
    return (await jobs.queues({ signal })).map(({ settings, ...queue }) => ({ log, ...queue }))
  })
  const topics = await readEach(topicNames.slice(0, DASHBOARD_LIMITS.topics), async (name) =>
    summarise(await describeTopic(client, name, signal)),
  )
  return {
    at: clock.now(),
    broker,
    logs,
    queues: queues.flat(),
    topics,
    topicsOmitted: Math.max(0, topicNames.length - DASHBOARD_LIMITS.topics),
    problems,
  }
}

function summarise({ name, sizeBytes, partitions, groups }: TopicView): TopicSummary {
  return {
    name,
    sizeBytes,
    partitions: partitions.length,
    stored: partitions.reduce((sum, { start, end }) => sum + end - start, 0),
    written: partitions.reduce((sum, { end }) => sum + end, 0),
    groups: groups.map(({ name, lag }) => ({ name, lag })),
  }
}
