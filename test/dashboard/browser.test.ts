import { existsSync } from 'node:fs'
import { BrokerError } from 'millrace'
import { DASHBOARD_LIMITS, dashboardHandler, serveDashboard } from 'millrace/dashboard'
import { type Browser, chromium } from 'playwright-core'
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest'
import { bury, memoryClient, mount, serve } from './set-up.js'

const CHROMIUM = process.env.CHROMIUM ?? '/usr/bin/chromium'
const MISSING = `The dashboard is not tested in a browser: there is no ${CHROMIUM}. Install it, or set CHROMIUM`
const MARKUP = `</pre><img src=x onerror=alert(1)><script>alert(2)</script><b id=injected>&amp;#?/'`

const hasChromium = existsSync(CHROMIUM)
if (!hasChromium) {
  if (process.env.REQUIRE_CHROMIUM === '1') throw new Error(MISSING)
  process.stderr.write(`\nSKIPPED. ${MISSING}.\n`)
}

let browser: Browser

/** The test fails if the page throws, breaks its security policy, opens an alert or asks another origin. */
async function open(url, place = '', options = {}) {
  const page = await browser.newPage(options)
  const mishaps = []
  page.setDefaultTimeout(20_000)
  page.on('pageerror', (error) => mishaps.push(error.message))
  page.on('console', (line) => line.text().startsWith('Failed to load resource') || mishaps.push(line.text()))
  page.on('dialog', (dialog) => mishaps.push(dialog.message()))
  page.on('request', (request) => request.url().startsWith(url) || mishaps.push(request.url()))
  onTestFinished(async () => {
    await page.close()
    expect(mishaps).toEqual([])
  })
  await page.goto(url + place)
  return {
    page,
    see: (text) => page.getByText(text).first().waitFor(),
    click: (role, name) => page.getByRole(role, { name, exact: true }).first().click(),
    card: (name) => page.getByRole('region', { name, exact: true }),
  }
}

async function setUp(options = {}) {
  const client = await memoryClient()
  return { client, jobs: await client.jobs(), url: await serve(client, options) }
}

