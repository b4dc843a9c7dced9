import { duration, instant, onlyKnown, wholeNumber } from '../base/options.js'
import { type Logger, systemRuntime } from '../base/runtime.js'
import type { CloseOptions } from '../base/waiting.js'
import { Client } from '../client/client.js'
import { openBroker } from '../client/connect.js'
import { span } from '../jobs/enqueue/checks.js'
import { type RetryOptions, RetryPolicy } from '../retry/policy.js'
import { Link } from '../topic/link.js'
import { type BrokerOperation, type Fault, type FaultOptions, Faults } from './faults.js'
import { seeded } from './seeded.js'
import { VirtualClock } from './virtual-clock.js'

export type { BrokerOperation, Fault, FaultOptions } from './faults.js'

/** A handler that is stuck at the end of a test must not cost it more than a runner allows. */
const CLOSE_TIMEOUT_MS = 1000

export interface TestClientOptions {
  /** Where virtual time starts. The real time by default. */
  readonly now?: Date | number | undefined
  /** Fixes ids and jitter. @default 1 */
  readonly seed?: number | undefined
  readonly retry?: RetryOptions | undefined
  readonly logger?: Logger | undefined
  /** In real time: a handler that takes longer is taken to be waiting for the test. @default 500 */
  readonly handlerWaitMs?: number | undefined
}

/** Its functions may be destructured. */
export interface TestClient extends AsyncDisposable {
  readonly client: Client
  /** Moves time on, stopping at each due time to let handlers finish. */
  advance(ms: number): Promise<void>
  /** Resolves when all that can happen without time passing has happened. */
  settle(): Promise<void>
  /** Makes the next call of that broker operation fail at once. */
  failNext(operation: BrokerOperation, fault: Fault, options?: FaultOptions): void
  /** The virtual time, in milliseconds since the epoch. */
  now(): number
  /** Closes the client. Its deadline is 1 s by default. */
  close(options?: CloseOptions): Promise<void>
}

/**
 * A real client on an empty in-memory broker, with virtual time and faults on request. Like Iggy, that broker does
 * not recognise a repeated append, so a lost answer leaves a send unconfirmed.
 */
export async function createTestClient(options: TestClientOptions = {}): Promise<TestClient> {
  onlyKnown('createTestClient()', options, ['now', 'seed', 'retry', 'logger', 'handlerWaitMs'])
  const system = systemRuntime(options.logger)
  const clock = new VirtualClock(
    instant('now', options.now ?? system.clock.now()),
    duration('handlerWaitMs', options.handlerWaitMs ?? 500),
  )
  const runtime = {
    ...system,
    clock,
    ...seeded(wholeNumber('seed', options.seed ?? 1, Number.MIN_SAFE_INTEGER)),
  }
  const retry = new RetryPolicy(options.retry)
  const faults = new Faults()
  const client = new Client(new Link(faults.wrap(await openBroker('memory:', runtime)), runtime, retry))
  const close = ({ timeoutMs = CLOSE_TIMEOUT_MS }: CloseOptions = {}): Promise<void> =>
    client.close({ timeoutMs })
  return {
    client,
    advance: async (ms) => clock.advance(span('ms', ms)),
    settle: () => clock.settle(),
    failNext: (operation, fault, choice) => faults.failNext(operation, fault, choice),
    now: () => clock.now(),
    close,
    [Symbol.asyncDispose]: () => close(),
  }
}
