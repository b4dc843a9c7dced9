import { onTestFinished } from 'vitest'
import { systemRuntime } from '../../src/base/runtime.js'
import { abortable, deferred } from '../../src/base/waiting.js'
import { Client } from '../../src/client/client.js'
import { connect, openBroker } from '../../src/client/connect.js'
import { BrokerError } from '../../src/retry/failures.js'
import { RetryPolicy } from '../../src/retry/policy.js'
import { Link } from '../../src/topic/link.js'
import { recordingLogger } from './logger.js'

// A test that cares what close reports calls it itself.
const closeAtEnd = (client) => onTestFinished(() => client.close({ timeoutMs: 200 }).catch(() => {}))

/** A client that closes when the test ends. Takes the options of `connect`. */
export async function openClient(url, options = {}) {
  const logger = recordingLogger()
  const client = await connect(url, { logger, ...options })
  closeAtEnd(client)
  return { client, logger }
}

/** The same, with `faults` between it and the broker. `runtime` replaces parts of the runtime, such as the clock. */
export async function openFaultyClient(url, { runtime: replaced = {}, ...options } = {}) {
  const logger = recordingLogger()
  const runtime = { ...systemRuntime(logger), ...replaced }
  const broker = await openBroker(url, runtime, options)
  const faults = new Faults()
  const link = new Link(faults.wrap(broker), runtime, new RetryPolicy(options.retry))
  const client = new Client(link)
  closeAtEnd(client)
  return { client, logger, faults, link, traits: broker.traits }
}

/**
 * An operation is a method of `Broker` or `Membership` ('append', 'commit'), or '*' for all of them. A rule
 * applies to the calls whose arguments pass `when`: it lets `skip` of them by, then takes `times` (1 by default).
 * It has `hits`, a promise `reached` for the first of them, and `end()`.
 */
class Faults {
  #rules = new Set()
  #counts = new Map()

  /** The broker never sees the call. */
  fail(operation, { failure = 'unavailable', ...choice } = {}) {
    return this.intercept(operation, choice, () => {
      throw new BrokerError(failure, `injected ${failure}`)
    })
  }

  /** The broker applies the call, and the caller cannot know. */
  loseAnswer(operation, choice = {}) {
    return this.intercept(operation, choice, async (apply) => {
      await apply()
      throw new BrokerError('aborted', 'injected lost answer')
    })
  }

  /** The call waits until the rule's `end()` or its own signal. With `answer: true` the broker sees it first. */
  hold(operation, { answer = false, ...choice } = {}) {
    const rule = this.intercept(operation, choice, async (apply, args) => {
      const result = answer ? await apply() : undefined
      const signal = args.find((arg) => arg instanceof AbortSignal)
      await abortable(rule.ended, signal).catch(() => {
        throw new BrokerError('cancelled', 'cancelled while held')
      })
      return answer ? result : apply()
    })
    return rule
  }

  /** Every new call fails until the rule's `end()`. */
  outage() {
    return this.fail('*', { times: Infinity })
  }

  /** Sees the arguments of each call that no earlier rule takes, and changes nothing. */
  watch(operation, see) {
    return this.intercept(operation, { when: (...args) => void see(...args) }, undefined)
  }

  /** `act(apply, args)` stands in for the call. */
  intercept(operation, { times = 1, skip = 0, when = () => true }, act) {
    const [reached, ended] = [deferred(), deferred()]
    const rule = {
      hits: 0,
      reached: reached.promise,
      ended: ended.promise,
      end: () => {
        this.#rules.delete(rule)
        ended.resolve()
      },
      act,
      takes(name, args) {
        if ((operation !== '*' && operation !== name) || rule.hits >= times) return false
        if (!when(...args) || skip-- > 0) return false
        rule.hits++
        reached.resolve()
        return true
      },
    }
    this.#rules.add(rule)
    return rule
  }

  /** Calls so far, failed ones included. */
  count(operation) {
    return this.#counts.get(operation) ?? 0
  }

  wrap(subject) {
    return new Proxy(subject, {
      get: (_, name) => {
        const member = subject[name]
        if (typeof member !== 'function') return member
        if (name === 'close') return member.bind(subject)
        return async (...args) => {
          const result = await this.#call(name, args, () => member.apply(subject, args))
          return name === 'join' ? this.wrap(result) : result
        }
      },
    })
  }

  #call(name, args, apply) {
    this.#counts.set(name, this.count(name) + 1)
    for (const rule of this.#rules) if (rule.takes(name, args)) return rule.act(apply, args)
    return apply()
  }
}
