import type { OutgoingRecord } from '../../brokers/contract.js'
import type { OutgoingMessage } from '../../topic/messages.js'
import { MessageTooLarge } from '../../topic/records.js'
import type { Receipt } from './receipt.js'

// A message is held twice, as given and as encoded. These margins keep the two within twice the buffer's limit.
const OVERHEAD_BYTES = 128
const OVERHEAD_SHARE = 1 / 16

/** What is handed back if a message is not delivered. */
export interface Original<Value> {
  readonly message: OutgoingMessage<Value>
  /** Its place among all that the producer was given. */
  readonly sequence: number
  /** What it takes of the buffer. */
  readonly weight: number
}

/** A message on its way to the broker. */
export interface Parcel<Value> extends Original<Value> {
  record: OutgoingRecord
  /** Undefined if any will do. */
  readonly partition: number | undefined
  readonly receipt: Receipt<Value> | undefined
}

/** What a record takes of the buffer. Throws if it could never fit. */
export function weigh({ size }: OutgoingRecord, index: number, maxBufferBytes: number): number {
  if (size > maxBufferBytes)
    throw new MessageTooLarge(index, 'it alone, in the buffer,', size, maxBufferBytes)
  return Math.min(size + Math.ceil(size * OVERHEAD_SHARE) + OVERHEAD_BYTES, maxBufferBytes)
}

export function totalWeight(some: readonly Original<unknown>[]): number {
  let total = 0
  for (const { weight } of some) total += weight
  return total
}
