import { spawnSync } from 'node:child_process'
import { expect, test } from 'vitest'
import { Child } from '../support/processes.js'
import { bin, fileWith, setUp } from './installed.js'

const hasScript = spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout?.includes('util-linux')

/** Runs the command on a pseudo-terminal, whose screen is the child's output. */
function startOnTerminal(url: string, command: string) {
  return new Child('script', ['-qec', `exec '${bin}' ${command}`, '/dev/null'], {
    env: { MILLRACE_URL: url },
  })
}

export function onATerminal() {
  if (!hasScript) {
    process.stderr.write('\nSKIPPED: the command on a terminal: it needs script from util-linux\n')
    test.skip('needs script from util-linux')
    return
  }

  test('a destructive command asks, and only a yes goes ahead', async () => {
    const { url, client } = await setUp()
    await (await client.topic('orders')).producer().send({ value: 1 })
    const answers = { '\n': 1, 'no\n': 1, '\x04': 1, '\x03': 130, 'y\n': 0 }
    for (const [keys, code] of Object.entries(answers)) {
      const child = startOnTerminal(url, 'topics delete orders')
      await child.waitForLine('Delete the topic "orders" with its 1 message?')
      child.process.stdin.write(keys)
      expect(await child.exited).toMatchObject({ code })
      expect(await client.topics()).toEqual(code === 0 ? [] : ['orders'])
    }
  })

  test('a filter takes no more jobs than the user agreed to', async () => {
    const { url, client } = await setUp()
    const jobs = await client.jobs()
    await jobs.enqueue({ queue: 'q', type: 't' })
    const child = startOnTerminal(url, 'jobs cancel --queue q')
    await child.waitForLine('Cancel 1 job in "q"?')
    const { id } = await jobs.enqueue({ queue: 'q', type: 't' })
    child.tell('y')
    await child.succeeded()
    expect(await jobs.counts()).toMatchObject({ ready: 1 })
    expect(await jobs.get(id)).toMatchObject({ state: 'ready' })
  })

  test('produce draws a progress bar, and --raw is refused', async () => {
    const { url } = await setUp()
    const screen = await startOnTerminal(url, `produce t '${fileWith('1\n2\n')}'`).succeeded()
    expect(screen.join('\n')).toMatch(/█+ 100% {2}2 messages.*Sent 2 messages/s)
    expect(await startOnTerminal(url, 'consume t --raw').exited).toMatchObject({ code: 2 })
  })
}
