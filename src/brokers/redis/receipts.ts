import type { AppendRequest } from '../contract.js'

const KEPT = 1000
const FORGOTTEN_AT_ONCE = { least: 100, most: 2000 }

export function receiptOf({ mutationId }: AppendRequest): string {
  return `${mutationId.writer}:${mutationId.sequence}`
}

/**
 * The server keeps a receipt for each append, by which it knows a repeat. Ten minutes of them would outweigh small
 * messages, so we tell it which are spent: those answered at the first try, of which no copy can be under way.
 */
export class Receipts {
  readonly #spent = new Map<string, string[]>()
  readonly #troubled = new WeakSet<AppendRequest['mutationId']>()

  answered(request: AppendRequest): void {
    if (this.#troubled.has(request.mutationId)) return
    const spent = this.#spent.get(request.topic)
    if (spent) spent.push(receiptOf(request))
    else this.#spent.set(request.topic, [receiptOf(request)])
  }

  failed(request: AppendRequest): void {
    this.#troubled.add(request.mutationId)
  }

  /** Any that the server never hears of expire by themselves. */
  takeSpent(topic: string): string {
    const spent = this.#spent.get(topic) ?? []
    const surplus = Math.min(spent.length - KEPT, FORGOTTEN_AT_ONCE.most)
    return surplus < FORGOTTEN_AT_ONCE.least ? '' : spent.splice(0, surplus).join(' ')
  }

  forgetTopic(topic: string): void {
    this.#spent.delete(topic)
  }
}
