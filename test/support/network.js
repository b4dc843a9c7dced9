import { once } from 'node:events'
import { connect, createServer } from 'node:net'

export const LOOPBACK = '127.0.0.1'

/** A loopback port that was free a moment ago. */
export async function freePort() {
  const server = createServer().listen(0, LOOPBACK)
  await once(server, 'listening')
  const { port } = server.address()
  await new Promise((resolve) => server.close(resolve))
  return port
}

/** A TCP proxy on a free loopback port, in front of another loopback port. */
export async function startProxy(targetPort) {
  const links = new Set()
  let isStalled = false
  let isRefusing = false
  let trap

  function relay(client) {
    if (isRefusing) return client.resetAndDestroy()
    const server = connect({ port: targetPort, host: LOOPBACK, noDelay: true })
    const link = { sockets: [client, server], cut }
    let sprung
    function cut() {
      links.delete(link)
      client.destroy()
      server.destroy()
      sprung?.resolve()
    }
    function forward(from, to, bytes) {
      if (!to.write(bytes)) from.pause()
    }
    links.add(link)
    client.on('data', (bytes) => {
      if (trap?.matches(bytes)) [sprung, trap] = [trap, undefined]
      forward(client, server, bytes)
    })
    server.on('data', (bytes) => (sprung ? cut() : forward(server, client, bytes)))
    for (const [from, to] of [link.sockets, link.sockets.toReversed()]) {
      to.on('drain', () => isStalled || from.resume())
      from.on('error', cut).on('close', () => to.end(cut))
      if (isStalled) from.pause()
    }
  }

  const listener = createServer({ noDelay: true }, relay).listen(0, LOOPBACK)
  await once(listener, 'listening')
  const sockets = () => [...links].flatMap((link) => link.sockets)
  const proxy = {
    port: listener.address().port,
    get connections() {
      return links.size
    },
    /** Drops every connection. New ones are let in. */
    cut() {
      for (const link of links) link.cut()
    },
    /** Drops every connection, and new ones too, until `resume`. */
    refuse() {
      isRefusing = true
      proxy.cut()
    },
    /** Keeps connections open, new ones too, but passes nothing on until `resume`. */
    stall() {
      isStalled = true
      for (const socket of sockets()) socket.pause()
    },
    resume() {
      isStalled = isRefusing = false
      for (const socket of sockets()) socket.resume()
    },
    /**
     * Lets the next request through and cuts its connection in place of the answer. `match` picks the request:
     * text or bytes that it holds, or a function of a chunk. Resolves at the cut.
     */
    cutAfterRequest(match = () => true) {
      const matches = typeof match === 'function' ? match : (bytes) => bytes.includes(match)
      return new Promise((resolve) => {
        trap = { matches, resolve }
      })
    },
    async close() {
      proxy.cut()
      await new Promise((resolve) => listener.close(resolve))
    },
  }
  return proxy
}
