import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createConnection, createServer } from 'node:net'
import { join } from 'node:path'
import { pipeline } from 'node:stream'
import { inspect } from 'node:util'
import { expect, onTestFinished, test } from 'vitest'
import { connect } from '../../src/index.js'
import { openClient } from '../support/clients.js'
import { scratchFolder } from '../support/files.js'
import { startIggy } from '../support/iggy/server.js'
import { freePort, LOOPBACK } from '../support/network.js'
import { startSource } from '../support/processes.js'
import {
  addUser,
  behindProxy,
  describeWithServer,
  freshStream,
  MEMBER,
  openIggy,
  openSdk,
  range,
  textOf,
  withLogin,
} from './set-up.js'

const refusal = (failure) => ({ failure, unconfirmed: false })

describeWithServer('connecting', (server) => {
  test('refuses wrong credentials without showing them', async () => {
    for (const login of ['iggy:hunter2', 'hunter2']) {
      const error = await connect(withLogin(freshStream(server).url, login)).catch((error) => error)
      expect(error).toMatchObject(refusal('unauthorized'))
      expect(inspect(error, { depth: 9 })).not.toContain('hunter2')
    }
  })

  test('logs in with an access token', async () => {
    const { token } = await openSdk(server).token.create({ name: 'for-a-test', expiry: 600_000_000n })
    const { client } = await openClient(withLogin(freshStream(server).url, token))
    expect(await client.topics()).toEqual([])
  })

  test('makes no stream when told not to', async () => {
    await expect(connect(freshStream(server).url, { create: false })).rejects.toMatchObject(
      refusal('not-found'),
    )
  })

  test('a write that the user may not make is refused for certain', async () => {
    const { url } = freshStream(server)
    await (await openIggy(url)).broker.ensureTopic('t', { partitions: 1 })
    const { broker, append } = await openIggy(
      withLogin(url, await addUser(openSdk(server), { ReadTopics: true })),
    )
    expect((await broker.describeTopic('t')).ends).toEqual([0])
    await expect(append(['a'])).rejects.toMatchObject(refusal('unauthorized'))
  })

  test('passes over hosts that refuse or hang, and names them if all do', async () => {
    const { url } = freshStream(server)
    const { proxy } = await behindProxy(server, url)
    proxy.stall()
    const deadPort = await freePort()
    const bad = `${LOOPBACK}:${deadPort},${LOOPBACK}:${proxy.port}`
    await expect(connect(url.replace(/@[^/]+/, `@${bad}`), { connectTimeoutMs: 100 })).rejects.toMatchObject({
      ...refusal('unavailable'),
      message: expect.stringMatching(`${deadPort}: .*ECONNREFUSED.*${proxy.port}: no login within 100 ms`),
    })
    const { client } = await openClient(url.replace('@', `@${bad},`), { connectTimeoutMs: 1500 })
    expect(await client.topics()).toEqual([])
  })

  test('stops connecting at its signal', async () => {
    const { proxy, url } = await behindProxy(server, freshStream(server).url)
    proxy.stall()
    const options = { connectTimeoutMs: 600_000, signal: AbortSignal.timeout(100) }
    await expect(connect(url, options)).rejects.toMatchObject({ code: 'CANCELLED' })
  })

  test('speaks TLS, and only to a server that it trusts', async () => {
    const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(scratchFolder(), name))
    const subject = ['-subj', '/CN=test', '-addext', `subjectAltName=IP:${LOOPBACK}`]
    const request = [
      'req',
      '-x509',
      '-newkey',
      'rsa:2048',
      '-nodes',
      '-keyout',
      key,
      '-out',
      cert,
      ...subject,
    ]
    execFileSync('openssl', request, { stdio: 'pipe' })
    const tls = { ca: readFileSync(cert) }
    const env = {
      IGGY_TCP_TLS_ENABLED: 'true',
      IGGY_TCP_TLS_SELF_SIGNED: 'false',
      IGGY_TCP_TLS_CERT_FILE: cert,
      IGGY_TCP_TLS_KEY_FILE: key,
    }
    const secure = await startIggy({ env, tls })
    onTestFinished(() => secure.stop())
    const { broker, append, read } = await openIggy(secure.url, { tls })
    await broker.ensureTopic('t', { partitions: 1 })
    await append(['secret'])
    expect((await read(0)).map(textOf)).toEqual(['secret'])
    await expect(connect(`${secure.url}?tls=true`)).rejects.toThrow(/self.signed certificate/)
  })
})

