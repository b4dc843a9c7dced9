// Sends webhooks to three customers of a local receiver: one busy, one that fails once and one that has gone.
//
//   node examples/webhooks.js [URL]
import { randomUUID } from 'node:crypto'
import { connect } from 'millrace'
import { startReceiver } from './webhooks/receiver.js'
import { publish, startSender } from './webhooks/sender.js'

const startedAt = performance.now()
let isFlakyUp = false

function statusFor(customer) {
  if (customer === 'gone') return 410
  if (customer === 'busy' || isFlakyUp) return 200
  isFlakyUp = true
  return 503
}

const receiver = await startReceiver((customer, { number }) => {
  const status = statusFor(customer)
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1)
  console.log(`${seconds} s  ${customer} #${number}: ${status}`)
  return [status]
})

const client = await connect(process.argv[2] ?? 'memory:')
const jobs = await client.jobs()
const sender = await startSender(jobs, receiver.endpointOf)
sender.on('dead', ({ payload }, error) => console.log(`Gave up on ${payload.customer}: ${error.message}`))

const ids = []
for (const [customer, count] of Object.entries({ busy: 8, flaky: 3, gone: 1 })) {
  for (let number = 1; number <= count; number++) {
    ids.push((await publish(jobs, customer, { id: randomUUID(), number })).id)
  }
}
const outcomes = await Promise.allSettled(ids.map((id) => jobs.result(id)))
console.log(`${outcomes.filter(({ status }) => status === 'fulfilled').length} of ${ids.length} delivered`)

await client.close()
receiver.close()
