import { connect } from 'millrace'
import { liveBytes } from '../harness.js'

// A new process that opens a job log and counts its jobs.
const [url, name] = process.argv.slice(2)
await (await connect('memory:')).close()
const before = liveBytes()
const startedAt = performance.now()
const client = await connect(url)
const { ready } = await (await client.jobs(name)).counts()
const ms = performance.now() - startedAt
process.send({ ms, bytesPerJob: (liveBytes() - before) / ready })
await client.close()
