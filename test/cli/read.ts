import { bytes } from 'millrace'
import { expect, test } from 'vitest'
import { setUp, upTo } from './installed.js'

async function withNumbers(count, partitions = 1) {
  const setting = await setUp()
  const topic = await setting.client.topic('t', { partitions })
  await topic.producer().send(upTo(count).map((value) => ({ value, partition: value % partitions })))
  return { ...setting, topic }
}

export function reading() {
  test('consume starts and stops where it is told, and stores nothing', async () => {
    const { ok, topic } = await withNumbers(10, 2)
    expect((await ok('consume t --partition 1 --from 2 --limit 2')).lines).toEqual(['5', '7'])
    expect((await ok('consume t --from 1h')).lines).toHaveLength(10)
    expect((await ok('consume t --from 2999-01-01T00:00+02:00')).lines).toEqual([])
    expect(await topic.groups()).toEqual([])
  })

  test('any payload takes one line, and --raw gives its bytes', async () => {
    const { client, ok, shell } = await setUp()
    const values = [Buffer.from('{\n  "a": 1\n}'), Buffer.from('two\nlines'), Buffer.from([0xff, 0x1b])]
    await (await client.topic('t', { codec: bytes() })).producer().send(values.map((value) => ({ value })))
    expect((await ok('consume t')).lines).toEqual(['{"a": 1}', 'two\\nlines', 'base64:/xs='])
    expect((await ok('consume t --json')).lines.map((line) => JSON.parse(line))).toMatchObject([
      { offset: 0, key: null, encoding: 'json', value: { a: 1 } },
      { offset: 1, encoding: 'text', value: 'two\nlines' },
      { offset: 2, encoding: 'base64', value: '/xs=' },
    ])
    expect(await shell('"$0" consume t --from 2 --raw | base64').succeeded()).toEqual(['/xsK'])
  })

  test('a group commits exactly what was printed', async () => {
    const { ok, topic } = await withNumbers(10)
    expect((await ok('consume t --group g --limit 3')).lines).toEqual(['0', '1', '2'])
    expect(await topic.lag('g')).toMatchObject([{ committed: 3 }])
    expect((await ok('consume t --group g')).lines).toEqual(upTo(10).slice(3).map(String))
    expect(await ok('consume t --group g')).toMatchObject({ lines: [], stderr: '' })
  })

  test('a closed pipe ends it quietly, and a group commits nothing that was refused', async () => {
    const { shell, topic } = await withNumbers(100_000)
    for (const options of ['--follow', '--group g']) {
      const child = shell(`"$0" consume t ${options} | head -1`)
      expect(await child.succeeded()).toEqual(['0'])
      expect(child.stderr).toBe('')
    }
    expect((await topic.lag('g'))[0].lag).toBeGreaterThan(50_000)
  })

  test('tail shows the latest and then each new one, until Ctrl-C', async () => {
    const { start, topic } = await withNumbers(12, 12)
    await topic.producer().send([
      { value: 'a', partition: 11 },
      { value: 'b', partition: 11 },
    ])
    const child = start('tail t -n 2')
    await child.waitForLine('"b"')
    await topic.producer().send({ value: 'c', partition: 3 })
    await child.waitForLine('"c"')
    child.signal('SIGINT')
    expect(await child.exited).toMatchObject({ code: 130 })
    expect(child).toMatchObject({ lines: ['"a"', '"b"', '"c"'], stderr: '' })
  })

  test('a reset needs --yes and an idle group', async () => {
    const { run, ok, start, topic } = await withNumbers(10, 2)
    const member = start('consume t --group g --follow')
    await expect.poll(() => topic.lag('g')).toMatchObject([{ committed: 5 }, { committed: 5 }])
    const reset = 'groups reset t g --to 1 --partition 1'
    expect(await run(`${reset} --yes`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('has members'),
    })
    member.signal('SIGTERM')
    expect(await member.exited).toMatchObject({ code: 143 })
    expect(await run(reset)).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') })
    expect((await ok('groups list')).lines).toEqual(['TOPIC  GROUP  LAG', 't      g        0'])
    await ok(`${reset} --yes`)
    expect((await ok('groups lag t')).lines).toEqual([
      'GROUP  PARTITION  COMMITTED  END  LAG',
      'g              0          5    5    0',
      'g              1          1    5    4',
      '',
      '"g" is 4 messages behind.',
    ])
  })
}
