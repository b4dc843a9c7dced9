import { join } from 'node:path'
import Database from 'better-sqlite3'
import { expect, onTestFinished, test } from 'vitest'
import { range } from '../consumer/set-up.js'
import { openClient } from '../support/clients.js'
import { scratchFolder } from '../support/files.js'
import { startScript } from '../support/processes.js'
import { fileTarget } from '../support/targets.js'

const ROUND = 30_000

test('the loader counts every payment once through SIGKILLs', async () => {
  const [url, file] = [await fileTarget.freshUrl(), join(scratchFolder(), 'balances.db')]
  const payments = await (await openClient(url)).client.topic('payments', { partitions: 3 })
  const start = () =>
    startScript('examples/exact-loader.js', { args: [url, file], env: { SESSION_TIMEOUT_MS: '500' } })
  const database = new Database(file)
  onTestFinished(() => database.close())
  const one = (sql) => database.prepare(sql).pluck().get()
  const loaded = () => one('SELECT sum(next) FROM offsets')

  await payments.producer().send({ value: 'not a payment' })
  const behindAtKills = []
  for (const round of range(4, 1)) {
    const accounts = range(ROUND).map((index) => `account-${index % 10}`)
    await payments
      .producer()
      .send(accounts.map((account) => ({ key: account, value: { account, cents: 7 } })))
    const loader = start()
    await loader.waitForLine('Loaded')
    await loader.kill()
    behindAtKills.push(round * ROUND + 1 - loaded())
    expect(one('SELECT total(cents) / 7 + (SELECT count(*) FROM rejects) FROM balances')).toBe(loaded())
  }
  expect(Math.max(...behindAtKills)).toBeGreaterThan(0)

  const last = start()
  await expect.poll(loaded).toBe(4 * ROUND + 1)
  last.signal('SIGTERM')
  await last.succeeded()
  expect(database.prepare('SELECT cents FROM balances').pluck().all()).toEqual(
    Array(10).fill((4 * ROUND * 7) / 10),
  )
  expect(one('SELECT count(*) FROM rejects')).toBe(1)
})
