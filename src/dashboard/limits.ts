export const DASHBOARD_LIMITS = Object.freeze({
  /** How much of a payload, a result or a message is shown. */
  payloadBytes: 16 * 1024,
  /** How much of a payload or an error is shown in a row of a list. */
  excerptBytes: 160,
  /** Jobs or messages on one page. */
  pageRows: 25,
  /** A job's parents that are linked. */
  parents: 20,
  /** Topics that the overview follows. Any other can be opened by name. */
  topics: 200,
  /** Groups whose lag is shown, for each topic. */
  groups: 50,
  requestBytes: 16 * 1024,
  /** How long a page's data may take before the broker is reported as not answering. */
  readTimeoutMs: 10_000,
})
