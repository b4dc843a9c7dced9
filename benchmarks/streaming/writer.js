// Another process on the same file. Each message carries the time at which it was sent.
import { setTimeout as sleep } from 'node:timers/promises'
import { connect } from 'millrace'

const [url, count] = process.argv.slice(2)
// Relaxed, so that the figure is of the wake-up and not of the disk.
const client = await connect(url, { durability: 'relaxed' })
const producer = (await client.topic('wake-ups')).producer()
for (let sent = 0; sent < Number(count); sent++) {
  await sleep(7)
  await producer.send({ value: String(process.hrtime.bigint()) })
}
await client.close()
