// Adds up the topic `payments` in a database of its own, and counts each message once however often it is killed.
// A message is { account, cents }. The totals and the next offset change in one transaction, so they cannot part.
//
//   node examples/exact-loader.js [URL] [DATABASE]
import Database from 'better-sqlite3'
import { connect } from 'millrace'

const [url = 'file:data/app.db', file = 'balances.db'] = process.argv.slice(2)

const database = new Database(file)
database.pragma('journal_mode = WAL')
database.exec(`
  CREATE TABLE IF NOT EXISTS balances (account TEXT PRIMARY KEY, cents INTEGER NOT NULL);
  CREATE TABLE IF NOT EXISTS rejects (partition INTEGER NOT NULL, offset INTEGER NOT NULL);
  CREATE TABLE IF NOT EXISTS offsets (partition INTEGER PRIMARY KEY, next INTEGER NOT NULL)`)
const credit = database.prepare(
  'INSERT INTO balances VALUES (?, ?) ON CONFLICT DO UPDATE SET cents = cents + excluded.cents',
)
const reject = database.prepare('INSERT INTO rejects VALUES (?, ?)')
const saveOffset = database.prepare('INSERT OR REPLACE INTO offsets VALUES (?, ?)')
const nextOffsetOf = database.prepare('SELECT next FROM offsets WHERE partition = ?').pluck()

const load = database.transaction(({ partition, messages, invalid, nextOffset }) => {
  // During a handover another loader may have got further, so the database decides what is new.
  const next = nextOffsetOf.get(partition) ?? 0
  for (const { offset, value } of [...messages, ...invalid]) {
    if (offset < next) continue
    const isPayment = typeof value?.account === 'string' && Number.isSafeInteger(value.cents)
    if (isPayment) credit.run(value.account, value.cents)
    else reject.run(partition, offset)
  }
  saveOffset.run(partition, Math.max(next, nextOffset))
})

const client = await connect(url)
const payments = await client.topic('payments')
const consumer = payments.consumer({
  group: 'loader',
  commit: 'manual',
  startAt: (partition) => nextOffsetOf.get(partition),
  onOutOfRange: 'fail',
  sessionTimeoutMs: Number(process.env.SESSION_TIMEOUT_MS ?? 10_000),
})
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => consumer.close())

try {
  for await (const batch of consumer.batches()) {
    load.immediate(batch)
    console.log(`Loaded partition ${batch.partition} up to offset ${batch.nextOffset}`)
  }
} finally {
  await client.close()
  database.close()
}
