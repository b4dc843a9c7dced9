import { Server } from 'node:http'
import { text } from 'node:stream/consumers'
import { DASHBOARD_LIMITS, dashboardHandler, serveDashboard } from 'millrace/dashboard'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { recordingLogger } from '../support/logger.js'
import { ask, memoryClient, mount, serve } from './set-up.js'

const TOKEN = 'correct-horse-battery'
const PAUSE = { log: 'default', queue: 'emails' }
const ACTIONS = ['pause', 'resume', 'cancel', 'replay', 'discard']

async function setUp() {
  const client = await memoryClient()
  const jobs = await client.jobs()
  await jobs.enqueue({ queue: 'emails', type: 'send' })
  return { client, isPaused: async () => (await jobs.explain('emails')).paused }
}

/** Records where a server would have listened, and opens no socket. */
function stubListen() {
  const listen = vi.spyOn(Server.prototype, 'listen').mockImplementation(() => {
    throw new Error('stubbed')
  })
  onTestFinished(() => listen.mockRestore())
  return listen
}

describe('serveDashboard', () => {
  test('binds to loopback by default', async () => {
    const listen = stubListen()
    await expect(serveDashboard(await memoryClient())).rejects.toThrow('stubbed')
    expect(listen.mock.calls).toEqual([[4680, '127.0.0.1']])
  })

  test.each(['0.0.0.0', '::', '192.0.2.1', 'ops.example', '127.0.0.1.example'])(
    'refuses %s without a token, and takes it with one',
    async (host) => {
      const [client, listen] = [await memoryClient(), stubListen()]
      await expect(serveDashboard(client, { host })).rejects.toThrow('needs a token')
      expect(listen).not.toHaveBeenCalled()
      await expect(serveDashboard(client, { host, token: TOKEN })).rejects.toThrow('stubbed')
    },
  )

  test.each(['', 'hunter2', 'two long words', 123456789, null])('refuses the token %j', async (token) => {
    stubListen()
    await expect(serveDashboard(await memoryClient(), { token })).rejects.toThrow(
      /^token must be at least 8 ASCII characters, with no spaces$/,
    )
  })

  test('with a token, gives data to nobody else, and repeats it nowhere', async () => {
    const [{ client, isPaused }, logger] = [await setUp(), recordingLogger()]
    const url = await serve(client, { token: TOKEN, logger })
    const answers = [
      await ask(url, `api/overview?token=${TOKEN}`),
      await ask(url, 'api/pause', { body: PAUSE }),
    ]
    for (const given of ['Bearer ', `Bearer ${TOKEN}x`, `Bearer ${TOKEN.slice(0, -1)}`, TOKEN])
      answers.push(await ask(url, 'api/overview', { headers: { authorization: given } }))
    expect(answers.map(({ status }) => status)).toEqual([401, 401, 401, 401, 401, 401])
    expect(await isPaused()).toBe(false)
    expect(JSON.stringify([url, answers, logger.lines])).not.toContain(TOKEN)
    const headers = { authorization: `Bearer ${TOKEN}` }
    expect((await ask(url, 'api/overview', { headers })).status).toBe(200)
    expect((await ask(url, 'api/overview', { headers: { ...headers, host: '192.0.2.1' } })).status).toBe(200)
    expect((await ask(url, 'api/overview', { headers: { ...headers, host: 'x.example' } })).status).toBe(403)
  })

  test('names a port that is taken, and frees its own on closing', async () => {
    const client = await memoryClient()
    const first = await serveDashboard(client, { port: 0 })
    const port = Number(new URL(first.url).port)
    await (await fetch(`${first.url}api/overview`)).json()
    await expect(serveDashboard(client, { port })).rejects.toThrow(new RegExp(`^port ${port} .*EADDRINUSE`))
    await Promise.all([first.close(), first.close()])
    expect(await serve(client, { port })).toBe(first.url)
  })
})

describe('Host and Origin', () => {
  test.each([
    ['localhost:9000', 200],
    ['[::1]:9000', 200],
    ['OPS.example:8443', 200],
    ['other.example', 403],
    ['localhost.other.example', 403],
    ['other.example@localhost', 403],
    ['192.0.2.1', 403],
  ])('the host %s gets %i', async (host, status) => {
    const url = await serve(await memoryClient(), { allowedHosts: ['ops.example'] })
    expect((await ask(url, 'api/overview', { headers: { host } })).status).toBe(status)
  })

  test.each([
    [{ origin: 'http://localhost:9000' }, true],
    [{ origin: 'https://ops.example' }, true],
    [{ origin: 'http://localhost:9001' }, false],
    [{ origin: 'https://ops.example:444' }, false],
    [{ origin: 'https://other.example' }, false],
    [{ origin: 'null' }, false],
    [{ 'sec-fetch-site': 'same-site' }, false],
    [{ 'content-type': 'text/plain' }, false],
  ])('a change with %j is made: %s', async (headers, isMade) => {
    const { client, isPaused } = await setUp()
    const url = await serve(client, { allowedHosts: ['ops.example'] })
    const { status } = await ask(url, 'api/pause', {
      body: PAUSE,
      headers: { host: 'localhost:9000', ...headers },
    })
    expect([status === 200, await isPaused()]).toEqual([isMade, isMade])
  })
})

