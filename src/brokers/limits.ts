/** The same on every broker, so that what works against a file works against a cluster. They are Iggy's. */
export const LIMITS = {
  /** Topic and group names, keys, and a header's name or value. */
  nameBytes: 255,
  payloadBytes: 64_000_000,
  /** All the headers of a message, its key among them, each with 10 bytes of framing. */
  headersBytes: 100_000,
  /** The messages of one request, each with its framing: 64 MiB less room for the envelope. */
  requestBytes: 64 * 2 ** 20 - 2 ** 16,
  requestMessages: 1_000_000,
  partitions: 1000,
} as const

export const MESSAGE_FRAMING_BYTES = 48
export const HEADER_FRAMING_BYTES = 10

/** Where a broker that stores no key keeps it. Users cannot set this header. */
export const KEY_HEADER = 'millrace-key'
