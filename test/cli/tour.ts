import { expect, test } from 'vitest'
import { openClient } from '../support/clients.js'
import type { Target } from '../support/targets.js'
import { commandOn, upTo } from './installed.js'

export function tour(target: Target) {
  test('a topic is made, filled, read, rewound and deleted', async () => {
    const { ok, json, run } = commandOn(await target.freshUrl())
    const lines = upTo(30).map((id) => JSON.stringify({ id }))
    const created = await json('topics create orders --partitions 3 --retention 7d')
    expect(created).toMatchObject({ name: 'orders', created: true, retentionMs: 7 * 86_400_000 })
    expect(await json('produce orders --key id', lines.join('\n'))).toMatchObject({
      sent: 30,
      complete: true,
    })
    expect(await json('topics list')).toMatchObject([{ name: 'orders', messages: 30 }])
    expect((await ok('consume orders --group billing')).lines.sort()).toEqual(lines.toSorted())
    expect(await json('groups lag orders billing')).toMatchObject({ lag: 0 })
    expect(await json('groups reset orders billing --to earliest --yes')).toMatchObject({ lag: 30 })
    expect(await json('topics describe orders')).toMatchObject({ groups: [{ group: 'billing', lag: 30 }] })
    expect((await ok('tail orders -n 4 --no-follow')).lines).toHaveLength(4)
    await ok('topics delete orders --yes')
    expect(await run('consume orders')).toMatchObject({ code: 3 })
  })

  test('a job is enqueued, dies, is replayed and is cancelled', async () => {
    const url = await target.freshUrl()
    const { ok, json } = commandOn(url)
    const { stdout: id } = await ok('jobs enqueue emails welcome {"userId":42}')
    const jobs = await (await openClient(url)).client.jobs()
    const [job] = await jobs.reserve({ queues: ['emails'] })
    expect(job).toMatchObject({ id, payload: { userId: 42 } })
    await job.nack({ reason: 'no such user', retry: 'dead-letter' })
    expect(await json('jobs dead')).toMatchObject([{ id, lastError: { message: 'no such user' } }])
    const { newIds } = await json(`jobs replay ${id}`)
    await ok('jobs pause emails')
    expect(await json('jobs why emails')).toMatchObject({ holds: [{ kind: 'paused', jobs: 1 }] })
    await ok('jobs cancel --queue emails --yes')
    await ok('jobs compact')
    expect(await json(`jobs show ${newIds[0]}`)).toMatchObject({ state: 'cancelled', replayOf: id })
  })
}
