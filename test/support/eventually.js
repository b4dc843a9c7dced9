import { setTimeout as sleep } from 'node:timers/promises'

/** Whether it came to hold in time. */
export async function eventually(holds, timeoutMs, intervalMs = 50) {
  const deadline = Date.now() + timeoutMs
  while (!(await holds())) {
    if (Date.now() > deadline) return false
    await sleep(intervalMs)
  }
  return true
}
