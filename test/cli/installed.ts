import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'millrace'
import { expect } from 'vitest'
import { openClient } from '../support/clients.js'
import { scratchFolder, scratchLog } from '../support/files.js'
import { installInEmptyProject } from '../support/package.js'
import { Child, projectRoot } from '../support/processes.js'

let folder: string
/** The link that npm made. */
export let bin: string

export async function install() {
  folder = mkdtempSync(join(tmpdir(), 'millrace-'))
  const project = await installInEmptyProject(folder)
  symlinkSync(join(projectRoot, 'node_modules/ioredis'), join(project, 'node_modules/ioredis'))
  bin = join(project, 'node_modules/.bin/millrace')
}

export function uninstall() {
  if (folder) rmSync(folder, { recursive: true, force: true })
}

/** A string is split at its spaces. */
const wordsOf = (command: string | string[]) => (Array.isArray(command) ? command : command.split(' '))

/** The installed command, with MILLRACE_URL set. */
export function commandOn(url: string | undefined, extraEnv = {}) {
  const env = { MILLRACE_URL: url, MILLRACE_TOKEN: undefined, ...extraEnv }
  const start = (command) => new Child(bin, wordsOf(command), { env })
  async function run(command, input: string | Buffer = '') {
    const child = start(command)
    child.process.stdin.end(input)
    const { code } = await child.exited
    return { code, lines: child.lines, stdout: child.stdout, stderr: child.stderr }
  }
  async function ok(command, input?) {
    const result = await run(command, input)
    expect(result.code, result.stderr).toBe(0)
    return result
  }
  const json = async (command, input?) =>
    JSON.parse((await ok([...wordsOf(command), '--json'], input)).stdout)
  /** A line of bash in which $0 is the command. */
  const shell = (line) => new Child('bash', ['-o', 'pipefail', '-c', line, bin], { env })
  return { start, run, ok, json, shell }
}

/** An embedded log, with the command and a client on it. */
export async function setUp() {
  const { url } = scratchLog()
  const { client } = await openClient(url)
  return { url, client, ...commandOn(url) }
}

export function fileWith(content: string | Buffer) {
  const path = join(scratchFolder(), 'input.jsonl')
  writeFileSync(path, content)
  return path
}

export async function storedIn(client, name) {
  const messages = []
  for await (const message of (await client.topic(name, { codec: text(), create: false })).read()) {
    messages.push(message)
  }
  return messages
}

export const valuesIn = async (client, name) => (await storedIn(client, name)).map(({ value }) => value)

export const upTo = (count) => Array.from({ length: count }, (_, index) => index)
