import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

export const TOPIC = 'campaign'
export const PARTITIONS = 4
export const QUEUE = 'campaign'
export const HISTORY_FD = 3

const PROGRAM = fileURLToPath(new URL('actor.js', import.meta.url))
const PROGRESS = ['acknowledged', 'handled', 'completed']
const EXIT_TIMEOUT_MS = 40_000

/** The processes of a campaign, and the history that they record. */
export class Cast {
  history = []
  actors = new Set()
  #url
  #started = 0

  constructor(url) {
    this.#url = url
  }

  start(role) {
    const name = `${role}-${++this.#started}`
    const child = spawn(process.execPath, [PROGRAM, role, name, this.#url], {
      stdio: ['pipe', 'ignore', 'pipe', 'pipe'],
    })
    const actor = { role, name, child, progress: 0, isDoomed: false, isDismissed: false, stderr: '' }
    createInterface({ input: child.stdio[HISTORY_FD] }).on('line', (line) => {
      const event = JSON.parse(line)
      this.history.push(event)
      if (PROGRESS.includes(event.type)) actor.progress++
    })
    child.stdin.on('error', () => {})
    child.stderr.on('data', (text) => {
      actor.stderr = (actor.stderr + text).slice(-2000)
    })
    actor.ended = once(child, 'close').then(([code, signal]) => {
      this.actors.delete(actor)
      if (actor.isDoomed || (actor.isDismissed && code === 0)) return
      const how =
        signal === 'SIGKILL' && actor.isDismissed ? 'would not exit' : `ended with ${signal ?? code}`
      this.history.push({ type: 'crashed', actor: name, detail: `${how}\n${actor.stderr}` })
    })
    this.actors.add(actor)
  }

  playing(...roles) {
    return [...this.actors].filter(({ role }) => roles.includes(role))
  }

  kill(actor) {
    actor.isDoomed = true
    actor.child.kill('SIGKILL')
    return actor.ended
  }

  /** Asks it to close its client and exit. */
  async dismiss(actor) {
    actor.isDismissed = true
    actor.child.stdin.end()
    const timer = setTimeout(() => actor.child.kill('SIGKILL'), EXIT_TIMEOUT_MS)
    await actor.ended
    clearTimeout(timer)
  }
}
