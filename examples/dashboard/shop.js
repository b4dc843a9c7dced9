// Made-up traffic. Orders come in waves, webhooks are rate-limited and flaky, and someone has paused the exports.
import { randomInt } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { PermanentFailure } from 'millrace'

const TICK_MS = 200
const TENANTS = ['acme', 'acme', 'acme', 'globex', 'initech', 'umbrella']

const oneIn = (chances) => randomInt(chances) === 0
const times = (count, make) => Array.from({ length: Math.round(count) }, make)

const HANDLERS = {
  emails: {
    'send-receipt': async () => {
      await sleep(randomInt(40, 160))
      if (oneIn(150)) throw new PermanentFailure('550 Mailbox does not exist')
    },
  },
  images: { 'make-thumbnail': () => sleep(randomInt(150, 350), { width: 320, height: 240 }) },
  webhooks: {
    'notify-tenant': async ({ payload }) => {
      await sleep(randomInt(50, 250))
      if (payload.tenant === 'umbrella' && !oneIn(3)) throw new Error('503 Service Unavailable')
      if (oneIn(25)) throw new Error('No answer within 5 s')
    },
  },
  exports: { 'export-orders': () => sleep(500) },
}

function jobsFor({ orderId, tenant }) {
  const event = { event: 'order.paid', orderId, tenant }
  return [
    { queue: 'emails', type: 'send-receipt', payload: { orderId, to: `buyer-${orderId}@example.com` } },
    oneIn(2) && { queue: 'images', type: 'make-thumbnail', payload: { source: `orders/${orderId}.png` } },
    oneIn(3) && { queue: 'webhooks', type: 'notify-tenant', payload: event, limitKey: tenant },
    oneIn(40) && {
      queue: 'emails',
      type: 'send-receipt',
      payload: { orderId, reminder: true },
      delayMs: 60_000,
    },
  ].filter(Boolean)
}

async function startWorkers(jobs) {
  await jobs.configure('webhooks', {
    rateLimit: { max: 18, perMs: 1000 },
    perKey: { concurrency: 1 },
    backoff: { initialBackoffMs: 500 },
  })
  await jobs.pause('exports')
  const job = { queue: 'exports', type: 'export-orders' }
  await jobs.schedule('rolling-export', { everyMs: 5000, job })
  await jobs.schedule('nightly-export', { cron: '0 3 * * *', timeZone: 'Europe/Warsaw', job })
  for (const [queue, handlers] of Object.entries(HANDLERS)) {
    for (const nth of [1, 2]) {
      jobs.worker({
        name: `${queue}-${nth}`,
        queues: [queue],
        handlers,
        concurrency: queue === 'images' ? 3 : 5,
      })
    }
  }
}

/** Runs until it is closed. Its workers and consumers stop with the client. */
export async function openShop(client) {
  const jobs = await client.jobs()
  const orders = await client.topic('orders', { partitions: 4 })
  const views = await client.topic('page-views', { partitions: 2, retentionMs: 600_000 })
  await startWorkers(jobs)
  orders.consumer({ group: 'fulfilment' }).run(({ value }) => jobs.enqueueBatch(jobsFor(value)))
  views.consumer({ group: 'analytics' }).run(() => sleep(3))

  const [orderProducer, viewProducer] = [orders.producer(), views.producer()]
  let orderId = 1000
  let isOpen = true
  function order() {
    const tenant = TENANTS[randomInt(TENANTS.length)]
    const value = { orderId: ++orderId, tenant, cents: randomInt(500, 20_000) }
    return { key: `customer-${randomInt(200)}`, value, headers: { source: 'checkout' } }
  }
  async function trade() {
    for (let tick = 0; isOpen; tick++) {
      const wave = 1 + 0.55 * Math.sin(tick / 30) + 0.2 * Math.sin(tick / 11)
      await orderProducer.send(times(9 * wave, order))
      await viewProducer.send(times(55 * wave, () => ({ value: { path: `/products/${randomInt(500)}` } })))
      await sleep(TICK_MS)
    }
  }
  const trading = trade()
  return {
    close() {
      isOpen = false
      return trading
    },
  }
}
