// Stands in for the customers' servers, on a free local port.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'

/** `answer(customer, event, headers)` gives `[status, headers]`. */
export async function startReceiver(answer) {
  const server = createServer(async (request, response) => {
    const event = await json(request).catch(() => undefined)
    const customer = decodeURIComponent(request.url.slice(1))
    response.writeHead(...(event ? answer(customer, event, request.headers) : [400])).end()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    endpointOf: (customer) => ({
      url: `http://127.0.0.1:${server.address().port}/${encodeURIComponent(customer)}`,
      secret: `secret of ${customer}`,
    }),
    close() {
      server.close()
      server.closeAllConnections()
    },
  }
}
