import { UnreadableData } from '../../base/errors.js'
import { BrokerError, type FailureClass } from '../../retry/failures.js'
import { type Address, showAddress } from './url.js'

/** By the first word of an error reply. The server sends each of these before a script has written anything. */
const REFUSALS = new Map<string, FailureClass>([
  ['LOADING', 'unavailable'],
  ['READONLY', 'unavailable'],
  ['MASTERDOWN', 'unavailable'],
  ['CLUSTERDOWN', 'unavailable'],
  ['TRYAGAIN', 'unavailable'],
  ['NOREPLICAS', 'unavailable'],
  ['MISCONF', 'unavailable'],
  ['BUSY', 'overloaded'],
  ['OOM', 'overloaded'],
  ['NOAUTH', 'unauthorized'],
  ['NOPERM', 'unauthorized'],
  ['WRONGPASS', 'unauthorized'],
  ['DENIED', 'unauthorized'],
])

/** The server answered with an error. The driver's own is not kept as the cause, since it holds the request. */
export class Refused extends BrokerError {
  /** The reply's first word. */
  readonly reply: string
  /** Where a cluster says that the key lives. */
  readonly redirect: Address | undefined

  constructor(server: Address, text: string) {
    const [reply = '', , target = ''] = text.split(' ')
    const isRedirect = reply === 'MOVED' || reply === 'ASK'
    const isFull = text.startsWith('ERR max number of clients')
    const failure = isRedirect || isFull ? 'unavailable' : REFUSALS.get(reply)
    // Redis undoes nothing when a script fails halfway.
    const unconfirmed = failure === undefined && text.includes('script:')
    super(failure ?? 'invalid', `Redis at ${showAddress(server)} refused: ${text}`, { unconfirmed })
    this.reply = reply
    const colon = target.lastIndexOf(':')
    this.redirect = isRedirect
      ? { host: target.slice(0, colon) || server.host, port: Number(target.slice(colon + 1)) }
      : undefined
  }
}

export function isReply(error: unknown, reply: string): error is Refused {
  return error instanceof Refused && error.reply === reply
}

export function errorFromReply(server: Address, text: string): Error {
  const damage = /^(?:ERR )?DAMAGED (.*?)(?: script: .*)?$/s.exec(text)?.[1]
  if (damage) return new UnreadableData('damaged', `In Redis at ${showAddress(server)}, ${damage}`)
  return new Refused(server, text)
}