describe.skipIf(!hasChromium)('the dashboard in Chromium', () => {
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: CHROMIUM })
  })
  afterAll(() => browser?.close())

  test('starts empty, then charts throughput, backlog and lag as they change', async () => {
    const { client, jobs, url } = await setUp()
    const { see, card } = await open(url)
    await see('Nothing here yet')
    const orders = await client.topic('orders')
    await orders.resetGroup('billing', { to: 'earliest' })
    await jobs.enqueue({ queue: 'emails', type: 'send' })
    for (const name of ['Backlog', 'Consumer lag']) await card(name).waitFor()
    await jobs.enqueueBatch(Array(40).fill({ queue: 'emails', type: 'send' }))
    await orders.producer().send(Array(7).fill({ value: 1 }))
    await card('Backlog').getByText('Ready 41').waitFor()
    await card('Consumer lag').getByText('billing 7').waitFor()
    await card('Job throughput')
      .getByText(/Enqueued [1-9]/)
      .waitFor()
    expect(await card('Backlog').locator('.blue .line').getAttribute('d')).toMatch(/^M[\d. ]+L/)
    await card('Backlog').getByRole('slider').press('Home')
    await card('Backlog')
      .getByText(/^Ready [01]$/)
      .waitFor()
  })

  test('shows markup as text, wherever it is stored', async () => {
    const { client, url } = await setUp()
    const jobs = await client.jobs(MARKUP)
    const request = { type: MARKUP, payload: MARKUP, custom: { [MARKUP]: MARKUP }, orderingKey: MARKUP }
    const [id] = await bury(jobs, MARKUP, [MARKUP], request)
    await jobs.schedule(MARKUP, { everyMs: 60_000, job: { queue: MARKUP, type: MARKUP } })
    const topic = await client.topic(MARKUP)
    await topic.producer().send({ value: MARKUP, key: MARKUP, headers: { note: MARKUP } })
    await topic.resetGroup(MARKUP, { to: 'earliest' })
    const { page, click, card } = await open(url)
    async function expectText(...cards) {
      for (const name of cards) await card(name).getByText(MARKUP).first().waitFor()
      expect(await page.locator('main :is(img, script), #injected').count()).toBe(0)
    }
    await expectText('Queues', 'Topics', 'Consumer lag')
    await card('Queues').getByRole('link').click()
    await expectText('Recent errors', 'Jobs')
    await click('link', id)
    await expectText('Timeline', 'Details', 'Payload', 'Last error', 'Custom fields')
    expect(await card('Payload').locator('pre').textContent()).toBe(JSON.stringify(MARKUP))
    await click('link', 'Schedules')
    await expectText('1 schedule')
    await click('link', 'Topics')
    await card('1 topic').getByRole('link').click()
    await card('Messages').getByRole('button', { expanded: false }).click()
    await card('Messages').getByText('Header note').waitFor()
    await expectText('Consumer groups', 'Messages')
    const injection = page.evaluate(() => document.body.insertAdjacentHTML('beforeend', '<i></i>'))
    page.removeAllListeners('console')
    await expect(injection).rejects.toThrow('TrustedHTML')
  })

  test('says why a queue waits, and resumes it', async () => {
    const { jobs, url } = await setUp()
    await jobs.enqueue({ queue: 'emails', type: 'send' })
    await jobs.pause('emails')
    const { see, click } = await open(url)
    await click('link', 'emails')
    await see('The queue is paused')
    await click('button', 'Resume emails')
    await see('No worker is taking')
    expect(await jobs.queues()).toMatchObject([{ paused: false }])
  })

  test('replays the dead letters that match, and no more than were agreed to', async () => {
    const { jobs, url } = await setUp()
    await bury(jobs, 'emails', ['timeout', 'timeout', 'no such user'])
    const { page, see, click } = await open(url, '#/dead')
    await page.getByLabel('Error contains').fill('timeout')
    await click('button', 'Filter')
    await click('button', 'Replay matching')
    await see('Replay 2 dead letters?')
    await bury(jobs, 'emails', ['timeout'])
    await click('button', 'Replay 2 dead letters')
    await see('Replayed 2 dead letters.')
    expect(await jobs.counts()).toMatchObject({ ready: 2, dead: 2 })
  })

  test('by keyboard alone: finds a job, reads its timeline, backs out of discarding it, then does', async () => {
    const { jobs, url } = await setUp()
    const [id] = await bury(jobs, 'emails', ['timeout'], { payload: 'x'.repeat(2 ** 19) })
    const { page, see, card } = await open(url)
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key)
    }
    await card('Queues').waitFor()
    await press('/', ...id, 'Enter')
    await see('The first 16 KiB of 512 KiB')
    const steps = await card('Timeline').locator('strong').allTextContents()
    expect(steps).toEqual(['Enqueued', 'Attempt 1 started', 'Attempt 1 failed', 'Became a dead letter'])
    await press('Tab', 'Tab', 'Tab', 'Tab', 'Enter')
    await see('Discard 1 dead letter?')
    await press('Escape')
    await page.locator('dialog').waitFor({ state: 'detached' })
    expect(await jobs.counts()).toMatchObject({ dead: 1 })
    await press('Enter')
    await see('Discard 1 dead letter?')
    await press('Tab', 'Enter')
    await see('No longer here')
    expect(await jobs.counts()).toMatchObject({ dead: 0, ready: 0 })
  })

  test('pages through jobs without losing the focus, and cancels one', async () => {
    const { jobs, url } = await setUp()
    const { pageRows } = DASHBOARD_LIMITS
    const made = await jobs.enqueueAtomic(Array(2 * pageRows + 1).fill({ queue: 'emails', type: 'send' }))
    const { page, see, click } = await open(url, '#/queue?log=default&queue=emails')
    await click('button', 'Next')
    await see(made[pageRows].id)
    await page.keyboard.press('Enter')
    await click('button', `Cancel ${made.at(-1).id}`)
    await click('button', 'Cancel 1 job')
    await see('No more ready jobs')
    expect(await jobs.get(made.at(-1).id)).toMatchObject({ state: 'cancelled' })
  })

  test('asks for nothing while updates are held, and still pages through messages', async () => {
    const { client, url } = await setUp()
    const orders = (await client.topic('orders')).producer()
    await orders.send(Array.from({ length: 30 }, (_, n) => ({ value: `order ${n}` })))
    const { page, see, click } = await open(url, '#/topic?topic=orders')
    await page.clock.install()
    await page.reload()
    await see('"order 29"')
    await click('button', 'Updates: live')
    await click('button', 'Older')
    await see('"order 0"')
    const asked = []
    page.on('request', (request) => request.resourceType() === 'fetch' && asked.push(request.url()))
    await page.clock.runFor(10_000)
    await click('button', 'Latest')
    await see('"order 29"')
    expect(asked).toEqual([`${url}api/messages?topic=orders&partition=0`])
    await orders.send({ value: 'order 30' })
    await click('button', 'Updates: held')
    await see('"order 30"')
  })

  test('mounted read-only under a path, offers no change', async () => {
    const client = await memoryClient()
    const [id] = await bury(await client.jobs(), 'emails', ['timeout'])
    const url = await mount(dashboardHandler(client, { basePath: '/ops/queues', readOnly: true }))
    const { page, see, click } = await open(`${url}ops/queues`, '#/queue?log=default&queue=emails')
    await see('Read-only')
    await see(id)
    expect(await page.locator('main button').allTextContents()).toEqual(['Filter'])
    await click('link', id)
    await see('Timeline')
    expect(await page.locator('main button').count()).toBe(0)
  })

  test('asks for the token, and keeps it through a reload', async () => {
    const { url } = await setUp({ token: 'correct-horse' })
    const { page, see } = await open(url)
    for (const [token, outcome] of [
      ['wrong-horse', 'That is not the token.'],
      ['correct-horse', 'Nothing here yet'],
    ]) {
      await page.getByLabel('token').fill(token)
      await page.keyboard.press('Enter')
      await see(outcome)
    }
    await page.reload()
    await see('Nothing here yet')
    expect(page.url()).toBe(url)
  })

  test('keeps the last data through an outage, says what is down, and recovers', async () => {
    const client = await memoryClient()
    const jobs = await client.jobs()
    await jobs.enqueue({ queue: 'emails', type: 'send' })
    const dashboard = await serveDashboard(client, { port: 0 })
    onTestFinished(() => dashboard.close())
    const { page, see, click } = await open(dashboard.url)
    await see('emails')
    const outage = vi
      .spyOn(client, 'topics')
      .mockRejectedValue(new BrokerError('unavailable', 'It is restarting'))
    await see('The broker is not answering')
    await see(/It is restarting\. What you see is from/)
    await see('emails')
    outage.mockRestore()
    await page.getByRole('alert').waitFor({ state: 'detached' })
    await dashboard.close()
    await click('button', 'Pause emails')
    await see('That was not confirmed')
    await see('The dashboard cannot be updated')
  })

  test('says what is not there', async () => {
    const { url } = await setUp()
    const { page, see } = await open(url, '#/constructor')
    await see('There is no such page')
    for (const [place, words] of [
      ['queue?log=default&queue=typo', 'This job log has no such queue'],
      ['topic?topic=misspelt', /misspelt.*\./],
      ['job?id=nonsense', /nonsense.*\./],
      ['dead', 'No dead letters'],
      ['schedules', 'No schedules yet'],
    ]) {
      await page.goto(`${url}#/${place}`)
      await see(words)
    }
  })

  test("follows the system's theme until another is chosen, and remembers that", async () => {
    const { page, see, click } = await open((await setUp()).url, '', { colorScheme: 'dark' })
    const redOfPage = () =>
      page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.documentElement).backgroundColor)))
    expect(await redOfPage()).toBeLessThan(40)
    await click('button', 'Theme: system')
    await page.reload()
    await see('Theme: light')
    expect(await redOfPage()).toBeGreaterThan(220)
  })
})
