import type { Clock } from './runtime.js'
import { sleep } from './waiting.js'

// A close that is awaited inside a handler would wait for that very handler. AsyncLocalStorage could tell, but
// before Node 24 it slows every promise in the process. V8's async stack trace costs nothing until it is read.

const MAX_FRAMES = 100

let marks = 0

/** Names the function that called `callee`, as `isAwaitedBy` knows it. */
export function callerOf(callee: (...args: never[]) => unknown): string | undefined {
  return framesAbove(callee)[0]
}

/** Wraps a function, so that `isAwaitedBy(name)` can tell when one of its calls is waiting. */
export function marked<A, B>(
  run: (a: A, b: B) => unknown,
): { name: string; run: (a: A, b: B) => Promise<unknown> } {
  const name = `handler#${++marks}@`
  const wrapper = async (a: A, b: B): Promise<unknown> => await run(a, b)
  return { name, run: Object.defineProperty(wrapper, 'name', { value: name.slice(0, -1) }) }
}

/** Whether the named function is waiting for this call. A chain that is not plain `await`s hides it. */
export async function isAwaitedBy(clock: Clock, name: string): Promise<boolean> {
  // By the next turn, everyone up the chain has reached their `await`.
  await sleep(clock, 0)
  return framesAbove(framesAbove).some((frame) => frame.startsWith(name))
}

function framesAbove(callee: (...args: never[]) => unknown): string[] {
  const { prepareStackTrace, stackTraceLimit } = Error
  const trace: { stack?: unknown } = {}
  const describe = (site: NodeJS.CallSite): string =>
    `${site.getFunctionName()}@${site.getFileName()}:${site.getEnclosingLineNumber()}:${site.getEnclosingColumnNumber()};`
  // Reflect.set, since a hardened process freezes Error.
  Reflect.set(Error, 'prepareStackTrace', (_: Error, sites: NodeJS.CallSite[]) => sites.map(describe))
  Reflect.set(Error, 'stackTraceLimit', MAX_FRAMES)
  Error.captureStackTrace(trace, callee)
  const { stack } = trace
  Reflect.set(Error, 'prepareStackTrace', prepareStackTrace)
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit)
  return Array.isArray(stack) ? stack : []
}
