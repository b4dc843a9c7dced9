import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { expect, test } from 'vitest'
import { scratchFolder } from '../support/files.js'
import { recordingLogger } from '../support/logger.js'
import { freePort } from '../support/network.js'
import { startSource } from '../support/processes.js'
import { ask } from '../support/redis/deployments.js'
import {
  clientOf,
  consumedFrom,
  describeWithRedis,
  messagesOf,
  proxyTo,
  serverFor,
  valuesIn,
} from './setup.js'

const failureOf = (url, options = {}) => clientOf(url, options).then(expect.unreachable, (error) => error)
const withLogin = (url, login) => url.replace('//', `//${login}@`)

async function expectToWork(client) {
  const topic = await client.topic('t', { retentionMs: 60_000 })
  const consumed = consumedFrom(topic)
  await topic.producer().send(messagesOf('a'))
  await expect.poll(() => consumed).toEqual(['a'])
}

describeWithRedis('connecting', () => {
  test('logs in with an escaped password, as a user with only the documented rights', async () => {
    const rights = '~millrace:* &millrace:* +@all -@dangerous +info +config|get'
    const server = await serverFor({ user: ['default off', `app on >p/a@s%s ${rights}`] })
    const logger = recordingLogger()
    await expectToWork(await clientOf(withLogin(server.url, 'app:p%2Fa%40s%25s'), { logger }))
    expect(logger.lines).toMatchObject({ warn: [], error: [] })
  })

  test('keeps credentials out of every error', async () => {
    const guarded = await serverFor({ requirepass: 'right' })
    const echoing = await serverFor({ 'rename-command': 'AUTH ""' })
    const cases = [
      [withLogin(guarded.url, ':hunter2'), 'UNAUTHORIZED'],
      [withLogin(echoing.url, ':hunter2'), 'UNAUTHORIZED'],
      [guarded.url, 'UNAUTHORIZED'],
      [`redis://:hunter2@127.0.0.1:${await freePort()}`, 'UNAVAILABLE'],
      ...['hunter2/x', '1/hunter2', '1?hunter2', '1#hunter2', 'hunter2%'].map((password) => [
        withLogin(guarded.url, `app:${password}`),
        'INVALID_OPTION',
      ]),
    ]
    for (const [url, code] of cases) {
      const error = await failureOf(url)
      expect(error.code, url).toBe(code)
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain('hunter2')
    }
  })

  test('speaks TLS, and only to a server whose certificate it trusts', async () => {
    const folder = scratchFolder()
    const [key, certificate] = [join(folder, 'key.pem'), join(folder, 'certificate.pem')]
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=test'
    const output = ['-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', certificate]
    execFileSync('openssl', [...request.split(' '), ...output], { stdio: 'ignore' })
    const server = await serverFor({
      'tls-cert-file': certificate,
      'tls-key-file': key,
      'tls-auth-clients': 'no',
    })
    await expectToWork(await clientOf(server.url, { tls: { ca: readFileSync(certificate) } }))
    expect((await failureOf(server.url)).message).toMatch(/self.signed/)
    expect(await failureOf(server.url, { tls: false })).toMatchObject({ option: 'tls' })
    expect(await failureOf(server.url.replace('rediss', 'redis'))).toMatchObject({ code: 'UNAVAILABLE' })
  })

  test.each([
    [{}, 'durable', []],
    [{ 'maxmemory-policy': 'allkeys-lru' }, 'relaxed', ['maxmemory-policy allkeys-lru']],
    [{ appendonly: 'no' }, 'relaxed', ['appendonly no']],
    [{ appendfsync: 'everysec' }, 'durable', ['appendfsync everysec']],
    [{ appendfsync: 'everysec' }, 'relaxed', []],
    [{ 'rename-command': 'CONFIG ""' }, 'durable', ['does not show its persistence settings']],
  ])('with %o and %s writes, warns of %o', async (settings, durability, warnings) => {
    const logger = recordingLogger()
    await clientOf((await serverFor(settings)).url, { logger, durability })
    expect(logger.lines.warn).toEqual(warnings.map((text) => expect.stringContaining(text)))
  })

  test("refuses a newer layout or another program's key, and writes nothing", async () => {
    const server = await serverFor()
    expect(await failureOf(server.url, { create: false })).toMatchObject({ code: 'NOT_FOUND' })
    await ask(server, 'mset', 'millrace:layout', 2, 'text:layout', 'grid')
    await ask(server, 'sadd', 'set:layout', 'a')
    expect(await failureOf(server.url)).toMatchObject({ code: 'DATA_NEWER' })
    for (const prefix of ['text', 'set']) {
      expect(await failureOf(`${server.url}?prefix=${prefix}`)).toMatchObject({ code: 'DATA_FOREIGN' })
    }
    expect([await ask(server, 'dbsize'), await ask(server, 'get', 'millrace:layout')]).toEqual([3, '2'])
  })

  test('keeps databases and prefixes apart, and refuses a database that the server lacks', async () => {
    const { url } = await serverFor()
    for (const place of ['', '/3', '?prefix=other']) {
      const topic = await (await clientOf(url + place)).topic('t')
      await topic.producer().send(messagesOf(place))
      expect(await valuesIn(topic)).toEqual([place])
    }
    expect((await failureOf(`${url}/99`)).message).toContain('DB index is out of range')
  })

  test('gives up on a silent server at the timeout or the signal, leaving no socket', async () => {
    const proxy = await proxyTo(await serverFor())
    proxy.stall()
    expect(await failureOf(proxy.url, { connectTimeoutMs: 50 })).toMatchObject({
      code: 'UNAVAILABLE',
      unconfirmed: false,
    })
    expect(await failureOf(proxy.url, { signal: AbortSignal.timeout(50) })).toMatchObject({
      code: 'CANCELLED',
    })
    proxy.resume()
    await expect.poll(() => proxy.connections).toBe(0)
  })

  test('a process that closes its client while the server is frozen exits by itself', async () => {
    const server = await serverFor()
    const child = startSource(`
      import { connect } from 'millrace'
      const client = await connect('${server.url}')
      const topic = await client.topic('t', { retentionMs: 1000 })
      await topic.producer().send([{ value: 1 }])
      await new Promise((resolve) => topic.consumer({ group: 'g', from: 'earliest' }).run(resolve).catch(() => {}))
      process.kill(${server.pid}, 'SIGSTOP')
      await client.close({ timeoutMs: 200 }).catch(() => {})
      console.log('closed')`)
    expect(await child.succeeded()).toEqual(['closed'])
  })
})
