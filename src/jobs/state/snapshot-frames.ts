import { DATA, KEY, type RowTable } from './rows.js'

// A frame is one part of a snapshot. Little-endian: u32 size of the entries, u32 number of job rows, the entries
// as a JSON array, the job rows, then rows of idempotency keys. A row is its f64 time and its seven words.
const HEADER_BYTES = 8
export const SAVED_ROW_BYTES = 36
const FRAME_BYTES = 256 * 1024
const LAST_WORD = DATA + 3

export class FrameWriter {
  #entries: string[] = []
  #entryChars = 0
  #rowBytes = 0
  #jobRows = 0
  readonly #rows = new DataView(new ArrayBuffer(FRAME_BYTES + SAVED_ROW_BYTES))

  get isFull(): boolean {
    return this.#entryChars + this.#rowBytes >= FRAME_BYTES
  }

  /** How many job rows the frame has so far. */
  get jobRows(): number {
    return this.#jobRows
  }

  addEntry(entry: unknown): void {
    const json = JSON.stringify(entry)
    this.#entries.push(json)
    this.#entryChars += json.length
  }

  /** The last word is given, since in memory it holds a number that only this replica knows. */
  addRow(kind: 'job' | 'key', table: RowTable<unknown>, slot: number, lastWord: number): void {
    let at = this.#rowBytes
    this.#rows.setFloat64(at, table.time(slot), true)
    at += 8
    for (let word = KEY; word < LAST_WORD; word++, at += 4)
      this.#rows.setInt32(at, table.get(slot, word), true)
    this.#rows.setInt32(at, lastWord, true)
    this.#rowBytes += SAVED_ROW_BYTES
    if (kind === 'job') this.#jobRows++
  }

  flush(): Uint8Array {
    const header = Buffer.alloc(HEADER_BYTES)
    const entries = Buffer.from(`[${this.#entries.join(',')}]`)
    header.writeUInt32LE(entries.length, 0)
    header.writeUInt32LE(this.#jobRows, 4)
    const frame = Buffer.concat([header, entries, new Uint8Array(this.#rows.buffer, 0, this.#rowBytes)])
    this.#entries = []
    this.#entryChars = this.#rowBytes = this.#jobRows = 0
    return frame
  }
}

/** Reads a frame whose snapshot has matched its hash. */
export class FrameReader<Entry> {
  readonly entries: Entry[]
  readonly jobRows: number
  readonly rows: number
  readonly #view: DataView

  constructor(frame: Uint8Array) {
    const bytes = Buffer.from(frame.buffer, frame.byteOffset, frame.length)
    const rowsAt = HEADER_BYTES + bytes.readUInt32LE(0)
    this.entries = JSON.parse(bytes.toString('utf8', HEADER_BYTES, rowsAt))
    this.jobRows = bytes.readUInt32LE(4)
    this.rows = (frame.length - rowsAt) / SAVED_ROW_BYTES
    this.#view = new DataView(frame.buffer, frame.byteOffset + rowsAt)
  }

  /** Adds the row to the table, and returns its slot. */
  copyRow(row: number, table: RowTable<unknown>): number {
    const slot = table.add(this.#word(row, KEY), this.#word(row, KEY + 1), this.#word(row, KEY + 2))
    table.setTime(slot, this.#view.getFloat64(row * SAVED_ROW_BYTES, true))
    for (let word = DATA; word < LAST_WORD; word++) table.set(slot, word, this.#word(row, word))
    return slot
  }

  lastWord(row: number): number {
    return this.#word(row, LAST_WORD)
  }

  #word(row: number, word: number): number {
    return this.#view.getInt32(row * SAVED_ROW_BYTES + 8 + (word - KEY) * 4, true)
  }
}
