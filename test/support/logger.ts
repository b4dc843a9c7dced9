/** A logger that keeps its lines for the test to read. */
export function recordingLogger() {
  const lines = { info: [], warn: [], error: [] }
  const keep = (level) => (message) => void lines[level].push(message)
  return { lines, info: keep('info'), warn: keep('warn'), error: keep('error') }
}