describeWithServer('a connection that fails', (server) => {
  async function setUp(options) {
    const direct = freshStream(server)
    const { proxy, url } = await behindProxy(server, direct.url)
    const opened = await openIggy(url, options)
    await opened.broker.ensureTopic('t', { partitions: 1 })
    await opened.append(['first'])
    return { ...opened, ...direct, proxy, url }
  }

  test('leaves only the write that had left in doubt, and the next in line goes out on a new one', async () => {
    const { proxy, append, read } = await setUp()
    proxy.cutAfterRequest('in doubt')
    const [lost, next] = await Promise.allSettled([append(['in doubt']), append(['next'])])
    expect(lost.reason).toMatchObject({ failure: 'aborted', unconfirmed: true })
    expect(next.value).toBe(2)
    expect((await read(0)).map(textOf)).toEqual(['first', 'in doubt', 'next'])
  })

  test('refuses writes for certain while it cannot reconnect, with one dial for them all', async () => {
    const { proxy, broker, append } = await setUp()
    proxy.refuse()
    await expect.poll(() => broker.ping().catch(({ failure }) => failure)).toBe('unavailable')
    const results = await Promise.allSettled(range(100).map(() => append(['refused'])))
    expect(results[0].reason).toMatchObject(refusal('unavailable'))
    expect(new Set(results.map(({ reason }) => reason)).size).toBe(1)
    proxy.resume()
    expect(await append(['second'])).toBe(1)
  })

  test('times out a write that gets no answer, and never sends those that waited too long behind it', async () => {
    const { proxy, append, read } = await setUp({ requestTimeoutMs: 1000 })
    proxy.stall()
    const [sent, waiting] = await Promise.allSettled([append(['sent']), append(['waiting'])])
    expect(sent.reason).toMatchObject({ failure: 'deadline-exceeded', unconfirmed: true })
    expect(waiting.reason).toMatchObject({ unconfirmed: false })
    proxy.resume()
    await append(['last'])
    expect((await read(0)).map(textOf)).not.toContain('waiting')
  })

  test('a signal tells a write that had left from one that had not', async () => {
    const { proxy, append, read } = await setUp()
    proxy.stall()
    const stop = new AbortController()
    const both = Promise.allSettled(['sent', 'waiting'].map((text) => append([text], {}, stop.signal)))
    stop.abort()
    const [sent, waiting] = await both
    expect(sent.reason).toMatchObject({ failure: 'cancelled', unconfirmed: true })
    expect(waiting.reason.name).toBe('Cancelled')
    proxy.resume()
    expect(await append(['last'])).toBe(2)
    expect((await read(0)).map(textOf)).toEqual(['first', 'sent', 'last'])
  })

  test('during a poll makes the next one small, in case its size was the cause', async () => {
    const { proxy, append, read } = await setUp()
    await append(['second', 'third'])
    expect(await read(0)).toHaveLength(3)
    proxy.cutAfterRequest()
    await expect(read(0)).rejects.toMatchObject({ failure: 'aborted' })
    for (const count of [1, 2, 3]) expect(await read(0)).toHaveLength(count)
  })

  test('ends a membership, and its commits are fenced', async () => {
    const { proxy, broker } = await setUp()
    const member = await broker.join('t', 'g', MEMBER)
    const [grant] = await member.sync()
    proxy.cut()
    await expect.poll(() => member.sync().catch(({ failure }) => failure)).toBe('fenced')
    await expect(member.commit(grant, { next: 1 })).rejects.toMatchObject(refusal('fenced'))
    await member.leave()
  })

  test('a heavy request that hangs holds up no small write or read', async () => {
    const { broker, append, read } = await setUp()
    await append(['heavy'], { heavy: true })
    // The size is false, which spoils the batch. The server drops such a one and says nothing.
    const record = { payload: 'x', size: 100, key: undefined, headers: undefined }
    const hanging = append([], { records: [record], heavy: true }).catch((error) => error)
    expect(await append(['small'])).toBe(2)
    expect((await read(2)).map(textOf)).toEqual(['small'])
    await broker.close()
    expect(await hanging).toMatchObject({ failure: 'cancelled', unconfirmed: true })
  })

  test('any number of requests share a few connections, and none is left after close', async () => {
    const { proxy, broker, append, read } = await setUp()
    const calls = (index) => [append(['a'], { heavy: index % 2 === 0 }), read(0), broker.describeTopic('t')]
    await Promise.all(range(100).flatMap(calls))
    expect(proxy.connections).toBe(4)
    await broker.close()
    await expect.poll(() => proxy.connections).toBe(0)
  })

  test("keeps nothing alive after a close between two of the SDK's own repeats", async () => {
    const [STATUS_AT, TRY_AGAIN] = [216, 58]
    const relay = createServer((client) => {
      const upstream = createConnection(server.port, LOOPBACK)
      let isRefusing = false
      client.on('data', (bytes) => (isRefusing ||= bytes.includes('refuse me')))
      upstream.on('data', (reply) => {
        if (isRefusing) reply.writeUInt32LE(TRY_AGAIN, STATUS_AT)
        client.write(reply)
      })
      pipeline(client, upstream, () => client.destroy())
    }).listen(0, LOOPBACK)
    onTestFinished(() => void relay.close())
    await once(relay, 'listening')
    const child = startSource(
      `import { connect } from 'millrace'
      import { setTimeout as sleep } from 'node:timers/promises'
      const client = await connect(process.argv[2])
      console.log(await client.topic('refuse me', { signal: AbortSignal.timeout(225) }).catch(({ code }) => code))
      await client.close()
      await sleep(200)
      await new Promise(setImmediate)
      console.log(process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length)`,
      { args: [freshStream(server).url.replace(`:${server.port}`, `:${relay.address().port}`)] },
    )
    expect(await child.succeeded()).toEqual(['CANCELLED', '0'])
  })

  test('keeps nothing alive after close, even in an outage', async () => {
    const { proxy, url } = await setUp()
    const child = startSource(
      `import { connect } from 'millrace'
      import { once } from 'node:events'
      const client = await connect(process.argv[2])
      const topic = await client.topic('idle')
      const consumer = topic.consumer({ group: 'g' }).on('assigned', () => console.log('reading'))
      const running = consumer.run(() => {})
      await once(client, 'disconnected')
      await client.close({ timeoutMs: 100 })
      await running
      await new Promise(setImmediate)
      console.log(process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length)`,
      { args: [url] },
    )
    await child.waitForLine('reading')
    proxy.refuse()
    expect((await child.succeeded()).at(-1)).toBe('0')
  })
})
