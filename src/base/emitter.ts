import { EventEmitter } from 'eventemitter3'
import { messageOf } from './errors.js'
import type { Logger } from './runtime.js'

type Listener<Args> = (...args: Extract<Args, unknown[]>) => unknown
type Guarded = (...args: unknown[]) => void

/** Typed events. A listener that throws or rejects is logged, and disturbs neither the others nor us. */
export class Emitter<Events> {
  readonly #emitter = new EventEmitter()
  readonly #guards = new WeakMap<object, Guarded>()
  readonly #logger: Logger

  constructor(logger: Logger) {
    this.#logger = logger
  }

  on<Name extends keyof Events & string>(event: Name, listener: Listener<Events[Name]>): this {
    this.#emitter.on(event, this.#guard(listener))
    return this
  }

  once<Name extends keyof Events & string>(event: Name, listener: Listener<Events[Name]>): this {
    this.#emitter.once(event, this.#guard(listener))
    return this
  }

  off<Name extends keyof Events & string>(event: Name, listener: Listener<Events[Name]>): this {
    this.#emitter.off(event, this.#guard(listener))
    return this
  }

  /** The name that `once` and `on` of `node:events` call. */
  removeListener<Name extends keyof Events & string>(event: Name, listener: Listener<Events[Name]>): this {
    return this.off(event, listener)
  }

  listenerCount(event: keyof Events & string): number {
    return this.#emitter.listenerCount(event)
  }

  /** @internal Returns whether anyone was listening. */
  emit<Name extends keyof Events & string>(event: Name, ...args: Extract<Events[Name], unknown[]>): boolean {
    return this.#emitter.emit(event, ...args)
  }

  #guard(listener: (...args: never) => unknown): Guarded {
    let guarded = this.#guards.get(listener)
    if (guarded) return guarded
    const report = (error: unknown): void =>
      this.#logger.error(`A listener threw: ${messageOf(error)}`, { error })
    guarded = (...args) => {
      try {
        const result: unknown = Reflect.apply(listener, this, args)
        if (result instanceof Promise) result.catch(report)
      } catch (error) {
        report(error)
      }
    }
    this.#guards.set(listener, guarded)
    return guarded
  }
}
