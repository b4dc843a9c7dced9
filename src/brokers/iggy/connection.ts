import type { BrokerSettings } from '../contract.js'
import type { Sdk, SdkClient, SdkRawClient } from './sdk.js'
import type { Credentials, Endpoint } from './url.js'

/** One session with the server. It never reconnects: once it has ended, a new one takes its place. */
export class Connection {
  readonly iggy: SdkClient
  isOpen = true
  readonly #raw: SdkRawClient
  readonly #credentials: Credentials
  readonly #onClose: () => void

  constructor(
    sdk: Sdk,
    target: { endpoint: Endpoint; credentials: Credentials; tls: BrokerSettings['tls'] },
    onClose: () => void,
  ) {
    const { endpoint, credentials, tls } = target
    this.#raw = sdk.getRawClient({
      transport: tls ? 'TLS' : 'TCP',
      options: { ...(typeof tls === 'object' ? tls : {}), ...endpoint, noDelay: true },
      credentials,
      // The SDK's own reconnect sleeps first, on a timer that outlives `destroy`.
      reconnect: { enabled: false, interval: 1000, maxRetries: 0 },
    })
    this.iggy = new sdk.SimpleClient(this.#raw)
    this.#credentials = credentials
    this.#onClose = onClose
  }

  async logIn(): Promise<void> {
    await this.#raw.authenticate(this.#credentials)
    // Not sooner: following the roster to the leader resets the session too.
    this.#raw.once('sessionReset', () => this.close())
    // A TLS socket ignores the option.
    this.#raw.getReadStream?.().setNoDelay(true)
  }

  async send(code: number, body: Buffer): Promise<Buffer> {
    return (await this.#raw.sendCommand(code, body)).data
  }

  close(): void {
    if (!this.isOpen) return
    this.isOpen = false
    const socket = this.#raw.getReadStream?.()
    this.#raw.destroy()
    // Between two repeats of a request the SDK misses the close, and would hold the process for 30 s more.
    if (socket) socket.write = refuseWrite
    this.#onClose()
  }
}

function refuseWrite(): never {
  throw new Error('the connection was closed between two tries')
}
