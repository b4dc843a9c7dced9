import { afterEach, expect, test, vi } from 'vitest'
import { connect } from '../../src/index.js'
import { sdk } from '../support/iggy/server.js'
import {
  describeWithServer,
  freshStream,
  MEMBER,
  openIggy,
  openSdk,
  range,
  textHeader,
  textOf,
} from './set-up.js'

// What a healthy server will not do on demand is done here, between us and the real SDK.
const driver = vi.hoisted(() => ({ replacement: undefined }))
vi.mock('../../src/brokers/driver.js', async (original) => {
  const { loadDriver } = await original()
  const load = (name, ...rest) =>
    (name === 'apache-iggy' && driver.replacement?.(loadDriver, ...rest)) || loadDriver(name, ...rest)
  return { loadDriver: load }
})
afterEach(() => {
  driver.replacement = undefined
})

const [LOGIN, POLL, SEND] = [38, 100, 101]
const CHANGES_TO_GROUPS = [121, 122, 602, 603, 604]
const answer = (data) => ({ status: 0, length: data.length, data })
const named = (name) => Object.assign(new Error(name), { name })

/** Clients opened from now on hand each command to `act(code, send)`. */
function intercept(act) {
  const getRawClient = (config) => {
    const raw = sdk.getRawClient(config)
    const send = raw.sendCommand.bind(raw)
    raw.sendCommand = async (...args) => act(args[0], () => send(...args))
    return raw
  }
  driver.replacement = () => ({ ...sdk, getRawClient })
}

test.each([
  ['missing', (load, installAs) => load('./not-installed.js', installAs)],
  ['too old', () => ({ Client: class {} })],
])('an SDK that is %s gives an error that says what to install', async (_, replacement) => {
  driver.replacement = replacement
  await expect(connect('iggy://user:password@127.0.0.1:1')).rejects.toMatchObject({
    code: 'DRIVER_UNUSABLE',
    message: expect.stringMatching(/npm install apache-iggy@0\.11.*apache-iggy@0\.10/),
  })
})

describeWithServer('answers that are rare', (server) => {
  async function setUp(code, act) {
    intercept((each, send) => (each === code ? act(send) : send()))
    const opened = await openIggy(freshStream(server).url)
    await opened.broker.ensureTopic('t', { partitions: 1 })
    return opened
  }

  test('a server of another generation says what to install', async () => {
    await expect(setUp(LOGIN, () => Promise.reject(new sdk.VsrEvictionError(14003)))).rejects.toMatchObject({
      code: 'DRIVER_UNUSABLE',
      message: expect.stringContaining('npm install apache-iggy@'),
    })
  })

  test('each failure of a write has its true class', async () => {
    const response = (code) => new sdk.ResponseError(SEND, code)
    const certain = [
      [response(20), 'not-found'],
      [response(40), 'unavailable'],
      [response(41), 'unauthorized'],
      [response(4022), 'invalid'],
      [new Error('connection closed before queued commands were sent'), 'unavailable'],
      [new Error('connection is not writable'), 'unavailable'],
      [new Error('reconnect maxRetries exceeded (count: 0)'), 'unavailable'],
      [named('LaneBlockedError'), 'unavailable'],
      [named('NotConnectedError'), 'unavailable'],
    ]
    const inDoubt = [
      ...[57, 58, 4010, 99_999].map((code) => [response(code), 'aborted']),
      [new sdk.VsrEvictionError(40), 'aborted'],
      [new sdk.ProtocolFrameError('too large'), 'aborted'],
      [new Error('read ECONNRESET'), 'aborted'],
      [named('OperationUncertainError'), 'aborted'],
      [named('VsrResponseTimeoutError'), 'deadline-exceeded'],
    ]
    const errors = [...certain, ...inDoubt].map(([error]) => error)
    const { append } = await setUp(SEND, () => Promise.reject(errors.shift()))
    for (const [cases, unconfirmed] of [
      [certain, false],
      [inDoubt, true],
    ]) {
      for (const [error, failure] of cases) {
        await expect(append(['a']), error.message).rejects.toMatchObject({ failure, unconfirmed })
      }
    }
  })

  test.each([
    ['no confirmation', () => answer(Buffer.alloc(4))],
    ['"applied, reply lost"', () => Promise.reject(new sdk.ResponseError(SEND, 59))],
    ['an answer that cannot be decoded', () => Promise.reject(new sdk.DeserializeError('cut short'))],
  ])('a write that gets %s counts as committed', async (_, reply) => {
    const { append, read } = await setUp(SEND, (send) => send().then(reply))
    expect(await append(['a'])).toBeUndefined()
    expect((await read(0)).map(textOf)).toEqual(['a'])
  })

  test('a read that fails inside the server is not taken for a partition with nothing left', async ({
    skip,
  }) => {
    if (sdk.CommitPolicy) skip('server 0.10 polls with another command')
    let failures = 0
    const { broker, append } = await setUp(POLL, (send) =>
      failures-- > 0 ? answer(Buffer.alloc(16)) : send(),
    )
    await append(['a', 'b'])
    for (failures of [1, 2])
      await expect(broker.offsetForTime('t', 0, 0)).rejects.toMatchObject({ failure: 'unavailable' })
    expect(await broker.offsetForTime('t', 0, 0)).toBe(0)
  })

  test('a crash at any step of mending a group loses no offset', async ({ skip }) => {
    if (sdk.CommitPolicy) skip('server 0.10 expires dead members by itself')
    const STEPS = 11
    const { url, at } = freshStream(server)
    const first = await openIggy(url)
    await first.broker.ensureTopic('t', { partitions: 2 })
    for (const partition of [0, 1]) await first.append(['a', 'b', 'c'], { partition })
    const iggy = openSdk(server)
    for (const step of range(STEPS + 1)) {
      await iggy.group.ensureAndJoin(at.streamId, at.topicId, `g${step}`)
      const consumer = sdk.Consumer.Group(`g${step}`)
      for (const partitionId of [0, 1])
        await iggy.offset.store({ ...at, consumer, partitionId, offset: BigInt(partitionId) })
    }
    await server.restart()
    const { broker } = await openIggy(url)

    const crashing = []
    for (const step of range(STEPS + 1)) {
      let changesLeft = step
      intercept((code, send) =>
        CHANGES_TO_GROUPS.includes(code) && changesLeft-- <= 0 ? crashing[step].close().then(send) : send(),
      )
      crashing.push((await openIggy(url)).broker)
    }
    const mend = async (mender, group) => (await mender.join('t', group, MEMBER)).sync()
    const outcomes = await Promise.allSettled(crashing.map((each, step) => mend(each, `g${step}`)))
    expect(outcomes.map(({ status }) => status)).toEqual([...Array(STEPS).fill('rejected'), 'fulfilled'])
    await crashing[STEPS].close()

    const recover = async (group) => {
      expect(await broker.groupOffsets('t', group), group).toEqual([{ next: 1 }, { next: 2 }])
      expect(await mend(broker, group), group).toHaveLength(2)
      expect(await broker.groupOffsets('t', group), group).toEqual([{ next: 1 }, { next: 2 }])
    }
    await Promise.all(range(STEPS + 1).map((step) => recover(`g${step}`)))
    expect(await openSdk(server).group.list(at)).toHaveLength(STEPS + 1)
  })
})

