import { show } from '../base/options.js'
import { BrokerError } from '../retry/failures.js'

export function topicNotFound(topic: string): BrokerError {
  return new BrokerError('not-found', `There is no topic ${show(topic)}`)
}

export function partitionNotFound(topic: string, partition: number): BrokerError {
  return new BrokerError('not-found', `Topic ${show(topic)} has no partition ${partition}`)
}

export function partitionLost(group: string, partition: number): BrokerError {
  return new BrokerError('fenced', `This member of group ${show(group)} does not own partition ${partition}`)
}

export function groupNotIdle(group: string): BrokerError {
  return new BrokerError('fenced', `Group ${show(group)} has members. Stop them before resetting it`)
}
