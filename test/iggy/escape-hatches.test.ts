import { expect, test } from 'vitest'
import { openClient } from '../support/clients.js'
import { behindProxy, describeWithServer, freshStream } from './set-up.js'

const [LOGOUT, CREATE_STREAM, GET_STREAM] = [39, 202, 200]
const sized = (text) => Buffer.from([text.length, ...Buffer.from(text)])

describeWithServer('the escape hatches', (server) => {
  async function setUp() {
    const { url, at } = freshStream(server)
    const proxied = await behindProxy(server, url)
    const { client } = await openClient(proxied.url, { retry: { maxAttempts: 5, initialBackoffMs: 1 } })
    return { client, proxy: proxied.proxy, stream: at.streamId }
  }

  // A repeat of this command would be refused, since the name is taken by then.
  test.each([{}, { repeatable: 'heavy' }])(
    'raw with %j is not sent again once it has left',
    async (options) => {
      const { client, proxy, stream } = await setUp()
      const name = `${stream}-raw`
      proxy.cutAfterRequest(name)
      await expect(client.raw(CREATE_STREAM, sized(name), options)).rejects.toMatchObject({
        failure: 'aborted',
        unconfirmed: true,
      })
      expect(await client.withSdk((iggy) => iggy.stream.get({ streamId: name }))).toMatchObject({ name })
    },
  )

  test("raw with 'freely' is sent again, and gives the answer's body", async () => {
    const { client, proxy, stream } = await setUp()
    const cut = proxy.cutAfterRequest(stream)
    const body = await client.raw(GET_STREAM, Uint8Array.of(2, ...sized(stream)), { repeatable: 'freely' })
    await cut
    expect(Buffer.from(body).includes(stream)).toBe(true)
  })

  test("raw with 'heavy' shares the connection of heavy appends", async () => {
    const { client, proxy } = await setUp()
    await (await client.topic('t')).producer().send({ value: 'x'.repeat(2 ** 20) })
    const before = proxy.connections
    await client.raw(1, new Uint8Array(), { repeatable: 'heavy' })
    expect(proxy.connections).toBe(before)
    await client.raw(1, new Uint8Array())
    expect(proxy.connections).toBe(before + 1)
  })

  test('raw refuses a mutation id, a command that would end the session, and one that is unknown', async () => {
    const { client } = await setUp()
    const empty = new Uint8Array()
    await expect(client.raw(1, empty, { repeatable: 'with-mutation-id' })).rejects.toThrow(
      'would not recognise',
    )
    for (const code of [LOGOUT, 60_000]) {
      await expect(client.raw(code, empty)).rejects.toMatchObject({ failure: 'invalid', unconfirmed: false })
    }
  })

  test('withSdk lends a session of its own, passes errors on as they are, and closes it', async () => {
    const { client, proxy } = await setUp()
    expect(await client.withSdk((iggy) => iggy.user.list())).toMatchObject([{ userName: 'iggy' }])
    const mine = new Error('mine')
    const logOut = (iggy) => iggy.session.logout().then(() => Promise.reject(mine))
    await expect(client.withSdk(logOut)).rejects.toBe(mine)
    expect(await client.topics()).toEqual([])
    await expect.poll(() => proxy.connections).toBe(1)
  })

  test('withSdk stops waiting at its signal, and a client that was kept is of no more use', async () => {
    const { client } = await setUp()
    const stop = new AbortController()
    const forEver = () => new Promise(() => stop.abort())
    await expect(client.withSdk(forEver, { signal: stop.signal })).rejects.toMatchObject({
      code: 'CANCELLED',
    })
    const kept = await client.withSdk((iggy) => iggy)
    await expect(kept.user.list()).rejects.toThrow(/closed|not writable/)
  })
})

test('other brokers refuse both', async () => {
  const { client } = await openClient('memory:')
  await expect(client.raw(1, new Uint8Array())).rejects.toMatchObject({ code: 'UNSUPPORTED' })
  await expect(client.withSdk(() => {})).rejects.toMatchObject({ code: 'UNSUPPORTED' })
})
