/// <reference lib="esnext.disposable" preserve="true" />

export {
  Cancelled,
  Closed,
  DriverUnusable,
  InvalidOption,
  MillraceError,
  TimedOut,
  UnreadableData,
} from './base/errors.js'
export type { Logger } from './base/runtime.js'
export type { Cancellable, CloseOptions } from './base/waiting.js'
export type { Headers, TlsOptions } from './brokers/contract.js'
export { LIMITS } from './brokers/limits.js'
export type { Client, TopicOptions } from './client/client.js'
export { type ConnectOptions, connect } from './client/connect.js'
export type { IggySdkClient, RawOptions } from './client/escape-hatches.js'
export type { Health, HealthOptions } from './client/health.js'
export type { Topic, TopicInfo } from './client/topic.js'
export type { Consumer } from './consumer/consumer.js'
export type { Failure, FailureAction, OnFailure } from './consumer/failures.js'
export type { Batch, BatchOptions } from './consumer/loops.js'
export type { ConsumerEvents, ConsumerOptions } from './consumer/options.js'
export type { ReadOptions } from './consumer/reader.js'
export type { HandlerContext, MessageHandler, RunOptions } from './consumer/runner.js'
export type { Bridge, BridgeEvents, BridgeOptions, BridgeSource } from './jobs/bridge.js'
export type { JobContent } from './jobs/content.js'
export { defineJob, type JobDefinition, type JobDefinitionOptions } from './jobs/define.js'
export type { JobOptions, JobRequest } from './jobs/enqueue/request.js'
export {
  type Enqueued,
  EnqueueFailed,
  type EnqueueResult,
  type IndexedRejection,
  JobFailed,
  JobNotFound,
  JobRejected,
  LeaseLost,
  PermanentFailure,
  RetryLater,
  type RetryLaterOptions,
  type StoredError,
} from './jobs/errors.js'
export type { QueueChanges, QueueSettings, RateLimit, Throttle } from './jobs/format/settings.js'
export type { Backoff, Custom, ExponentialBackoff, Rejection } from './jobs/format/spec.js'
export type { JobLogInfo, Jobs } from './jobs/jobs.js'
export { JOB_LIMITS } from './jobs/limits.js'
export type { JobsOptions } from './jobs/open.js'
export type { Explanation, JobCounts, QueueInfo } from './jobs/operate/explain.js'
export type { Hold } from './jobs/operate/holds.js'
export type { DeadLetter, JobInfo, ListOptions } from './jobs/operate/inspect.js'
export type { ResultOptions } from './jobs/operate/results.js'
export type { JobFilter, JobStatus } from './jobs/operate/selection.js'
export type { JobRef, ReplayOptions, Steered, SteerOptions } from './jobs/operate/steer.js'
export type { ScheduleInfo, ScheduleOptions } from './jobs/schedules/registry.js'
export type { DeadCause, JobEvent } from './jobs/state/details.js'
export {
  type BatchHandler,
  type BatchHandlerOptions,
  batchHandler,
  type Handlers,
  type Handling,
  type JobHandler,
} from './jobs/work/handlers.js'
export type { Job, NackOptions, ReservedJob } from './jobs/work/job.js'
export type { ReserveOptions } from './jobs/work/reserve.js'
export type { Worker } from './jobs/work/worker.js'
export type { WorkerEvents, WorkerOptions } from './jobs/work/worker-options.js'
export { BufferFull } from './producer/background/buffer.js'
export type { BackgroundProducerOptions, WhenFull } from './producer/background/options.js'
export type { BackgroundProducer, BackgroundProducerEvents } from './producer/background/producer.js'
export type { DirectProducer, DirectProducerOptions, SendResult } from './producer/direct.js'
export { type Confirmation, ProducerSendFailed, type Undelivered } from './producer/outcomes.js'
export {
  type ExponentialOptions,
  exponential,
  type JitterOptions,
  jitter,
  jitterWith,
} from './retry/backoff.js'
export { BrokerError, type FailureClass, type Repeatable } from './retry/failures.js'
export { type RetryOptions, RetryPolicy } from './retry/policy.js'
export { type WithRetryOptions, withRetry } from './retry/with-retry.js'
export type { TraceContext } from './telemetry/trace-context.js'
export { bytes, type Codec, json, SchemaMismatch, text } from './topic/codecs.js'
export { type Gap, OffsetOutOfRange, type OutOfRangePolicy } from './topic/cursor.js'
export type { PartitionLag, ResetOptions } from './topic/group-offsets.js'
export type { ConnectionEvents } from './topic/link.js'
export {
  type Message,
  MessageFailed,
  type OutgoingMessage,
  type UndecodableMessage,
} from './topic/messages.js'
export type { Position } from './topic/positions.js'
export { InvalidMessage, MessageTooLarge } from './topic/records.js'
