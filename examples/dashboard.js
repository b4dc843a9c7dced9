// The dashboard over a small shop that runs in memory, with trouble to find and mend.
//   node examples/dashboard.js [port]
import { once } from 'node:events'
import { connect } from 'millrace'
import { serveDashboard } from 'millrace/dashboard'
import { openShop } from './dashboard/shop.js'

// Each dead letter would be a warning here, and the dashboard is the place to see them.
const client = await connect('memory:', { logger: { ...console, info() {}, warn() {} } })
const shop = await openShop(client)
const dashboard = await serveDashboard(client, { port: Number(process.argv[2] ?? 4680) })
const stopped = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')])
console.log(`The dashboard is at ${dashboard.url} (Ctrl+C stops it)`)

await stopped
await dashboard.close()
await shop.close()
await client.close()
