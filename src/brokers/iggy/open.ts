import type { Broker, BrokerSettings } from '../contract.js'
import { IggyBroker } from './broker.js'
import { Dialer } from './dialer.js'
import { generationOf } from './generations.js'
import { loadSdk } from './sdk.js'
import { Server } from './server.js'
import { Topics } from './topics.js'
import { parseIggyUrl } from './url.js'

export async function openIggy(text: string, settings: BrokerSettings): Promise<Broker> {
  const url = parseIggyUrl(text)
  const sdk = await loadSdk()
  const generation = await generationOf(sdk, settings.runtime)
  const server = new Server(new Dialer(sdk, url, settings), generation, url.stream, settings)
  const topics = new Topics(server)
  try {
    await topics.ensureStream(settings.signal)
  } catch (error) {
    server.close()
    throw error
  }
  return new IggyBroker(url.address, server, topics)
}
