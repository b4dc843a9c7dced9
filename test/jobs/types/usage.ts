// Only compiled, against the built package. `is` fails for `any`, too.
import { batchHandler, defineJob, type Job, JobRejected, type Rejection } from 'millrace'
import { createTestClient } from 'millrace/testing'
import { z } from 'zod'

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...proof: Same<Actual, Expected> extends true ? [] : [never]
) => void

const { client, failNext } = await createTestClient()
const jobs = await client.jobs()

const schema = z.object({ userId: z.number(), at: z.string().transform((text) => new Date(text)) })
const welcome = defineJob({ queue: 'emails', type: 'welcome', schema, maxAttempts: 5 })
await jobs.enqueue(welcome({ userId: 42, at: '2030' }, { priority: 7 }))
// @ts-expect-error The id must be a number.
welcome({ userId: '42', at: '2030' })
// @ts-expect-error It takes the schema's input, not its output.
welcome({ userId: 42, at: new Date() })
// @ts-expect-error The payload is needed.
welcome()
// @ts-expect-error A job cannot leave its definition's queue.
welcome({ userId: 42, at: '2030' }, { queue: 'other' })

const resize = defineJob<{ width: number }>({ queue: 'images', type: 'resize' })
// @ts-expect-error The width must be a number.
resize({ width: 'wide' })
const sweep = defineJob({ queue: 'chores', type: 'sweep' })
await jobs.enqueueAtomic([sweep(), resize({ width: 1 }, { after: [0] })])

const worker = jobs.worker({
  handlers: [
    welcome.handle(({ payload }) => is<{ userId: number; at: Date }>()(payload)),
    resize.handleBatch((batch) => is<Job<{ width: number }>[]>()(batch), { maxJobs: 10 }),
    sweep.handle(({ payload }) => is<unknown>()(payload)),
  ],
})
worker.on('completed', (_, result) => is<unknown>()(result))
// @ts-expect-error There is no such event.
worker.on('done', () => {})

jobs.worker({
  queues: ['emails'],
  handlers: {
    plain: (job) => is<unknown>()(job.payload),
    named: (job: Job<{ userId: number }>) => job.payload.userId,
    many: batchHandler<string>((batch) => batch.map(({ payload }) => payload.length), { maxJobs: 10 }),
  },
})

for (const result of await jobs.enqueueBatch([])) {
  if (result.ok) is<string>()(result.id)
  else is<Rejection>()(result.rejection)
}
is<unknown>()(await jobs.result('id'))
is<number>()(await jobs.result<number>('id'))
is<boolean>()(await jobs.cancel('id'))
is<number>()((await jobs.cancel({ queue: 'emails' })).count)
for (const job of await jobs.reserve({ queues: ['emails'] })) is<unknown>()(job.payload)
for await (const letter of jobs.deadLetters()) is<string>()((await jobs.replay(letter, { keep: false })).id)

const orders = await client.topic<{ cents: number }>('orders')
jobs.bridge(orders, { group: 'g', map: ({ value }) => resize({ width: value.cents }) })

// @ts-expect-error There is no such kind.
export const isFull = (error: unknown) => error instanceof JobRejected && error.rejection.kind === 'Full'
// @ts-expect-error There is no such fault.
failNext('append', 'explode')
