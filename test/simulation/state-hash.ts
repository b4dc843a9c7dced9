import { createHash } from 'node:crypto'
import { saveState } from '../../src/jobs/state/snapshot.js'
import type { JobState } from '../../src/jobs/state/state.js'

export function hashOf(state: JobState) {
  const hasher = createHash('sha256')
  for (const frame of saveState(state)) hasher.update(frame)
  return hasher.digest('hex')
}
