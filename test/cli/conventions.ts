import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'millrace'
import { expect, test } from 'vitest'
import { scratchFolder } from '../support/files.js'
import { projectRoot } from '../support/processes.js'
import { commandOn, setUp } from './installed.js'

export function conventions() {
  test('a mistyped path is an error that names it, and nothing is made', async () => {
    const folder = scratchFolder()
    const path = join(folder, 'typo', 'log.db')
    const { run } = commandOn(`file:${path}`)
    for (const command of ['topics list', 'tail orders', 'jobs why emails', 'dashboard --port 0']) {
      expect(await run(command)).toMatchObject({ code: 3, stderr: expect.stringContaining(path) })
    }
    const missingInput = await run(['produce', 'orders', join(folder, 'none.jsonl')])
    expect(missingInput).toMatchObject({ code: 3, stderr: expect.stringContaining('none.jsonl') })
    expect(readdirSync(folder)).toEqual([])
  })

  test('so is a mistyped topic, group, job log or queue', async () => {
    const { client, run } = await setUp()
    const orders = await client.topic('orders')
    const jobs = await client.jobs()
    await jobs.enqueue({ queue: 'emails', type: 'welcome' })
    const topics = await client.topics()
    const commands = {
      'topics describe typo': 'The topics are: orders',
      'produce typo --no-create': 'no topic "typo"',
      'consume orders --partition 1': 'no partition 1',
      'groups lag orders typo': 'no group "typo"',
      'groups reset orders typo --to latest --yes': 'no group "typo"',
      'jobs queues --log typo': 'The job logs are: default',
      'jobs why typo': 'The queues are: emails',
      'jobs list --queue typo': 'no queue "typo"',
      'jobs pause typo': 'no queue "typo"',
      'jobs cancel --queue typo --yes': 'no queue "typo"',
      'jobs configure typo --concurrency 1': 'no queue "typo"',
      'jobs show typo': "no job 'typo'",
    }
    for (const [command, message] of Object.entries(commands)) {
      expect(await run(command), command).toMatchObject({ code: 3, stderr: expect.stringContaining(message) })
    }
    expect(await client.topics()).toEqual(topics)
    expect(await orders.groups()).toEqual([])
    expect(await jobs.queues()).toMatchObject([{ name: 'emails' }])
  })

  test('--url wins over MILLRACE_URL, and one of them is needed', async () => {
    const { url, client } = await setUp()
    await client.topic('orders')
    expect(await commandOn('memory:').json(['topics', 'list', '--url', url])).toMatchObject([
      { name: 'orders' },
    ])
    const { code, stderr } = await commandOn(undefined).run('topics list --json')
    expect(code).toBe(2)
    expect(JSON.parse(stderr).error).toMatchObject({ code: 'USAGE', message: 'No broker was named' })
  })

  test('a wrong argument gives code 2 and says what would do', async () => {
    const { run, client } = await setUp()
    await client.topic('orders', { partitions: 2 })
    const commands = {
      'topics create a --retention 7': 'with its unit',
      'topics create orders --partitions 3': 'partitions',
      'topics create orders --retention 1h': 'cannot be changed',
      'consume orders --from 2030-01-31T09:00': 'a time (2030-01-31T09:00Z)',
      'consume orders --from 2030-02-30T09:00Z': 'a time (2030-01-31T09:00Z)',
      'consume orders --from 5': 'needs a partition',
      'consume orders --from 5 --partition 1': 'past the end',
      'jobs configure q --backoff 1h..1s': 'shorter delay first',
      'jobs cancel --yes': 'Say what to cancel',
    }
    for (const [command, message] of Object.entries(commands)) {
      expect(await run(command), command).toMatchObject({ code: 2, stderr: expect.stringContaining(message) })
    }
  })

  test('a credential in the wrong place is not echoed', async () => {
    const { run } = await setUp()
    const url = 'nosuch://user:hunter2@nowhere'
    for (const words of [
      [url],
      ['topics', 'list', '--url', url],
      ['tail', url],
      ['dashboard', '--tokn=hunter2'],
    ]) {
      const { code, stdout, stderr } = await run(words)
      expect(code).not.toBe(0)
      expect(stdout + stderr).not.toContain('hunter2')
    }
  })

  test("a job log's topics are hidden and are not changed by accident", async () => {
    const { client, run, json } = await setUp()
    await client.jobs()
    const topics = await client.topics()
    expect(await json('topics list')).toEqual([])
    expect(await json('topics list --all')).toHaveLength(topics.length)
    for (const command of ['topics delete', 'produce', 'topics create', 'consume --group g']) {
      const refused = await run(`${command} millrace.jobs.default --yes`, '1')
      expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('belong to job logs') })
    }
    expect(await client.topics()).toEqual(topics)
    expect(await run('topics delete millrace.jobs.default --yes --force')).toMatchObject({ code: 0 })
    expect(await client.jobLogs()).toEqual([])
  })

  test('no name, payload or error reaches the output as a control sequence', async () => {
    const { client, run } = await setUp()
    const name = 'a\x1b[2J\x07\x9b31m\u202e\rb'
    const topic = await client.topic(name, { codec: text() })
    const values = [name, JSON.stringify(name)]
    await topic.producer().send(values.map((value) => ({ value, key: name, headers: { [name]: name } })))
    const jobs = await client.jobs()
    const { id } = await jobs.enqueue({
      queue: name,
      type: name,
      payload: { [name]: name },
      orderingKey: name,
    })
    await (await jobs.reserve({ queues: [name] }))[0].nack({ reason: name, retry: 'dead-letter' })
    const commands = [
      ['topics', 'list'],
      ['topics', 'describe', 'typo'],
      ['consume', name, '--meta'],
      ['jobs', 'why', name],
      ['jobs', 'dead'],
      ['jobs', 'show', id],
      ['jobs', 'show', id, '--json'],
    ]
    for (const command of commands) {
      const { lines, stderr } = await run(command)
      const printed = [...lines, ...stderr.split('\n')].join(' ')
      expect(printed).toContain('a\\u001b[2J\\u0007\\u009b31m\\u202e\\rb')
      expect(printed).not.toMatch(/[\p{Cc}\u202e]/u)
    }
    const { lines } = await run(['consume', name, '--json'])
    expect(lines.map((line) => JSON.parse(line))).toMatchObject(
      values.map(() => ({ key: name, value: name })),
    )
  })

  test('tables line up by what a terminal shows', async () => {
    const { client, ok } = await setUp()
    await client.topic('注文一覧', { partitions: 12 })
    await client.topic('orders', { retentionMs: 90 * 60_000, retentionBytes: 2 ** 30 })
    expect((await ok('topics list')).lines).toEqual([
      'TOPIC     PARTITIONS  MESSAGES  SIZE  RETENTION',
      'orders             1         0  0 B   1h 30m or 1 GiB',
      '注文一覧          12         0  0 B   unlimited',
    ])
  })

  test.skipIf(!existsSync('/dev/full'))('output that cannot be written is a failure', async () => {
    const { shell } = await setUp()
    const child = shell('"$0" topics list > /dev/full')
    expect(await child.exited).toMatchObject({ code: 1 })
    expect(child.stderr).toContain('ENOSPC')
  })

  test('the dashboard serves until Ctrl-C, and does not print its token', async () => {
    const { url } = await setUp()
    const { start, run } = commandOn(url, { MILLRACE_TOKEN: 'correct-horse' })
    const child = start('dashboard --port 0 --read-only --json')
    const served = JSON.parse(await child.waitForLine('url'))
    expect(served).toEqual({ url: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+\/$/), readOnly: true })
    expect((await fetch(served.url)).status).toBe(200)
    expect((await fetch(`${served.url}api/overview`)).status).toBe(401)
    const headers = { authorization: 'Bearer correct-horse' }
    expect((await fetch(`${served.url}api/overview`, { headers })).status).toBe(200)
    child.signal('SIGINT')
    expect(await child.exited).toMatchObject({ code: 130 })
    expect(child.stderr).toBe('')
    expect((await run('dashboard --help')).stdout).not.toContain('correct-horse')
  })

  test("the manual's examples run", async () => {
    const page = readFileSync(join(projectRoot, 'docs/cli.md'), 'utf8')
    const script = Array.from(page.matchAll(/^```sh\n([\s\S]*?)^```/gm), ([, block]) => block).join('')
    const start = `set -e; cd '${scratchFolder()}'; millrace() { "$0" "$@"; }`
    const lines = await commandOn(undefined).shell(`${start}\n${script}`).succeeded()
    expect(lines).toContain('Sent 2 messages to "orders".')
  })
}
