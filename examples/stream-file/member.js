// One member of the group. It tells its parent what it handles, and leaves when the parent lets go.
import { once } from 'node:events'
import { bytes, connect } from 'millrace'
import { fingerprint } from './ledger.js'

const leaving = new AbortController()
const { signal } = leaving
process.once('disconnect', () => leaving.abort())
if (!process.connected) leaving.abort()
// Ctrl-C reaches every process, and the parent ends us in good order.
process.on('SIGINT', () => {})
const tellParent = (report) => process.send(report, (error) => error && leaving.abort())

const client = await connect(process.env.MILLRACE_URL, { retry: { maxAttempts: 5 } })
try {
  const topic = await client.topic(process.env.MILLRACE_TOPIC, { codec: bytes(), create: false })
  const consumer = topic.consumer({ group: 'demo' })
  consumer.on('assigned', (assigned) => tellParent({ assigned }))
  consumer.on('revoked', (revoked) => tellParent({ revoked }))

  for await (const { partition, messages } of consumer.batches({ signal })) {
    const lines = messages.map((message) => [Number(message.headers.line), fingerprint(message)])
    tellParent({ partition, lines })
    // Asking for the next batch commits this one, so first make sure that the parent has it.
    await once(process, 'message', { signal })
  }
} catch (error) {
  if (!signal.aborted) throw error
} finally {
  await client.close()
}