describe('requests', () => {
  test('a body that is too large or no JSON, or a GET, changes nothing', async () => {
    const { client, isPaused } = await setUp()
    const url = await serve(client)
    const padded = JSON.stringify(PAUSE).padEnd(DASHBOARD_LIMITS.requestBytes + 1)
    expect((await ask(url, 'api/pause', { body: padded })).status).toBe(413)
    for (const body of ['{', 'null', '']) expect((await ask(url, 'api/pause', { body })).status).toBe(400)
    expect((await ask(url, 'api/pause?log=default&queue=emails')).status).toBe(405)
    expect(await isPaused()).toBe(false)
    expect((await ask(url, 'api/pause', { body: padded.slice(0, -1) })).status).toBe(200)
  })

  test.each(['../index.js', '%2e%2e/index.js', 'api/constructor', '/', '%'])(
    '/%s is not found',
    async (path) => {
      const { status, headers } = await ask(await serve(await memoryClient()), path)
      expect(status).toBe(404)
      expect(headers['content-security-policy']).toContain("default-src 'none'")
    },
  )
})

describe('dashboardHandler', () => {
  test.each([
    ['the option', { readOnly: true, authorize: () => true }],
    ['the hook', { authorize: async () => 'read-only' }],
  ])('is made read-only by %s', async (_, options) => {
    const { client, isPaused } = await setUp()
    const url = await mount(dashboardHandler(client, options))
    expect((await ask(url, 'api/overview')).json.readOnly).toBe(true)
    for (const action of ACTIONS)
      expect((await ask(url, `api/${action}`, { body: PAUSE })).json.code).toBe('READ_ONLY')
    expect(await isPaused()).toBe(false)
  })

  test.each([false, undefined, 'yes'])('refuses everything when authorize gives %j', async (access) => {
    const url = await mount(dashboardHandler(await memoryClient(), { authorize: async () => access }))
    for (const path of ['', 'main.js', 'api/overview']) expect((await ask(url, path)).status).toBe(403)
  })

  test('logs an authorize that throws, and tells the caller nothing of it', async () => {
    const logger = recordingLogger()
    const authorize = () => Promise.reject(new Error('no session store'))
    const answer = await ask(await mount(dashboardHandler(await memoryClient(), { authorize, logger })), '')
    expect([answer.status, answer.text]).toEqual([500, expect.not.stringContaining('session')])
    expect(logger.lines.error).toEqual([expect.stringContaining('no session store')])
  })

  test('without authorize, refuses a connection that seems to come from elsewhere', async () => {
    const handler = dashboardHandler(await memoryClient())
    const url = await mount((request, response) => {
      Object.defineProperty(request.socket, 'remoteAddress', { value: request.headers['x-peer'] })
      handler(request, response)
    })
    const statusFor = async (peer) => (await ask(url, 'api/overview', { headers: { 'x-peer': peer } })).status
    expect([await statusFor('192.0.2.1'), await statusFor('::ffff:127.0.0.1')]).toEqual([403, 200])
  })

  test('answers under its basePath and nowhere else', async () => {
    const url = await mount(dashboardHandler(await memoryClient(), { basePath: '/ops/queues/' }))
    expect((await ask(url, 'ops/queues/api/overview')).status).toBe(200)
    expect(await ask(url, 'ops/queues')).toMatchObject({ status: 307, headers: { location: './queues/' } })
    for (const path of ['api/overview', 'ops/queuesapi/overview'])
      expect((await ask(url, path)).status).toBe(404)
  })

  test.each([undefined, '/ops'])(
    'works behind a router and a body parser, with basePath %s',
    async (basePath) => {
      const { client, isPaused } = await setUp()
      const handler = dashboardHandler(client, { basePath })
      const url = await mount(async (request, response) => {
        const body = JSON.parse((await text(request)) || '{}')
        const stripped = request.url.slice('/ops'.length) || '/'
        handler(Object.assign(request, { body, originalUrl: request.url, url: stripped }), response)
      })
      expect((await ask(url, 'ops')).headers.location).toBe('./ops/')
      await ask(url, 'ops/api/pause', { body: PAUSE })
      expect(await isPaused()).toBe(true)
    },
  )

  test.each([
    { basePath: 'ops' },
    { allowedHosts: 'ops.example' },
    { allowedHosts: ['https://ops.example'] },
    { readOnly: 'false' },
    { authorize: true },
    { authorise: () => true },
  ])('refuses the options %j', async (options) => {
    const client = await memoryClient()
    expect(() => dashboardHandler(client, options)).toThrow(new RegExp(`^${Object.keys(options)[0]} `))
  })
})
