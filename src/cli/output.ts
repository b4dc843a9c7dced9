import { printable, withoutCredentials } from './text.js'

const FLUSH_LENGTH = 2 ** 16

/** Results go to standard output and all else to standard error. No text leaves here with a control character. */
export class Output {
  #pending = ''
  #written: Promise<void> = Promise.resolve()
  #failure: Error | undefined

  /** `onFailure` hears that standard output takes no more, as when its reader has gone. */
  constructor(onFailure: (error: NodeJS.ErrnoException) => void) {
    process.stdout.on('error', onFailure)
    process.stderr.on('error', () => {})
  }

  /** Gathers lines into few writes. Awaiting it keeps a fast writer in step with a slow reader. */
  async line(text: string): Promise<void> {
    if (this.#pending === '') setImmediate(() => this.#writePending())
    this.#pending += `${printable(text)}\n`
    if (this.#pending.length >= FLUSH_LENGTH) this.#writePending()
    await this.#written
  }

  async lines(texts: readonly string[]): Promise<void> {
    for (const text of texts) await this.line(text)
  }

  /** Bytes as they are, so never for a terminal. */
  async bytes(bytes: Uint8Array): Promise<void> {
    this.#writePending()
    this.#write(bytes)
    await this.#written
  }

  /** Resolves once the system has taken all that was written, and rejects if it never will. */
  async flush(): Promise<void> {
    this.#writePending()
    await this.#written
    if (this.#failure) throw this.#failure
  }

  note(...lines: string[]): void {
    process.stderr.write(lines.map((line) => `${printable(withoutCredentials(line))}\n`).join(''))
  }

  noteAsJson(value: unknown): void {
    const json = JSON.stringify(value, (_, part) =>
      typeof part === 'string' ? withoutCredentials(part) : part,
    )
    process.stderr.write(`${printable(json)}\n`)
  }

  #writePending(): void {
    if (this.#pending !== '') this.#write(this.#pending)
    this.#pending = ''
  }

  #write(chunk: string | Uint8Array): void {
    this.#written = new Promise((resolve) => {
      process.stdout.write(chunk, (error) => {
        this.#failure ??= error ?? undefined
        resolve()
      })
    })
  }
}

/** JSON with bytes in base64. */
export function toJson(value: unknown, indent?: number): string {
  return JSON.stringify(
    value,
    function (this: Record<string, unknown>, name, converted) {
      const original = this[name]
      return original instanceof Uint8Array ? Buffer.from(original).toString('base64') : converted
    },
    indent,
  )
}
