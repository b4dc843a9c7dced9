import Denque from 'denque'

/** Jobs of one key that started in the same millisecond. */
export type Starts = [at: number, count: number, key: string]

/** Every start within a sliding window, oldest first. Exact, where a token bucket would allow bursts. */
export class RateWindow {
  total = 0
  readonly starts = new Denque<Starts>()

  get oldestAt(): number {
    return this.starts.peekFront()?.[0] ?? Infinity
  }

  add(at: number, count: number, key: string): void {
    const latest = this.starts.peekBack()
    if (latest?.[0] === at && latest[2] === key) latest[1] += count
    else this.starts.push([at, count, key])
    this.total += count
  }

  /** Forgets starts at or before the time, and returns them. */
  slide(time: number): Starts[] {
    const gone: Starts[] = []
    while (this.starts.length > 0 && this.oldestAt <= time) gone.push(this.starts.shift() as Starts)
    for (const [, count] of gone) this.total -= count
    return gone
  }
}
