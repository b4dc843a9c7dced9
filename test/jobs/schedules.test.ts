import { expect, test } from 'vitest'
import { DAY, failureOf, HOUR, job, MINUTE, payloadsOf, range, START, virtualJobs } from './set-up.js'

const NEW_YORK = 'America/New_York'

async function ticking(options?) {
  const kit = await virtualJobs(undefined, options)
  const ticks = []
  return { ...kit, ticks, listen: () => kit.work(({ schedule }) => void ticks.push(schedule.tick)) }
}

test('an interval fires once a tick, however many workers run', async () => {
  const { client, jobs, listen, ticks, advance } = await ticking()
  await jobs.schedule('pulse', { everyMs: MINUTE, job: job() })
  for (const _ of range(3)) listen()
  ;(await client.jobs()).worker({ queues: ['elsewhere'], handlers: { t: () => {} } })
  await advance(10 * MINUTE)
  expect(ticks).toEqual(range(10, 1).map((n) => START + n * MINUTE))
})

test.for([
  ['30 1 * * *', '2030-03-09', ['03-09T06:30', '03-10T06:30', '03-11T05:30']],
  ['30 2 * * *', '2030-03-09', ['03-09T07:30', '03-10T07:00', '03-11T06:30']],
  ['30 1 * * *', '2030-11-02', ['11-02T05:30', '11-03T05:30', '11-04T06:30']],
  ['30 2 * * *', '2030-11-02', ['11-02T06:30', '11-03T07:30', '11-04T07:30']],
])('%s in New York fires once a day across the clock change after %s', async ([cron, day, expected]) => {
  const { client, listen, ticks, advance } = await ticking({ now: new Date(day) })
  // As services that restart at awkward moments would.
  for (const _ of range(3 * 72)) {
    await (await client.jobs()).schedule('daily', { cron, timeZone: NEW_YORK, job: job() })
    const worker = listen()
    await advance(20 * MINUTE)
    await worker.close()
  }
  expect(ticks).toEqual(expected.map((time) => Date.parse(`2030-${time}Z`)))
})

test.for(['2030-03-10', '2030-11-03'])('an hourly cron keeps its pace on %s', async (day) => {
  const { jobs, listen, ticks, advance } = await ticking({ now: new Date(day) })
  await jobs.schedule('hourly', { cron: '0 * * * *', timeZone: NEW_YORK, job: job() })
  listen()
  await advance(12 * HOUR)
  expect(ticks).toEqual(range(12, 1).map((n) => Date.parse(day) + n * HOUR))
})

test.for([
  ['30 1 * * *', '2030-11-03T04:00Z', '2030-11-03T05:30Z'],
  ['30 2 * * *', '2030-03-10T05:00Z', '2030-03-10T07:00Z'],
])('%s fires once if the first worker starts in or after the changed hour', async ([cron, from, tick]) => {
  for (const downMinutes of [100, 125, 149, 151, 170, 200]) {
    const { jobs, listen, ticks, advance } = await ticking({ now: new Date(from) })
    await jobs.schedule('daily', { cron, timeZone: NEW_YORK, job: job(), catchUp: 1 })
    await advance(downMinutes * MINUTE)
    listen()
    await advance(6 * HOUR)
    expect(ticks).toEqual([Date.parse(tick)])
  }
})

test.for([
  ['30 2,14 * * *', '2030-03-10', ['07:00', '18:30']],
  ['15,45 1 * * *', '2030-11-03', ['05:15', '05:45']],
])('each time of %s fires once on %s', async ([cron, day, times]) => {
  const { jobs, listen, ticks, advance } = await ticking({ now: new Date(day) })
  await jobs.schedule('twice', { cron, timeZone: NEW_YORK, job: job() })
  listen()
  await advance(DAY)
  expect(ticks).toEqual(times.map((time) => Date.parse(`${day}T${time}Z`)))
})

test('restarts more frequent than the interval neither lose nor delay a tick', async () => {
  const { jobs, listen, ticks, advance } = await ticking()
  for (const restart of range(30)) {
    await jobs.schedule('pulse', { everyMs: MINUTE, job: job({ release: restart }) })
    const worker = listen()
    await advance(7000)
    await worker.close()
  }
  expect(ticks).toEqual([1, 2, 3].map((n) => START + n * MINUTE))
})

test.for([
  [{ everyMs: MINUTE }, [100]],
  [{ everyMs: MINUTE, catchUp: 3 }, [98, 99, 100]],
  [{ cron: '* * * * *', catchUp: 100 }, range(100, 1)],
])('after 100 missed ticks, %j runs the latest', async ([timing, caughtUp]) => {
  const { jobs, listen, ticks, advance } = await ticking()
  await jobs.schedule('pulse', { ...timing, job: job() })
  await advance(100.5 * MINUTE)
  listen()
  await advance(MINUTE)
  expect(ticks).toEqual([...caughtUp, 101].map((n) => START + n * MINUTE))
})

test('reserve fires ticks too', async () => {
  const { jobs, take, advance } = await virtualJobs()
  await jobs.schedule('pulse', { everyMs: HOUR, job: job('tick', { priority: 8 }) })
  await advance(HOUR)
  expect(await take()).toMatchObject([{ payload: 'tick', priority: 8, schedule: { name: 'pulse' } }])
  const waiting = take({ waitMs: DAY, leaseMs: DAY, types: ['u'] })
  await jobs.schedule('pulse', { everyMs: MINUTE, job: job('changed', { type: 'u' }) })
  await advance(MINUTE)
  expect(payloadsOf(await waiting)).toEqual(['changed'])
})

test('schedules are listed and removed', async () => {
  const { jobs, listen, ticks, advance } = await ticking()
  const nightly = { cron: '0 3 * * *', timeZone: 'Europe/Warsaw', job: job({ full: true }) }
  await jobs.schedule('nightly', nightly)
  listen()
  await advance(DAY)
  expect(await jobs.schedules()).toEqual([
    { name: 'nightly', ...nightly, catchUp: 1, lastTickAt: START + 2 * HOUR, nextAt: START + DAY + 2 * HOUR },
  ])
  expect([await jobs.unschedule('nightly'), await jobs.unschedule('nightly')]).toEqual([true, false])
  await advance(3 * DAY)
  expect([ticks.length, await jobs.schedules()]).toEqual([1, []])
})

test.for([
  [{ cron: 'daily' }, 'no cron expression'],
  [{ cron: '0 0 30 2 *' }, 'never comes'],
  [{ cron: '* * * * *', timeZone: 'Mars/Olympus' }, 'timeZone'],
  [{ cron: '* * * * *', everyMs: 1 }, 'either'],
  [{}, 'either'],
  [{ everyMs: 0 }, 'everyMs'],
  [{ everyMs: 1, catchUp: 101 }, 'catchUp'],
  [{ everyMs: 1, job: job(1, { idempotencyKey: 'k' }) }, 'idempotencyKey'],
  [{ everyMs: 1, job: { queue: 'q' } }, 'type'],
])('%j is refused', async ([options, text]) => {
  const { jobs } = await virtualJobs()
  expect((await failureOf(jobs.schedule('bad', { job: job(), ...options }))).message).toContain(text)
  expect(await jobs.schedules()).toEqual([])
})
