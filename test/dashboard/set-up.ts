import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { connect } from 'millrace'
import { serveDashboard } from 'millrace/dashboard'
import { onTestFinished } from 'vitest'

export async function memoryClient() {
  const client = await connect('memory:')
  onTestFinished(() => client.close({ timeoutMs: 0 }))
  return client
}

/** A dashboard on a free loopback port. */
export async function serve(client, options = {}) {
  const dashboard = await serveDashboard(client, { port: 0, ...options })
  onTestFinished(() => dashboard.close())
  return dashboard.url
}

/** A user's own server on a free loopback port. */
export async function mount(listener) {
  const server = createServer(listener).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => {
    server.close().closeAllConnections()
  })
  return `http://127.0.0.1:${server.address().port}/`
}

/** Unlike fetch, it sends the path and every header as given. A body makes it a POST. */
export async function ask(url, path, { body, headers, method = body === undefined ? 'GET' : 'POST' } = {}) {
  const type = body === undefined ? {} : { 'content-type': 'application/json' }
  const sent = request(url, { path: `/${path}`, method, headers: { ...type, ...headers }, agent: false })
  sent.end(typeof body === 'object' ? JSON.stringify(body) : body)
  const [response] = await once(sent, 'response')
  const text = Buffer.concat(await response.toArray()).toString()
  const isJson = text && response.headers['content-type']?.startsWith('application/json')
  return { status: response.statusCode, headers: response.headers, text, json: isJson && JSON.parse(text) }
}

/** Enqueues a job for each reason and fails it for good. The queue must have no other ready jobs. */
export async function bury(jobs, queue, reasons, request = {}) {
  const ids = []
  for (const reason of reasons) {
    ids.push((await jobs.enqueue({ queue, type: 'send', ...request })).id)
    const [job] = await jobs.reserve({ queues: [queue], maxJobs: 1 })
    await job.nack({ reason, retry: 'dead-letter' })
  }
  return ids
}
