export const NONE = -1

// A row is twelve 32-bit words: a time, two list links, a hash chain, a key of three words and four of data.
const ROW_WORDS = 12
export const PREVIOUS = 2
export const NEXT = 3
const CHAIN = 4
export const KEY = 5
export const DATA = 8

const PAGE_BITS = 10
const PAGE_ROWS = 1 << PAGE_BITS
const ROW_MASK = PAGE_ROWS - 1
const LEAST_BUCKETS = 1024

class Page<Attachment> {
  readonly words = new Int32Array(PAGE_ROWS * ROW_WORDS)
  readonly times = new Float64Array(this.words.buffer)
  attachments: (Attachment | undefined)[] | undefined
  live = 0
  /** Rows at or above this were never used. Freed ones are linked from `firstFree`. */
  fresh = 0
  firstFree = NONE
}

/**
 * Rows in typed-array pages, found by key. At 52 bytes a row it takes a third of what objects in a `Map` do,
 * and the garbage collector never visits it. A row's number (its slot) means nothing outside this process.
 */
export class RowTable<Attachment = never> {
  size = 0
  attachmentCount = 0
  readonly #pages: (Page<Attachment> | undefined)[] = []
  #firstWithRoom = 0
  #buckets = new Int32Array(LEAST_BUCKETS).fill(NONE)

  get(slot: number, word: number): number {
    return this.#page(slot).words[(slot & ROW_MASK) * ROW_WORDS + word] as number
  }

  set(slot: number, word: number, value: number): void {
    this.#page(slot).words[(slot & ROW_MASK) * ROW_WORDS + word] = value
  }

  time(slot: number): number {
    return this.#page(slot).times[((slot & ROW_MASK) * ROW_WORDS) >> 1] as number
  }

  setTime(slot: number, time: number): void {
    this.#page(slot).times[((slot & ROW_MASK) * ROW_WORDS) >> 1] = time
  }

  attachment(slot: number): Attachment | undefined {
    return this.#page(slot).attachments?.[slot & ROW_MASK]
  }

  attach(slot: number, attachment: Attachment): Attachment {
    const page = this.#page(slot)
    page.attachments ??= new Array(PAGE_ROWS)
    page.attachments[slot & ROW_MASK] = attachment
    this.attachmentCount++
    return attachment
  }

  find(a: number, b: number, c: number): number {
    let slot = this.#buckets[this.#bucket(a, b, c)] as number
    for (; slot !== NONE; slot = this.get(slot, CHAIN)) {
      if (this.get(slot, KEY + 2) === c && this.get(slot, KEY) === a && this.get(slot, KEY + 1) === b) break
    }
    return slot
  }

  /** The caller sets the new row's time and data. */
  add(a: number, b: number, c: number): number {
    if (this.size >= this.#buckets.length) this.makeRoom(this.size + 1)
    const slot = this.#allocate()
    const { words } = this.#page(slot)
    const at = (slot & ROW_MASK) * ROW_WORDS
    const bucket = this.#bucket(a, b, c)
    words[at + KEY] = a
    words[at + KEY + 1] = b
    words[at + KEY + 2] = c
    words[at + CHAIN] = this.#buckets[bucket] as number
    this.#buckets[bucket] = slot
    this.size++
    return slot
  }

  delete(slot: number): void {
    const bucket = this.#bucketOf(slot)
    let before = this.#buckets[bucket] as number
    if (before === slot) this.#buckets[bucket] = this.get(slot, CHAIN)
    else {
      while (this.get(before, CHAIN) !== slot) before = this.get(before, CHAIN)
      this.set(before, CHAIN, this.get(slot, CHAIN))
    }
    this.#free(slot)
    this.size--
    if (this.#buckets.length > LEAST_BUCKETS && this.size * 16 < this.#buckets.length) {
      this.makeRoom(this.size * 2)
    }
  }

  /** Sizes the hash index for that many rows. */
  makeRoom(rows: number): void {
    const old = this.#buckets
    this.#buckets = new Int32Array(Math.max(LEAST_BUCKETS, 2 ** Math.ceil(Math.log2(rows)))).fill(NONE)
    for (let index = 0; index < old.length; index++) {
      for (let slot = old[index] as number; slot !== NONE; ) {
        const next = this.get(slot, CHAIN)
        const bucket = this.#bucketOf(slot)
        this.set(slot, CHAIN, this.#buckets[bucket] as number)
        this.#buckets[bucket] = slot
        slot = next
      }
    }
  }

  #page(slot: number): Page<Attachment> {
    return this.#pages[slot >> PAGE_BITS] as Page<Attachment>
  }

  // Consecutive ids land in consecutive buckets, which keeps a batch within a few cache lines.
  #bucket(a: number, b: number, c: number): number {
    return ((Math.imul(a, 0x9e3779b1) ^ Math.imul(b, 0x85ebca6b)) + c) & (this.#buckets.length - 1)
  }

  #bucketOf(slot: number): number {
    return this.#bucket(this.get(slot, KEY), this.get(slot, KEY + 1), this.get(slot, KEY + 2))
  }

  // Low pages fill first, so that high ones empty and their memory goes back.
  #allocate(): number {
    while (this.#pages[this.#firstWithRoom]?.live === PAGE_ROWS) this.#firstWithRoom++
    const page = this.#pages[this.#firstWithRoom] ?? new Page()
    this.#pages[this.#firstWithRoom] = page
    page.live++
    if (page.firstFree === NONE) return (this.#firstWithRoom << PAGE_BITS) + page.fresh++
    const slot = page.firstFree
    page.firstFree = this.get(slot, CHAIN)
    return slot
  }

  #free(slot: number): void {
    const page = this.#page(slot)
    const number = slot >> PAGE_BITS
    if (page.attachments?.[slot & ROW_MASK] !== undefined) {
      page.attachments[slot & ROW_MASK] = undefined
      this.attachmentCount--
    }
    this.set(slot, CHAIN, page.firstFree)
    page.firstFree = slot
    if (--page.live === 0 && number > 0) this.#pages[number] = undefined
    this.#firstWithRoom = Math.min(this.#firstWithRoom, number)
  }
}
