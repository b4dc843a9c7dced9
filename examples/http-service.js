// Publishes the JSON body of each POST, and loses none of them when it is told to stop.
//
//   node examples/http-service.js [URL]
//   curl -d '{"page":"/pricing"}' 'localhost:3000/?key=user-7'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { json as readJson } from 'node:stream/consumers'
import { BufferFull, connect, InvalidMessage, ProducerSendFailed } from 'millrace'

const MAX_BODY_BYTES = 2 ** 20
const REQUEST_GRACE_MS = 5000

const client = await connect(process.argv[2] ?? 'file:data/app.db')
const events = await client.topic('events', { partitions: 4 })
const producer = events.backgroundProducer({ lingerMs: 50, whenFull: { waitMs: 1000 } })

// A real service would keep these somewhere safer than its own output.
producer.on('failed', ({ failed, cause }) => {
  for (const message of failed) console.error(JSON.stringify({ undelivered: message, why: cause.message }))
})

async function publish(request) {
  const length = request.headers['content-length']
  if (request.method !== 'POST') return [405, 'Use POST']
  if (length === undefined) return [411, 'Send a Content-Length']
  if (Number(length) > MAX_BODY_BYTES) return [413, `The limit is ${MAX_BODY_BYTES} bytes`]
  try {
    const key = new URLSearchParams(request.url.split('?')[1]).get('key') ?? undefined
    // 202 says that it is buffered. To answer only once it is on disk, use `deliver`.
    await producer.send({ key, value: await readJson(request) })
    return [202, 'Accepted']
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof InvalidMessage) return [400, error.message]
    return [error instanceof BufferFull ? 503 : 500, error.message]
  }
}

const server = createServer(async (request, response) => {
  const [status, text] = await publish(request)
  if (!server.listening) response.setHeader('connection', 'close')
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8' }).end(`${text}\n`)
})
const stopped = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')])
await once(server.listen(Number(process.env.PORT ?? 3000), '127.0.0.1'), 'listening')
console.log(`Listening on http://127.0.0.1:${server.address().port}`)

await stopped
// Requests first, since those in progress still publish. Then the client drains the producer.
setTimeout(() => server.closeAllConnections(), REQUEST_GRACE_MS).unref()
await once(server.close(), 'close')
try {
  await client.close()
  console.log('Stopped with every event delivered')
} catch (error) {
  if (!(error instanceof ProducerSendFailed)) throw error
  console.error(error.message)
  process.exitCode = 1
}
