import type { OutgoingRecord } from '../../brokers/contract.js'

const LARGEST_SLAB_BYTES = 64 * 1024
const NO_SLAB = new ArrayBuffer(0)

/**
 * Copies one batch's payloads, since the caller may reuse its bytes once `send` resolves. Node's shared pool
 * is slower, and would let one stuck partition keep every other partition's bytes alive.
 */
export class Copier {
  #slab: ArrayBufferLike = NO_SLAB
  #slabBytes = 0
  #used = 0

  copy(record: OutgoingRecord): OutgoingRecord {
    const { key, headers, payload, size } = record
    if (typeof payload === 'string') return record
    const copy = this.#allocate(payload.length)
    copy.set(payload)
    return { key, headers, payload: copy, size }
  }

  #allocate(bytes: number): Uint8Array {
    if (bytes > LARGEST_SLAB_BYTES / 16) return Buffer.allocUnsafeSlow(bytes)
    if (this.#used + bytes > this.#slabBytes) {
      // Slabs start small, since a batch may never get a second message.
      this.#slabBytes = Math.min(2 * this.#slabBytes + bytes, LARGEST_SLAB_BYTES)
      this.#slab = Buffer.allocUnsafeSlow(this.#slabBytes).buffer
      this.#used = 0
    }
    this.#used += bytes
    return new Uint8Array(this.#slab, this.#used - bytes, bytes)
  }
}
