import { activeInstruments, observe } from '../telemetry/instruments.js'
import { destinationOf, measureSend, traceProcessing } from '../telemetry/operations.js'
import { activeTraceContext, isTraceContext } from '../telemetry/trace-context.js'
import type { JobRequest } from './enqueue/request.js'
import type { Run } from './format/ops.js'
import type { JobLog } from './log/job-log.js'
import { countsOf } from './operate/explain.js'
import type { Lease } from './work/lease.js'

/** Gives the active span's context to the requests that have none. */
export function withActiveTrace(requests: JobRequest[]): JobRequest[] {
  const traceContext = activeTraceContext()
  return traceContext ? requests.map((request) => withTrace(request, traceContext)) : requests
}

export function withTrace(request: JobRequest, carrier: unknown): JobRequest {
  const isLacking = typeof request === 'object' && request !== null && request.traceContext === undefined
  return isLacking && isTraceContext(carrier) ? { ...request, traceContext: carrier } : request
}

export function measureEnqueue<T>(log: JobLog, runs: () => Run[], write: () => Promise<T>): Promise<T> {
  if (!activeInstruments()) return write()
  const counts = new Map<string, number>()
  for (const { spec, count } of runs()) counts.set(spec.queue, (counts.get(spec.queue) ?? 0) + count)
  return measureSend(log.runtime.clock, counts, write)
}

/** The leases are of one queue and type. */
export function traceHandler<T>(log: JobLog, leases: readonly Lease[], handle: () => T): Promise<Awaited<T>> {
  const { id, attempt, body } = leases[0] as Lease
  const { queue, type } = body.spec
  const labels = { 'millrace.job_log': log.name, 'millrace.job.type': type }
  for (const {
    body: { spec, enqueuedAt },
  } of leases.filter((lease) => lease.attempt === 1)) {
    const dueAt = Math.max(spec.scheduledAt ?? 0, enqueuedAt + (spec.delayMs ?? 0))
    activeInstruments()?.jobWait.record(Math.max(0, log.now() - dueAt) / 1000, {
      ...destinationOf(queue),
      ...labels,
    })
  }
  const carriers = leases.map((lease) => lease.body.spec.traceContext)
  const details = { 'messaging.message.id': id, 'millrace.job.attempt': attempt }
  return traceProcessing(log.runtime.clock, { destination: queue, carriers, labels, details }, handle)
}

/** From the replica as it is, so it is for a process that follows the log. */
export function observeDepth(log: JobLog): () => void {
  return observe('millrace.queue.depth', function* () {
    for (const queue of log.replica.isLoaded ? log.replica.state.queues.values() : []) {
      const labels = { ...destinationOf(queue.name), 'millrace.job_log': log.name }
      for (const [state, jobs] of Object.entries(countsOf([queue])))
        yield [jobs, { ...labels, 'millrace.job.state': state }]
    }
  })
}
