import { SIDES } from './sides.js'

// The other process of the latency row. It answers each job with how long it took to get here.
const { side, url, options } = JSON.parse(process.argv[2])
const queue = await SIDES[side](url, options)
queue.work(1, ({ sentAt }) => {
  process.send(Number(process.hrtime.bigint() - BigInt(sentAt)) / 1e6)
})
process.on('disconnect', () => process.exit())
