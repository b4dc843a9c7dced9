import { randomUUID } from 'node:crypto'
import { onTestFinished } from 'vitest'
import { connect } from '../../../src/index.js'
import type { Target } from '../targets.js'
import { anyIggy, iggyMissing, streamUrl } from './server.js'

let server: Awaited<ReturnType<typeof anyIggy>>

export const target: Target = {
  name: 'iggy',
  missing: iggyMissing,
  async start() {
    server = await anyIggy()
  },
  stop: () => server?.stop(),
  async freshUrl() {
    const stream = `millrace-test-${randomUUID()}`
    const url = streamUrl(server, stream)
    // A server that we started goes with all its data.
    if (process.env.IGGY_URL) {
      onTestFinished(async () => {
        const client = await connect(url)
        await client.withSdk((iggy) => iggy.stream.delete({ streamId: stream })).finally(() => client.close())
      })
    }
    return url
  },
}
