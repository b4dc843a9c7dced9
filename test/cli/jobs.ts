import { expect, test } from 'vitest'
import { fileWith, setUp, upTo } from './installed.js'

async function withJobs(log?: string) {
  const setting = await setUp()
  const jobs = await setting.client.jobs(log)
  async function bury(reason, request = {}) {
    const { id } = await jobs.enqueue({ queue: 'emails', type: 'welcome', ...request })
    await (await jobs.reserve({ queues: ['emails'] }))[0].nack({ reason, retry: 'dead-letter' })
    return id
  }
  return { ...setting, jobs, bury }
}

export function jobCommands() {
  test('enqueue passes on its options, and a repeated key makes no second job', async () => {
    const { jobs, json, ok } = await withJobs()
    const parent = (await ok('jobs enqueue emails prepare --at 2000-01-01T00:00Z')).stdout
    const options = `--priority 7 --max-attempts 9 --idempotency-key k --ordering-key o --after ${parent} --custom a=b=c`
    const file = fileWith('\ufeff{\r\n  "userId": 42\r\n}')
    const command = ['jobs', 'enqueue', 'emails', 'welcome', '--file', file, ...options.split(' ')]
    const { id } = await json(command)
    expect(await jobs.get(id)).toMatchObject({
      payload: { userId: 42 },
      priority: 7,
      maxAttempts: 9,
      orderingKey: 'o',
      after: [parent],
      custom: { a: 'b=c' },
    })
    expect(await json(command)).toEqual({ id, deduplicated: true })
  })

  test('enqueue refuses a payload that a handler would not get as written', async () => {
    const { jobs, run } = await withJobs()
    const refusals = {
      '{userId:42}': 'not JSON',
      '{"id":12345678901234567891}': 'would read as 12345678901234567000',
      '{} --priority 10': 'priority',
    }
    for (const [rest, message] of Object.entries(refusals)) {
      const result = await run(`jobs enqueue emails welcome ${rest}`)
      expect(result).toMatchObject({ code: 5, stderr: expect.stringContaining(message) })
    }
    expect(await jobs.queues()).toEqual([])
  })

  test('why names each cause, and the commands that it offers mend them', async () => {
    const { jobs, bury, ok, shell } = await withJobs("shop's")
    await jobs.configure('emails', { deadBlocksKey: true })
    await bury('SMTP 451', { orderingKey: 'ann' })
    const request = { queue: 'emails', type: 'welcome' }
    await jobs.enqueueBatch(upTo(1200).map(() => ({ ...request, orderingKey: 'ann' })))
    await jobs.enqueue({ ...request, delayMs: 2.5 * 3_600_000 + 59_000 })
    await ok("jobs pause emails --log shop's")
    const { stdout } = await ok("jobs why emails --log shop's")
    expect(stdout).toMatch(/^"emails" is paused and has 1,201 jobs waiting/)
    expect(stdout).toContain('1,200  A dead job blocks their ordering key')
    expect(stdout).toContain('The first is due in 2h 30m.')
    expect(stdout).toMatch(/1,200 +ann\n/)
    expect(stdout).toMatch(/1 .* SMTP 451\n/)
    for (const [, offered] of stdout.matchAll(/millrace (jobs (?:resume|replay).*)/g)) {
      await shell(`"$0" ${offered} --yes`).succeeded()
    }
    expect(await jobs.explain('emails')).toMatchObject({ paused: false, counts: { ready: 1, dead: 0 } })
  })

  test('show tells the whole story of a job', async () => {
    const { jobs, ok, json } = await withJobs()
    const { id } = await jobs.enqueue({
      queue: 'q',
      type: 't',
      payload: { n: 1 },
      maxAttempts: 2,
      backoff: [5],
    })
    jobs.worker({ queues: ['q'], handlers: { t: () => Promise.reject(new RangeError('too far')) } })
    await expect.poll(() => jobs.get(id)).toMatchObject({ state: 'dead' })
    const { stdout } = await ok(`jobs show ${id}`)
    expect(stdout).toMatch(/State +dead: it used up its attempts\nAttempts +2 of 2/)
    expect(stdout).toContain('Payload\n  {\n    "n": 1\n  }\n\nLast error\n  RangeError: too far\n      at ')
    expect(stdout).toMatch(
      /enqueued\n.*leased +attempt 1.*\n.*failed +too far \(next try after 5ms\)\n.*attempt 2.*\n.*failed.*\n.*dead/,
    )
    expect(await json(`jobs show ${id}`)).toMatchObject({ id, history: await jobs.history(id) })
  })

  test('list filters, pages and says when it was cut', async () => {
    const { jobs, ok, json } = await withJobs()
    await jobs.enqueueBatch(upTo(1100).map((payload) => ({ queue: 'q', type: 'a', payload })))
    await jobs.enqueue({
      queue: 'q',
      type: 'b',
      data: Uint8Array.of(255),
      encoding: 'x/y',
      delayMs: 3_630_000,
    })
    const cut = await ok('jobs list')
    expect(cut.lines).toHaveLength(51)
    expect(cut.stderr).toContain('--skip 50')
    expect(await json('jobs list --type a --skip 50 --limit 2')).toMatchObject([
      { payload: 50 },
      { payload: 51 },
    ])
    expect(await json('jobs list --state scheduled')).toMatchObject([{ type: 'b', data: '/w==' }])
    expect(await json('jobs dead')).toEqual([])
    const all = await ok('jobs list --all')
    expect(all.lines.filter((line) => /^[\da-f]{16}-/.test(line))).toHaveLength(1101)
    expect(all.lines.at(-1)).toMatch(/scheduled .* due in 1h$/)
    expect(all.stderr).toBe('')
  })

  test('a filter changes nothing in a dry run or without --yes, and then just what it matched', async () => {
    const { jobs, bury, run, json } = await withJobs()
    const [timedOut, gone] = [await bury('timeout'), await bury('no such user')]
    expect(await json('jobs replay --error timeout --dry-run')).toMatchObject({ count: 1, ids: [timedOut] })
    for (const command of ['jobs replay --all', 'jobs discard --all', `jobs discard ${gone}`]) {
      expect(await run(command)).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') })
    }
    expect(await jobs.counts()).toMatchObject({ ready: 0, dead: 2 })
    await json('jobs replay --error timeout --keep --yes')
    expect(await jobs.counts()).toMatchObject({ ready: 1, dead: 2 })
    expect(await json('jobs discard --error user --yes')).toMatchObject({ count: 1, ids: [gone] })
    expect(await json('jobs queues')).toMatchObject([{ name: 'emails', counts: { ready: 1, dead: 1 } }])
  })

  test('one wrong id among several changes nothing', async () => {
    const { jobs, bury, run, ok } = await withJobs()
    const dead = await bury('gone')
    const { id } = await jobs.enqueue({ queue: 'emails', type: 'welcome' })
    expect(await run(`jobs cancel ${id} typo --yes`)).toMatchObject({ code: 3 })
    const wrongState = await run(`jobs cancel ${id} ${dead} --yes`)
    expect(wrongState).toMatchObject({ code: 1, stderr: expect.stringContaining('it is dead') })
    expect(await jobs.get(id)).toMatchObject({ state: 'ready' })
    await ok(`jobs cancel ${id} --yes`)
    expect(await jobs.get(id)).toMatchObject({ state: 'cancelled' })
  })

  test('configure merges, restores defaults, and asks before it keeps less', async () => {
    const { jobs, bury, run, ok, json } = await withJobs()
    const limits = '--concurrency 10 --rate-limit 100/s --key-concurrency 2 --key-rate-limit 5/10m'
    await ok(`jobs configure emails --create ${limits} --backoff 1s,1m --max-payload 64KiB`)
    const { stdout } = await ok('jobs configure emails --concurrency default --key-concurrency default')
    expect(stdout).toMatch(/^concurrency +unlimited \(was 10\)\nrate-limit +100 per 1s\n/)
    const [{ settings }] = await jobs.queues()
    expect(settings).toMatchObject({ backoff: [1000, 60_000], maxPayloadBytes: 65_536 })
    expect(settings.perKey).toEqual({ rateLimit: { max: 5, perMs: 600_000 } })
    await bury('gone')
    expect(await run('jobs configure emails --keep-dead 1s')).toMatchObject({ code: 2 })
    expect(await json('jobs configure emails')).toEqual(settings)
  })

  test('schedules are listed and removed', async () => {
    const { jobs, run, ok } = await withJobs()
    await jobs.schedule('nightly', { cron: '0 3 * * *', job: { queue: 'q', type: 'sweep' } })
    expect((await ok('jobs schedules')).lines[1]).toMatch(/^nightly +0 3 \* \* \* UTC +q +sweep +- +.*T03:00/)
    expect(await run('jobs unschedule nigthly --yes')).toMatchObject({ code: 3 })
    expect(await run('jobs unschedule nightly')).toMatchObject({ code: 2 })
    await ok('jobs unschedule nightly --yes')
    expect(await jobs.schedules()).toEqual([])
  })

  test('compact gives back the room of jobs that have gone, and keeps the others', async () => {
    const { jobs, json } = await withJobs()
    await jobs.configure('old', { keepCompletedCount: 0 })
    const { id } = await jobs.enqueue({ queue: 'kept', type: 't', payload: 'mine' })
    await jobs.enqueueBatch(upTo(2000).map(() => ({ queue: 'old', type: 't', payload: 'x'.repeat(1000) })))
    await jobs.cancel({ queue: 'old' })
    const { beforeBytes, afterBytes } = await json('jobs compact')
    expect(afterBytes).toBeLessThan(beforeBytes / 10)
    expect(await json('jobs logs')).toMatchObject([{ name: 'default' }])
    expect(await json(`jobs show ${id}`)).toMatchObject({ payload: 'mine' })
  })
}
