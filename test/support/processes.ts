import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'
import { onTestFinished, vi } from 'vitest'

/** Code that runs here resolves 'millrace' to the built package, so `npm run build` comes first. */
export const projectRoot = fileURLToPath(new URL('../..', import.meta.url))

export interface StartOptions {
  /** What the child finds in `process.argv.slice(2)`. */
  args?: string[]
  /** Added to this process's environment. */
  env?: Record<string, string | undefined>
  cwd?: string
  /** Flags for Node itself, such as `--expose-gc`. */
  nodeArgs?: string[]
}

/** A program that a test started. It is killed when the test ends, if it still runs. */
export class Child {
  /** Its standard output so far. */
  readonly lines: string[] = []
  stderr = ''
  /** Resolves once it has ended and all its output is read. */
  readonly exited: Promise<{ code: number | null; signal: string | null }>
  readonly process
  #hasEnded = false

  constructor(command: string, args: string[], { env, cwd = projectRoot }: StartOptions = {}) {
    this.process = spawn(command, args, { cwd, env: { ...process.env, ...env } })
    createInterface({ input: this.process.stdout }).on('line', (line) => this.lines.push(line))
    this.process.stderr.setEncoding('utf8').on('data', (text) => {
      this.stderr += text
    })
    // Writing to a child that has just died is no fault of the test.
    this.process.stdin.on('error', () => {})
    this.exited = once(this.process, 'close').then(([code, signal]) => {
      this.#hasEnded = true
      return { code, signal }
    })
    onTestFinished(async () => {
      await this.kill()
    })
  }

  get stdout() {
    return this.lines.join('\n')
  }

  /** The first line, past or future, that contains the text or matches the pattern. */
  async waitForLine(wanted: string | RegExp, timeoutMs = 30_000): Promise<string> {
    const find = () =>
      this.lines.find((line) => (typeof wanted === 'string' ? line.includes(wanted) : wanted.test(line)))
    const settled = () => {
      if (find() === undefined && !this.#hasEnded) throw this.#failure(`has not printed ${wanted}`)
    }
    await vi.waitFor(settled, { timeout: timeoutMs, interval: 2 })
    const line = find()
    if (line === undefined) throw this.#failure(`ended without printing ${wanted}`)
    return line
  }

  /** Waits for it to end by itself with code 0, and gives its lines. */
  async succeeded(): Promise<string[]> {
    const { code, signal } = await this.exited
    if (code !== 0) throw this.#failure(`ended with ${signal ?? `code ${code}`}`)
    return this.lines
  }

  /** Writes a line to its standard input. */
  tell(line: string) {
    this.process.stdin.write(`${line}\n`)
  }

  signal(name: NodeJS.Signals) {
    this.process.kill(name)
  }

  /** SIGKILL, then waits until it is gone. */
  kill() {
    this.signal('SIGKILL')
    return this.exited
  }

  #failure(what: string) {
    return new Error(`The child ${what}.\n${this.lines.slice(-20).join('\n')}\n${this.stderr.slice(-4000)}`)
  }
}

/** Starts a JavaScript file, given by URL or by a path from `cwd` (the project's root by default). */
export function startScript(file: string | URL, options: StartOptions = {}) {
  const { nodeArgs = [], args = [] } = options
  const path = file instanceof URL ? fileURLToPath(file) : file
  return new Child(process.execPath, [...nodeArgs, path, ...args], options)
}

/** Starts the text of an ES module. */
export function startSource(source: string, options: StartOptions = {}) {
  const { nodeArgs = [], args = [] } = options
  // The placeholder stands where a script's path would, so that arguments have the same places.
  const evaluate = ['--input-type=module', '--eval', source, '--', 'source']
  return new Child(process.execPath, [...nodeArgs, ...evaluate, ...args], options)
}
