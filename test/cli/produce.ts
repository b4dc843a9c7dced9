import { expect, test } from 'vitest'
import { commandOn, fileWith, setUp, storedIn, upTo, valuesIn } from './installed.js'

const CLEAN = ['{"name":"Zoë"}', '[1, 2]', '"日本"']

export function producing() {
  test('files as people save them read like a clean one', async () => {
    const { client, ok } = await setUp()
    const files = {
      windows: `\ufeff${CLEAN.join('\r\n')}\r\n`,
      mac: CLEAN.join('\r'),
      blank: `\n${CLEAN.join('\n \t\n\n')}\n\n`,
      joined: CLEAN.map((line) => `\ufeff${line}`).join('\n'),
    }
    for (const [name, content] of Object.entries(files)) {
      await ok(['produce', name, fileWith(content)])
      expect(await valuesIn(client, name), name).toEqual(CLEAN)
    }
  })

  test('a character or a CRLF that two reads share is read whole', async () => {
    const { client, start } = await setUp()
    await client.topic('t')
    const child = start('produce t')
    const pieces = ['1\r', '\n2\n"\xc3', '\xab"\r\n']
    for (const [index, piece] of pieces.entries()) {
      child.process.stdin.write(piece, 'latin1')
      await expect.poll(() => valuesIn(client, 't')).toHaveLength(index + 1)
    }
    child.tell('oops')
    await child.exited
    expect(await valuesIn(client, 't')).toEqual(['1', '2', '"ë"'])
    expect(child.stderr).toContain('Cannot send line 4')
  })

  test('values and keys keep every digit', async () => {
    const { client, ok } = await setUp()
    const lines = [
      '{"user":{"id":12345678901234567891},"price":1.50,"far":1e999}',
      '{"note":"\\"7\\"","user":{"id":12345678901234567892}}',
      '{"user.id":"flat"}',
    ]
    await ok('produce t --key user.id --header source=import', lines.join('\n'))
    const keys = ['12345678901234567891', '12345678901234567892', 'flat']
    const headers = { source: 'import' }
    expect(await storedIn(client, 't')).toMatchObject(
      keys.map((key, n) => ({ key, value: lines[n], headers })),
    )
    expect((await ok('consume t')).lines).toEqual(lines)
    expect((await ok('consume t --json')).lines[0]).toContain(`"value":${lines[0]}}`)
  })

  test('--lines stores plain text', async () => {
    const { client, ok } = await setUp()
    await ok('produce t - --lines', '\ufeffone {\r\n\r\n  two\tthree')
    expect(await valuesIn(client, 't')).toEqual(['one {', '  two\tthree'])
  })

  test('a bad line stops it with all before stored, and it resumes from there', async () => {
    const { client, run, ok } = await setUp()
    const { code, stderr } = await run(['produce', 't', fileWith('1\r\n\r\n2\r\n{oops\r\n4\r\n')])
    expect(code).toBe(5)
    expect(stderr).toContain('Cannot send line 4: it is not JSON')
    expect(stderr).toContain('repeat the command with: --from-line 4')
    expect(await valuesIn(client, 't')).toEqual(['1', '2'])
    const mended = fileWith('1\r\n\r\n2\r\n3\r\n4\r\n')
    await ok(['produce', 't', mended, '--from-line', '4'])
    expect(await valuesIn(client, 't')).toEqual(['1', '2', '3', '4'])
    expect(await run(['produce', 't', mended, '--from-line', '9'])).toMatchObject({ code: 2 })
    expect(await run(['produce', 'typo', mended, '--from-line', '4'])).toMatchObject({ code: 3 })
  })

  test('each kind of bad line is named with its cause', async () => {
    const { run } = await setUp()
    const inputs: [string | Buffer, string | RegExp][] = [
      ['{"id":1}\n{"ID":2}', 'line 2: it has no field "id"'],
      ['{"id":null}', 'line 1: its key "id" must be a number or text'],
      [`{"id":"${'k'.repeat(256)}"}`, 'of 1 to 255 bytes'],
      [Buffer.from('{"id":1}\n{"id":"é"}', 'latin1'), 'line 2: it is not UTF-8'],
      [Buffer.from('\ufeff{"id":1}', 'utf16le'), 'line 1: it is not UTF-8'],
      ['[\n  {"id":1}\n]', /line 1: it is not JSON.*\n.*jq -c/],
      [`{"id":1}\n${'x'.repeat(64_000_001)}`, 'line 2: it is longer than a message may be'],
    ]
    for (const [input, message] of inputs) {
      const { code, stderr } = await run('produce t --key id', input)
      expect(stderr).toMatch(message)
      expect(code).toBe(5)
    }
  })

  test('input much larger than its heap goes through', async () => {
    const { url, client } = await setUp()
    const file = fileWith(`${JSON.stringify('x'.repeat(1000))}\n`.repeat(100_000))
    await commandOn(url, { NODE_OPTIONS: '--max-old-space-size=32' }).ok(['produce', 't', file])
    expect(await (await client.topic('t')).describe()).toMatchObject({ partitions: [{ end: 100_000 }] })
  })

  test('Ctrl-C says where to resume, and half a line is not sent', async () => {
    const { client, start } = await setUp()
    await client.topic('t')
    const child = start('produce t')
    child.process.stdin.write(`${upTo(3).join('\n')}\n12`)
    await expect.poll(() => valuesIn(client, 't')).toHaveLength(3)
    child.signal('SIGINT')
    expect(await child.exited).toMatchObject({ code: 130 })
    expect(child.stderr).toBe(
      'Sent 3 messages to "t".\nTo resume from line 4, repeat the command with: --from-line 4\n',
    )
    expect(await valuesIn(client, 't')).toEqual(['0', '1', '2'])
  })
}
