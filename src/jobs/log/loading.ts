import { UnreadableData } from '../../base/errors.js'
import { show } from '../../base/options.js'
import { Breather } from '../../base/waiting.js'
import type { TopicLog } from '../../topic/log.js'
import { JobMessage } from '../format/message.js'
import { applyMessage } from '../state/apply.js'
import { JobState } from '../state/state.js'
import { readAfter, readAt, readHeld } from './reading.js'
import type { Notice, SnapshotStore } from './snapshot-store.js'

// A trim can overtake a reader, but only after two more snapshots, so it will not do so again and again.
const ROUNDS = 3

/** The state at the log's end, from the newest snapshot that is whole and that the log continues. */
export async function loadState(log: TopicLog, snapshots: SnapshotStore, first?: Notice): Promise<JobState> {
  const unreadable = new Set<number>()
  const from = async (notice: Notice): Promise<JobState | undefined> => {
    if (!(await isInLog(log, notice))) return undefined
    const state = await snapshots.load(notice)
    if (state) return replay(log, state)
    unreadable.add(notice.position)
    return undefined
  }
  let state = first && (await from(first))
  for (let round = 0; round < ROUNDS && !state; round++) {
    for await (const notice of snapshots.notices()) {
      state = await from(notice)
      if (state) break
    }
    state ??= await replay(log, new JobState())
  }
  if (state) {
    for (const position of unreadable) {
      log.runtime.logger.warn(
        `The snapshot of ${show(log.name)} at ${position} cannot be read, and was passed over`,
      )
    }
    return state
  }
  // A broker that fails to give what it holds is no proof of damage.
  await Promise.all([log, snapshots.topic].map(async (topic) => readAt(topic, await topic.start(0), 1)))
  const problem = 'its first records were removed, and no snapshot of them can be read'
  throw new UnreadableData('damaged', `The job log ${show(log.name)} is damaged: ${problem}`)
}

/** A notice can outlive its checkpoint, if the job log lost its tail. */
async function isInLog(log: TopicLog, { offset, token }: Notice): Promise<boolean> {
  const [record] = await readHeld(log, offset, 1)
  const ops = (record && JobMessage.decode(record.payload)?.ops) ?? []
  return ops.some((op) => op.op === 'checkpoint' && op.token === token)
}

async function replay(log: TopicLog, state: JobState): Promise<JobState | undefined> {
  const breather = new Breather(log.runtime.clock)
  const end = await log.end(0)
  do {
    const records = await readAfter(log, state.last, state.position < end)
    if (!records) return undefined
    if (records.length === 0) break
    for (const record of records) {
      applyMessage(state, record)
      const pause = breather.pause()
      if (pause) await pause
    }
  } while (state.position < end)
  return state
}
