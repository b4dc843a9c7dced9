import { count, size } from '../text.js'

const BAR_WIDTH = 24
const REDRAW_MS = 100

/** A bar on standard error. Input of unknown length gets the figures alone. */
export class Progress {
  readonly #totalBytes: number | undefined
  #drawnAt = -Infinity

  constructor(totalBytes: number | undefined) {
    this.#totalBytes = totalBytes
  }

  update(bytes: number, messages: number): void {
    if (performance.now() - this.#drawnAt < REDRAW_MS) return
    this.#drawnAt = performance.now()
    const share = this.#totalBytes && Math.min(1, bytes / this.#totalBytes)
    const filled = '█'.repeat(Math.round((share ?? 0) * BAR_WIDTH))
    const bar = share ? `${filled.padEnd(BAR_WIDTH, '░')} ${Math.floor(share * 100)}%  ` : ''
    this.#draw(`${bar}${count(messages, 'message')}  ${size(bytes)}`)
  }

  clear(): void {
    this.#draw('')
  }

  #draw(text: string): void {
    process.stderr.cursorTo(0)
    // A line that wrapped could not be drawn over.
    process.stderr.write(text.slice(0, (process.stderr.columns || 80) - 1))
    process.stderr.clearLine(1)
  }
}
