import type { StandardSchemaV1 } from '@standard-schema/spec'
import { InvalidOption } from '../../base/errors.js'
import { callable, onlyKnown, show, wholeNumber } from '../../base/options.js'
import { checkName } from '../../topic/records.js'
import type { Want } from '../format/ops.js'
import type { Job } from './job.js'
import { checkNames } from './reserve.js'

const LARGEST_BATCH = 1000

/** What it returns is the job's result. What it throws fails the attempt. */
export type JobHandler<Payload = unknown> = (job: Job<Payload>) => unknown

/**
 * Returns nothing if every job is done, else an entry for each in order: an `Error` or a promise that rejects
 * fails that job, and anything else is its result. A throw fails them all.
 */
export type BatchHandler<Payload = unknown> = (jobs: Job<Payload>[]) => unknown

export interface BatchHandlerOptions {
  /** The most jobs in one call. A call does not wait to be full. */
  readonly maxJobs: number
}

/** A handler and what a worker needs to know to call it. */
export interface HandlerParts {
  readonly run: JobHandler<never> | BatchHandler<never>
  /** Present for a batch handler. */
  readonly batchSize?: number | undefined
  readonly queue?: string
  readonly type?: string
  readonly schema?: StandardSchemaV1 | undefined
}

/** For a worker's `handlers`. Made by a job definition or by `batchHandler`. */
export class Handling {
  /** @internal */
  readonly parts: HandlerParts
  // Makes the type nominal, so that no other object passes for one.
  declare private readonly brand: never

  /** @internal */
  constructor(parts: HandlerParts) {
    callable('handler', parts.run)
    this.parts = parts
  }
}

/** Handles up to `maxJobs` jobs of one queue and type in a call, which takes one of the worker's slots. */
export function batchHandler<Payload = unknown>(
  run: BatchHandler<Payload>,
  options: BatchHandlerOptions,
): Handling {
  onlyKnown('a batch handler', options, ['maxJobs'])
  return new Handling({ run, batchSize: wholeNumber('maxJobs', options.maxJobs, 1, LARGEST_BATCH) })
}

// A method's parameter is checked both ways, so a handler may name the payload that it expects.
type LooseHandler = { handle(job: Job): unknown }['handle']

/** By type, or a list made by job definitions, which know their own queue and type. */
export type Handlers = Readonly<Record<string, LooseHandler | Handling>> | readonly Handling[]

/** Which handler takes which job. */
export class Routes {
  readonly wants: Want[]
  readonly #byQueue = new Map<string, Map<string, HandlerParts>>()

  constructor(handlers: Handlers, queues: readonly string[] | undefined) {
    if (typeof handlers !== 'object' || handlers === null || Object.keys(handlers).length === 0) {
      throw new InvalidOption('handlers', `must name at least one handler, not ${show(handlers)}`)
    }
    const served = queues === undefined && Array.isArray(handlers) ? undefined : checkNames('queues', queues)
    for (const [name, handler] of Object.entries(handlers)) {
      if (!Array.isArray(handlers)) {
        const parts =
          handler instanceof Handling
            ? handler.parts
            : { run: callable(`handlers.${name}`, handler).bind(handlers) }
        for (const queue of served ?? []) this.#add(queue, checkName('a type in handlers', name), parts)
      } else if (handler instanceof Handling && handler.parts.queue && handler.parts.type) {
        if (served?.includes(handler.parts.queue) !== false)
          this.#add(handler.parts.queue, handler.parts.type, handler.parts)
      } else {
        throw new InvalidOption('handlers', "as a list takes only what a job definition's handle() gives")
      }
    }
    const unserved = served?.find((queue) => !this.#byQueue.has(queue))
    if (unserved !== undefined)
      throw new InvalidOption('queues', `names ${show(unserved)}, for which there is no handler`)
    this.wants = Array.from(this.#byQueue, ([queue, byType]) => {
      const batches = [...byType].flatMap(([type, { batchSize }]) =>
        batchSize ? [[type, batchSize] as const] : [],
      )
      return { queue, types: [...byType.keys()], batches: batches.length > 0 ? batches : undefined }
    })
  }

  /** A worker is only given the types that it asked for. */
  for({ queue, type }: { queue: string; type: string }): HandlerParts {
    return this.#byQueue.get(queue)?.get(type) as HandlerParts
  }

  #add(queue: string, type: string, parts: HandlerParts): void {
    const byType = this.#byQueue.get(queue) ?? new Map()
    if (byType.has(type))
      throw new InvalidOption('handlers', `has two for type ${show(type)} of queue ${show(queue)}`)
    this.#byQueue.set(queue, byType.set(type, parts))
  }
}
