import type { StandardSchemaV1 } from '@standard-schema/spec'
import { InvalidOption } from '../base/errors.js'
import { onlyKnown } from '../base/options.js'
import { andThen, type Codec, json, validate } from '../topic/codecs.js'
import { definedOnly } from './enqueue/checks.js'
import { isRejection, type Prepared, prepare } from './enqueue/prepare.js'
import { type DefinedRequest, type JobOptions, type JobRequest, PAYLOAD_CODEC } from './enqueue/request.js'
import type { Rejection } from './format/spec.js'
import {
  type BatchHandler,
  type BatchHandlerOptions,
  batchHandler,
  Handling,
  type JobHandler,
} from './work/handlers.js'

export interface JobDefinitionOptions
  extends Pick<JobOptions, 'priority' | 'maxAttempts' | 'backoff' | 'timeoutMs' | 'custom'> {
  readonly queue: string
  readonly type: string
}

/** Call it to make a request. Its options override the definition's. */
export interface JobDefinition<Input, Output = Input> {
  (
    ...args: undefined extends Input
      ? [payload?: Input, options?: JobOptions]
      : [payload: Input, options?: JobOptions]
  ): JobRequest
  readonly queue: string
  readonly type: string
  handle(handler: JobHandler<Output>): Handling
  handleBatch(handler: BatchHandler<Output>, options: BatchHandlerOptions): Handling
}

/** Declares a job once, typed at both ends. A schema's input is checked and stored; the handler gets its output. */
export function defineJob<Input, Output>(
  options: JobDefinitionOptions & { readonly schema: StandardSchemaV1<Input, Output> },
): JobDefinition<Input, Output>
export function defineJob<Payload = unknown>(options: JobDefinitionOptions): JobDefinition<Payload>
export function defineJob(
  options: JobDefinitionOptions & { schema?: StandardSchemaV1 },
): JobDefinition<unknown> {
  onlyKnown('defineJob()', options, [
    'queue',
    'type',
    'schema',
    'priority',
    'maxAttempts',
    'backoff',
    'timeoutMs',
    'custom',
  ])
  const { schema, ...defaults } = options
  const { queue, type } = defaults
  const checked = prepare(defaults) as Prepared | Rejection
  if (isRejection(checked)) throw new InvalidOption('defineJob()', `was refused: ${checked.message}`)
  const codec = schema && allowingNothing(schema)
  const request = (payload?: unknown, overrides?: JobOptions): DefinedRequest => {
    return { ...defaults, ...(overrides && definedOnly(overrides)), payload, [PAYLOAD_CODEC]: codec }
  }
  return Object.assign(request, {
    queue,
    type,
    handle: (run: JobHandler) => new Handling({ run, queue, type, schema }),
    handleBatch: (run: BatchHandler, batch: BatchHandlerOptions) =>
      new Handling({ ...batchHandler(run, batch).parts, queue, type, schema }),
  })
}

/** JSON cannot spell undefined, but a job may have no payload if its schema agrees. */
function allowingNothing(schema: StandardSchemaV1): Codec<unknown> {
  const { encode, decode } = json(schema)
  return {
    decode,
    encode: (value) => (value === undefined ? andThen(validate(schema, value), () => '') : encode(value)),
  }
}
