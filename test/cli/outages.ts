import { expect, onTestFinished, test } from 'vitest'
import { openClient } from '../support/clients.js'
import { startProxy } from '../support/network.js'
import type { Target } from '../support/targets.js'
import { commandOn, fileWith, storedIn, upTo } from './installed.js'

async function behindProxy(target: Target) {
  const url = await target.freshUrl()
  const proxied = new URL(url)
  const proxy = await startProxy(Number(proxied.port))
  onTestFinished(() => proxy.close())
  proxied.port = proxy.port
  const { client } = await openClient(url)
  return { client, proxy, proxied, ...commandOn(proxied.href) }
}

export function outages(target: Target) {
  // A proxy stands in front of one server, and these deployments hand out the addresses of others.
  const withProxy = test.skipIf((process.env.REDIS_DEPLOYMENT ?? 'single') !== 'single')

  withProxy('resuming as told loses no line and repeats only those in doubt', async () => {
    const { client, proxy, run, ok } = await behindProxy(target)
    const topic = await client.topic('orders', { partitions: 3 })
    const lines = upTo(9000).map((n) =>
      JSON.stringify({ line: n + 1, id: `k${n % 50}`, pad: 'x'.repeat(50) }),
    )
    const command = ['produce', 'orders', fileWith(lines.join('\n')), '--key', 'id']
    await ok('produce warm-up', '1')
    // A key of each partition in turn, so that the cut comes at a batch's first, middle and last request.
    const resumes = []
    for (const partition of upTo(3)) {
      const before = (await storedIn(client, 'orders')).length
      const ends = (await topic.describe()).partitions.map(({ end }) => end)
      const marked = upTo(50).find((n) => topic.partitionFor(`k${n}`) === partition) + 5001
      proxy.cutAfterRequest(`"line":${marked},`).then(() => proxy.refuse())
      const { code, stdout, stderr } = await run([...command, '--json'])
      const { sent, resume, inDoubt } = JSON.parse(stdout)
      expect(code).toBe(6)
      expect(inDoubt).toContain(marked)
      expect(stderr).toContain(`To resume from line ${resume.line}`)
      expect([sent, sent + inDoubt.length]).toContain((await storedIn(client, 'orders')).length - before)
      proxy.resume()
      await ok([...command, ...resume.arguments])
      resumes.push(resume.arguments)

      const copies = new Map()
      for (const message of await storedIn(client, 'orders')) {
        const { line } = JSON.parse(message.value)
        if (message.offset >= ends[message.partition]) copies.set(line, (copies.get(line) ?? 0) + 1)
      }
      expect(copies.size).toBe(lines.length)
      expect([...copies].filter(([line, count]) => count > (inDoubt.includes(line) ? 2 : 1))).toEqual([])
    }
    expect(resumes.filter((words) => words.includes('--stored'))).toHaveLength(2)
  })

  withProxy('Ctrl-C while the broker is silent still says where to resume', async () => {
    const { client, proxy, start } = await behindProxy(target)
    await client.topic('orders')
    const child = start('produce orders')
    child.tell('1')
    await expect.poll(() => storedIn(client, 'orders')).toHaveLength(1)
    const cut = proxy.cutAfterRequest('"second"').then(() => proxy.stall())
    child.tell('"second"')
    await cut
    child.signal('SIGINT')
    expect(await child.exited).toMatchObject({ code: 130 })
    expect(child.stderr).toContain('In doubt: 1 line (2).')
    expect(child.stderr).toContain('--from-line 2')
  })

  withProxy('a broker that is down or refuses the login gives code 4, and no password', async () => {
    const { proxy, proxied } = await behindProxy(target)
    Object.assign(proxied, { username: 'nobody', password: 'hunter2' })
    const { run } = commandOn(proxied.href)
    const refused = await run('topics list')
    proxy.refuse()
    for (const { code, stdout, stderr } of [refused, await run('jobs queues --json')]) {
      expect(code).toBe(4)
      expect(stderr).toContain('error')
      expect(stdout + stderr).not.toContain('hunter2')
    }
  })
}
