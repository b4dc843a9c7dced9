import type { Runtime } from '../../base/runtime.js'
import { ignore, Pulse } from '../../base/waiting.js'
import type { Connection } from './connection.js'
import type { Servers } from './servers.js'

const UNUSED_FOR_MS = 30_000

/** News of one channel. Its pulse also beats when the subscription starts or ends, since news may be missed then. */
export interface Watch {
  readonly channel: string
  readonly pulse: Pulse
  subscribedOn: Connection | undefined
  waiters: number
  wasUsed: boolean
}

/** Waits for changes on any number of channels, over one connection for each server. */
export class Watches {
  /** News from this sender is our own, which we have heard already. */
  sender: string
  readonly #servers: Servers
  readonly #runtime: Runtime
  readonly #watches = new Map<string, Watch>()
  readonly #attached = new WeakSet<Connection>()
  #cancelPurge: (() => void) | undefined
  #isClosed = false

  constructor(servers: Servers, runtime: Runtime) {
    this.#servers = servers
    this.#runtime = runtime
    this.sender = runtime.uniqueId()
  }

  find(channel: string): Watch | undefined {
    return this.#watches.get(channel)
  }

  of(channel: string): Watch {
    let watch = this.#watches.get(channel)
    if (!watch) {
      const pulse = new Pulse(this.#runtime.clock)
      watch = { channel, pulse, subscribedOn: undefined, waiters: 0, wasUsed: true }
      this.#watches.set(channel, watch)
      this.#schedulePurge()
    }
    watch.wasUsed = true
    return watch
  }

  /** Resolves once something may have changed since that version of the pulse, or at the timeout. */
  async wait(watch: Watch, since: number, timeoutMs: number, signal?: AbortSignal): Promise<void> {
    watch.waiters++
    try {
      if (watch.subscribedOn) await watch.pulse.wait({ since, timeoutMs, signal })
      else await this.#subscribe(this.of(watch.channel), signal)
    } finally {
      watch.waiters--
    }
  }

  /** A request of ours may still land unseen, so its news must no longer pass for heard. */
  renewSender(): void {
    this.sender = this.#runtime.uniqueId()
  }

  close(): void {
    this.#isClosed = true
    this.#cancelPurge?.()
  }

  #subscribe(watch: Watch, signal: AbortSignal | undefined): Promise<void> {
    const subscribe = async (connection: Connection): Promise<void> => {
      this.#attach(connection)
      await connection.send('ssubscribe', [watch.channel])
      watch.subscribedOn = connection.isOpen ? connection : undefined
      watch.pulse.notify()
    }
    return this.#servers.at(watch.channel, 'listen', subscribe, signal)
  }

  #attach(connection: Connection): void {
    if (this.#attached.has(connection)) return
    this.#attached.add(connection)
    connection.onMessage = (channel, sender) => {
      if (sender !== this.sender) this.#watches.get(channel)?.pulse.notify()
    }
    connection.ended.then(() => {
      for (const watch of this.#watches.values()) if (watch.subscribedOn === connection) lapse(watch)
    })
  }

  #schedulePurge(): void {
    if (this.#isClosed) return
    this.#cancelPurge ??= this.#runtime.clock.setTimer(UNUSED_FOR_MS, () => this.#purge(), {
      background: true,
    })
  }

  #purge(): void {
    this.#cancelPurge = undefined
    for (const watch of this.#watches.values()) {
      if (!watch.wasUsed && watch.waiters === 0) {
        this.#watches.delete(watch.channel)
        watch.subscribedOn?.send('sunsubscribe', [watch.channel]).catch(ignore)
        lapse(watch)
      }
      watch.wasUsed = false
    }
    if (this.#watches.size > 0) this.#schedulePurge()
  }
}

function lapse(watch: Watch): void {
  watch.subscribedOn = undefined
  watch.pulse.notify()
}
