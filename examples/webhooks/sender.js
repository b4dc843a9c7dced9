// Delivers webhooks: in order and within a rate for each customer, and retried over three days.
import { createHmac } from 'node:crypto'
import { defineJob, PermanentFailure, RetryLater } from 'millrace'

const SECOND = 1000
const MINUTE = 60 * SECOND
const HOUR = 60 * MINUTE

// The waits between attempts, which add up to 72 hours and a little.
const BACKOFF = [SECOND, MINUTE, 10 * MINUTE, HOUR, 3 * HOUR, 8 * HOUR, 12 * HOUR, 24 * HOUR, 24 * HOUR]
const LONGEST_RETRY_AFTER_MS = HOUR

const webhook = defineJob({
  queue: 'webhooks',
  type: 'deliver',
  backoff: BACKOFF,
  maxAttempts: BACKOFF.length + 1,
  timeoutMs: 10 * SECOND,
})

/** The ordering key holds a customer's later events back, and is what the rate counts by. */
export function publish(jobs, customer, event) {
  const keys = { orderingKey: customer, idempotencyKey: JSON.stringify([customer, event.id]) }
  return jobs.enqueue(webhook({ customer, event }, keys))
}

/** `endpointOf(customer)` gives `{ url, secret }`, so that no secret is stored in a job. */
export async function startSender(jobs, endpointOf) {
  await jobs.configure(webhook.queue, { perKey: { rateLimit: { max: 5, perMs: SECOND } } })
  const deliver = async (job) => post(await endpointOf(job.payload.customer), job)
  return jobs.worker({ handlers: [webhook.handle(deliver)], concurrency: 32 })
}

async function post({ url, secret }, { id, payload, signal }) {
  const body = JSON.stringify(payload.event)
  const headers = {
    'content-type': 'application/json',
    // The same on every attempt, so that the receiver can drop a repeat.
    'webhook-id': id,
    'webhook-signature': createHmac('sha256', secret).update(`${id}.${body}`).digest('hex'),
  }
  const response = await fetch(url, { method: 'POST', headers, body, signal, redirect: 'manual' })
  await response.body?.cancel()
  if (response.ok) return response.status

  const reason = `The endpoint answered ${response.status}`
  if (response.status === 410) throw new PermanentFailure(reason)
  const afterMs = Number(response.headers.get('retry-after')) * SECOND
  if (afterMs > 0) throw new RetryLater({ reason, afterMs: Math.min(afterMs, LONGEST_RETRY_AFTER_MS) })
  throw new Error(reason)
}
