import { connect } from 'millrace'
import { expect, onTestFinished, test } from 'vitest'
import { describeOnEachBroker } from '../support/each-broker.js'
import { recordingLogger } from '../support/logger.js'
import { ask, bury, serve } from './set-up.js'

describeOnEachBroker('the dashboard', (target) => {
  test("shows and mends another client's work", async () => {
    const brokerUrl = await target.freshUrl()
    const [app, own] = [await connect(brokerUrl), await connect(brokerUrl, { logger: recordingLogger() })]
    onTestFinished(() => Promise.all([app.close(), own.close()]))
    const url = await serve(own)
    const get = async (path) => (await ask(url, `api/${path}`)).json
    expect(await get('overview')).toMatchObject({ queues: [], topics: [], problems: [] })

    const jobs = await app.jobs()
    const [id] = await bury(jobs, 'emails', ['timeout'])
    const orders = await app.topic('orders', { partitions: 2 })
    await orders.producer().send([1, 2, 3].map((value) => ({ value, partition: 1 })))
    await orders.resetGroup('billing', { to: { offset: 1 }, partition: 1 })
    expect(await get('overview')).toMatchObject({
      queues: [{ name: 'emails', counts: { dead: 1 } }],
      topics: [{ name: 'orders', stored: 3, groups: [{ name: 'billing', lag: 2 }] }],
      problems: [],
    })
    expect((await get('messages?topic=orders')).messages.map(({ value }) => value.text)).toEqual([
      '3',
      '2',
      '1',
    ])
    expect((await get('messages?topic=orders&partition=0')).messages).toEqual([])
    expect(await get(`job?log=default&id=${id}`)).toMatchObject({
      state: 'dead',
      lastError: { text: 'timeout' },
    })
    await ask(url, 'api/replay', { body: { log: 'default', id } })
    expect(await jobs.counts()).toMatchObject({ ready: 1, dead: 0 })

    await app.deleteTopic('orders')
    expect((await ask(url, 'api/topic?topic=orders')).status).toBe(404)
  })
})
