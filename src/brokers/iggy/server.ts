import type { Runtime } from '../../base/runtime.js'
import type { BrokerSettings } from '../contract.js'
import type { Dialer } from './dialer.js'
import type { Generation } from './generations.js'
import { Lane } from './lane.js'
import type { SdkClient, TopicAddress } from './sdk.js'

/** One stream of a server or cluster, and the lanes to it. Each kind of request has its own, and holds up no other. */
export class Server {
  readonly dialer: Dialer
  readonly generation: Generation
  readonly stream: string
  readonly settings: BrokerSettings
  readonly runtime: Runtime
  readonly lanes: Readonly<Record<'admin' | 'writes' | 'heavy' | 'reads' | 'waitingReads' | 'raw', Lane>>

  constructor(dialer: Dialer, generation: Generation, stream: string, settings: BrokerSettings) {
    this.dialer = dialer
    this.generation = generation
    this.stream = stream
    this.settings = settings
    this.runtime = settings.runtime
    const lane = (width?: number): Lane => new Lane(() => dialer.dial(), settings, width)
    this.lanes = {
      admin: lane(),
      writes: lane(),
      heavy: lane(),
      reads: lane(),
      waitingReads: lane(generation.waitingPolls),
      raw: lane(),
    }
  }

  topic(name: string): TopicAddress {
    return { streamId: this.stream, topicId: name }
  }

  /** Makes one of the SDK's typed calls. */
  admin<T>(run: (iggy: SdkClient) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.lanes.admin.call(({ iggy }) => run(iggy), signal)
  }

  close(): void {
    for (const lane of Object.values(this.lanes)) lane.close()
    this.dialer.close()
  }
}
