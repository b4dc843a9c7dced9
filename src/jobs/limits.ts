import { LIMITS } from '../brokers/limits.js'
import { DEFAULT_SETTINGS } from './format/settings.js'
import { MAX_SCHEDULES } from './state/schedules.js'

/** The same on every broker. A queue's settings can tighten some of them. */
export const JOB_LIMITS = Object.freeze({
  payloadBytes: DEFAULT_SETTINGS.maxPayloadBytes,
  /** Queues, types, keys, encodings and the names of schedules and workers. */
  nameBytes: LIMITS.nameBytes,
  /** `custom` as JSON. */
  customBytes: 16 * 1024,
  customEntries: 64,
  parents: 50_000,
  atomicJobs: 50_000,
  /** One message, which is what an atomic enqueue must fit. */
  messageBytes: 16 * 2 ** 20,
  resultBytes: 2 ** 20,
  progressBytes: 4096,
  /** Jobs in one reserve, and a worker's concurrency. */
  reserveJobs: 10_000,
  schedules: MAX_SCHEDULES,
  /** Every replica holds a schedule's payload in memory. */
  schedulePayloadBytes: 64 * 1024,
  /** What one writer holds while the broker is slow. Past it a call fails at once as `overloaded`. */
  backlogBytes: 256 * 2 ** 20,
  /** Delays, leases and other durations: a hundred years. */
  durationMs: 100 * 366 * 86_400_000,
})
