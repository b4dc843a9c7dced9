import { expect, test } from 'vitest'
import { check } from './checker.js'

const STRICT = { deduplicates: true, finalReads: true }

const offered = (ids, more = {}) => ({ type: 'offered', actor: 'p', lane: 'k', ids, ...more })
const acknowledged = (ids, baseOffset = undefined) => ({
  type: 'acknowledged',
  ids,
  partition: 0,
  baseOffset,
})
const at = (type, id, offset) => ({ type, actor: 'c', id, partition: 0, offset })
const stored = (...ids) => ids.map((id, offset) => at('stored', id, offset))
const handled = (...ids) => ids.map((id, offset) => at('handled', id, offset))
const delivered = (...ids) => [...stored(...ids), ...handled(...ids)]
const sent = [offered(['a', 'b']), acknowledged(['a', 'b'])]
const assigned = (partition) => ({ type: 'assigned', actor: 'c', partitions: [partition] })

const enqueued = ['x', 'y'].flatMap((id) => [offered([id]), { type: 'acknowledged', ids: [id], jobId: id }])
const started = (id, at, more = {}) => ({ type: 'started', id, jobId: id, attempt: 1, at, ...more })
const completed = (id) => ({ type: 'completed', id, jobId: id })
const ran = [...enqueued, started('x', 1), started('y', 2), completed('x'), completed('y')]

const kindsIn = (history, promises = STRICT) => check(history, promises).map(({ kind }) => kind)

test.each([
  [
    'messages and jobs that all arrive',
    [offered(['a', 'b']), acknowledged(['a', 'b'], 0), ...delivered('a', 'b'), ...ran],
  ],
  ['an unconfirmed message that is missing', [offered(['u']), ...sent, ...delivered('a', 'b')]],
  ['an unconfirmed message that lands late', [offered(['u']), ...sent, ...delivered('a', 'b', 'u')]],
  [
    'keys that overtake each other',
    [offered(['o'], { lane: 'other' }), acknowledged(['o']), ...sent, ...delivered('a', 'b', 'o')],
  ],
  ['a repeat after a new assignment', [...sent, ...delivered('a', 'b'), assigned(0), ...handled('a', 'b')]],
  ['a second attempt of a job', [...ran, started('x', 3, { attempt: 2 })]],
  ['starts that were reported out of turn', [...enqueued, started('y', 2), started('x', 1)]],
])('finds nothing wrong with %s', (_, history) => {
  expect(check(history, STRICT)).toEqual([])
})

test.each([
  ['lost', 'an acknowledged message is not stored', [...sent, ...delivered('a')]],
  ['lost', 'a stored message reaches no consumer', [...sent, ...stored('a', 'b'), at('handled', 'b', 1)]],
  ['lost', 'a job never runs', [...enqueued, started('y', 1)]],
  ['lost', 'a job never finishes', [...ran, { type: 'unfinished', jobId: 'x', state: 'leased' }]],
  ['reordered', 'one key is stored out of order', [...sent, ...delivered('b', 'a')]],
  ['reordered', 'a consumer goes back', [...sent, ...delivered('a', 'b'), assigned(1), ...handled('a')]],
  ['reordered', 'jobs of one key start out of order', [...enqueued, started('x', 2), started('y', 1)]],
  ['doubled', 'a message is stored twice', [...sent, ...delivered('a', 'b', 'b')]],
  ['doubled', 'a consumer is given one twice', [...sent, ...delivered('a', 'b'), at('handled', 'b', 1)]],
  ['doubled', 'one enqueue makes two jobs', [...ran, started('x', 3, { jobId: 'other' })]],
  ['doubled', 'two workers run one attempt', [...ran, started('x', 3)]],
  ['doubled', 'a job has two outcomes', [...ran, completed('x')]],
  [
    'misplaced',
    'a confirmation has the wrong offset',
    [offered(['a']), acknowledged(['a'], 1), ...delivered('a')],
  ],
  [
    'phantom',
    'a refused message is stored',
    [offered(['a']), { type: 'refused', ids: ['a'] }, ...delivered('a')],
  ],
  ['phantom', 'nobody sent a message', delivered('a')],
  ['phantom', 'nobody enqueued a job', [started('x', 1)]],
  ['crashed', 'a process ends unasked', [{ type: 'crashed', actor: 'p', detail: 'ended with 1' }]],
])('finds it %s when %s', (kind, _, history) => {
  expect(kindsIn(history)).toEqual([kind])
})

test('allows a second copy only to a sender that resends, on a broker that cannot tell', () => {
  const twice = (mayResend) => [offered(['a'], { mayResend }), acknowledged(['a'], 1), ...delivered('a', 'a')]
  const lenient = { ...STRICT, deduplicates: false }
  expect([kindsIn(twice(true), lenient), kindsIn(twice(false), lenient), kindsIn(twice(true))]).toEqual([
    [],
    ['doubled'],
    ['doubled'],
  ])
})

test('allows a read that a failover undid only where reads are not final', () => {
  const history = [offered(['u']), ...sent, ...stored('a', 'b'), ...handled('u', 'b')]
  expect([kindsIn(history), kindsIn(history, { ...STRICT, finalReads: false })]).toEqual([['phantom'], []])
})
