import { MillraceError, messageOf } from '../../base/errors.js'
import { BrokerError, type FailureClass } from '../../retry/failures.js'
import { wrongSdk } from './sdk.js'

/** The server's error codes that we act on. */
const CODES = {
  /** Also the answer to storing a group's offset without owning the partition. */
  unresolved: [20],
  forbidden: [41],
  appliedWithoutReply: [59],
  topicMissing: [1009, 1010, 2010, 2011],
  partitionMissing: [3007],
  offsetMissing: [3021],
  groupMissing: [5000, 5003],
  nameTaken: [1012, 2013, 5004],
  notOwner: [5006, 5009],
  otherProtocol: [14003],
} as const

const SESSION_ENDED = 40
const BAD_LOGIN = [42, 43, 44, 47, 53, 54]

/** Answers that prove that nothing was applied. Any other code proves nothing. */
const REFUSALS: readonly (readonly [FailureClass, readonly number[]])[] = [
  ['unavailable', [SESSION_ENDED]],
  ['unauthorized', [...CODES.forbidden, ...BAD_LOGIN]],
  ['fenced', CODES.notOwner],
  ['not-found', [...CODES.unresolved, ...CODES.topicMissing, ...CODES.partitionMissing]],
  ['not-found', [...CODES.offsetMissing, ...CODES.groupMissing]],
  ['invalid', CODES.nameTaken],
  // A command, name, count, size, option or offset that the server does not take.
  ['invalid', [3, 4, 5, 6, 46, 1013, 1019, 1020, 2014, 2015, 2019, 2021, 5005]],
  ['invalid', [4009, 4017, 4022, 4023, 4041, 4042, 4043, 4100]],
]

// Before 0.11 the SDK tells these apart by their text alone.
const NEVER_SENT =
  /^(connection closed before queued|connection is not writable|reconnect maxRetries exceeded)/
const NEVER_SENT_NAMES = ['NotConnectedError', 'LaneBlockedError']

/** The SDK's own error, whether or not we have wrapped it. */
function sdkErrorOf(error: unknown): { name?: string; errorCode?: number } {
  return (error instanceof BrokerError ? error.cause : error) ?? {}
}

export function hasCode(error: unknown, ...kinds: (keyof typeof CODES)[]): boolean {
  const { errorCode } = sdkErrorOf(error)
  return kinds.some((kind) => CODES[kind].some((code) => code === errorCode))
}

/** For `catch`: lets pass an answer which says that what was wanted is so already. */
export function tolerate(...kinds: (keyof typeof CODES)[]): (error: unknown) => void {
  return (error) => {
    if (!hasCode(error, ...kinds)) throw error
  }
}

/** Whether a write that failed is known to be stored all the same. */
export function wasApplied(error: unknown): boolean {
  return hasCode(error, 'appliedWithoutReply') || sdkErrorOf(error).name === 'DeserializeError'
}

export function wasReplyTooLarge(error: unknown): boolean {
  return sdkErrorOf(error).name === 'ProtocolFrameError'
}

function classOf(error: unknown): FailureClass {
  const { name = '', errorCode } = sdkErrorOf(error)
  // An eviction answers the session, not the request.
  if (name === 'VsrEvictionError') return 'aborted'
  if (name === 'VsrResponseTimeoutError') return 'deadline-exceeded'
  if (NEVER_SENT_NAMES.includes(name) || NEVER_SENT.test(messageOf(error))) return 'unavailable'
  return REFUSALS.find(([, codes]) => codes.some((code) => code === errorCode))?.[0] ?? 'aborted'
}

/** The failure of a request that was handed to the SDK. */
export function requestFailure(error: unknown): MillraceError {
  if (error instanceof MillraceError) return error
  const failure = classOf(error)
  const hint = failure === 'unauthorized' ? '. The user lacks a permission' : ''
  return new BrokerError(failure, `Iggy: ${messageOf(error)}${hint}`, { cause: error })
}

/** The failure to connect and log in. No request has been sent yet. */
export function loginFailure(error: unknown, where: string): MillraceError {
  if (hasCode(error, 'otherProtocol')) {
    return wrongSdk(`The server at ${where} does not speak the protocol of the installed SDK`, error)
  }
  if (BAD_LOGIN.some((code) => code === sdkErrorOf(error).errorCode)) {
    return new BrokerError('unauthorized', `Iggy at ${where} refused the credentials`, { cause: error })
  }
  // A refused dial of a name with several addresses has a code and no message.
  const reason = error instanceof AggregateError ? error.errors.map(messageOf).join(', ') : messageOf(error)
  return new BrokerError('unavailable', `Cannot connect to Iggy at ${where}: ${reason}`, { cause: error })
}