// This is no run of SDK 0.11. It runs our side of that generation, against the calls that its documents describe.
describeWithServer("the calls of SDK 0.11, played by the installed SDK's", (server) => {
  async function setUp() {
    const waits = []
    class SimpleClient extends sdk.SimpleClient {
      constructor(raw) {
        super(raw)
        const { poll } = this.message
        this.message.poll = async ({ strategy, options: { count, maxWait }, ...from }) => {
          waits.push(maxWait)
          for (const until = Date.now() + maxWait; ; ) {
            const reply = await poll({ ...from, pollingStrategy: strategy, count, autocommit: false })
            if (reply.count > 0 || Date.now() >= until) return reply
          }
        }
      }
    }
    if (!sdk.CommitPolicy) driver.replacement = () => ({ ...sdk, SimpleClient, CommitPolicy: {} })
    const stream = freshStream(server)
    const opened = await openIggy(stream.url)
    await opened.broker.ensureTopic('t', { partitions: 1 })
    return { ...opened, ...stream, waits }
  }

  test('carry keys, headers, offsets and times', async () => {
    const { broker, append, read } = await setUp()
    await append(['zero'])
    const records = [{ payload: 'é', key: 'k', headers: { a: 'b' } }]
    expect(await append([], { records })).toBe(1)
    const [record] = await read(1)
    expect({ ...record, payload: textOf(record) }).toMatchObject({ ...records[0], offset: 1 })
    expect(await broker.offsetForTime('t', 0, record.timestamp - 60_000)).toBe(0)
    expect(await broker.offsetForTime('t', 0, record.timestamp + 1)).toBe(2)
  })

  test('leave the waiting to the server', async () => {
    const { append, read, waits } = await setUp()
    const [records] = await Promise.all([read(0, { waitMs: 600_000 }), append(['a'])])
    expect(records.map(textOf)).toEqual(['a'])
    if (!sdk.CommitPolicy) expect(waits).toEqual([5000])
  })

  test('get past a message with bad headers', async () => {
    const { read, at } = await setUp()
    const messages = ['a', 'b', 'bad', 'c'].map((payload) => ({
      payload,
      headers: [textHeader('h', payload === 'bad' ? '' : 'v')],
    }))
    await openSdk(server).message.send({ ...at, partition: sdk.Partitioning.PartitionId(0), messages })
    const records = []
    while (records.length < 4) records.push(...(await read(records.length)))
    expect(records.map((record) => record.defect?.code ?? textOf(record))).toEqual([
      'a',
      'b',
      'DATA_FOREIGN',
      'c',
    ])
  })
})
