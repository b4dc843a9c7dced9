import type { ComponentType, VNode } from 'preact'
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import type { Survey } from '../api/overview.js'
import { timeOfDay } from './format.js'
import { DeadLettersPage } from './pages/dead-letters.js'
import { JobPage } from './pages/job.js'
import { OverviewPage } from './pages/overview.js'
import { QueuePage } from './pages/queue.js'
import { QueuesPage } from './pages/queues.js'
import { SchedulesPage } from './pages/schedules.js'
import { SignIn } from './pages/sign-in.js'
import { TopicPage } from './pages/topic.js'
import { TopicsPage } from './pages/topics.js'
import { Empty, Notice, Page, Skeleton } from './parts/layout.js'
import { Sidebar } from './parts/sidebar.js'
import { Steering } from './parts/steering.js'
import type { RequestFailed } from './requests.js'
import { type PageName, type Place, usePlace } from './routes.js'
import { remember } from './series.js'
import { type Session, SessionContext, usePolled } from './session.js'

const PAGES: Record<PageName, ComponentType<Place>> = {
  overview: OverviewPage,
  queues: QueuesPage,
  queue: QueuePage,
  job: JobPage,
  dead: DeadLettersPage,
  schedules: SchedulesPage,
  topics: TopicsPage,
  topic: TopicPage,
}

export function App(): VNode {
  const [isLive, setLive] = useState(true)
  const [revision, setRevision] = useState(0)
  const { data: overview, error } = usePolled('overview', {}, { isLive, revision })
  const history = useRef<Survey[]>([])
  const skewMs = useMemo(() => {
    if (overview) history.current = remember(history.current, overview)
    return overview ? overview.at - Date.now() : 0
  }, [overview])
  const refresh = (): void => setRevision((last) => last + 1)
  const place = usePlace()
  const main = useRef<HTMLElement>(null)

  if (error?.code === 'TOKEN_NEEDED') return <SignIn onAccepted={refresh} />
  const session: Session | undefined = overview && {
    overview,
    history: history.current,
    isLive,
    isDown: error !== undefined,
    revision,
    refresh,
    now: () => Date.now() + skewMs,
  }
  return (
    <div class="app">
      <button type="button" class="skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <Sidebar page={place.page} overview={overview} isDown={!!error} isLive={isLive} onLive={setLive} />
      <main ref={main} tabIndex={-1}>
        {error && <Outage error={error} since={overview?.at} onRetry={refresh} />}
        {session ? (
          <SessionContext.Provider value={session}>
            <Steering>
              <CurrentPage {...place} />
            </Steering>
          </SessionContext.Provider>
        ) : (
          !error && <Skeleton />
        )}
      </main>
    </div>
  )
}

function CurrentPage(place: Place): VNode {
  const { page, parameters } = place
  // A filter or a page number changes the view within a page, and leaves focus and scrolling alone.
  const subject = JSON.stringify([
    page,
    parameters.topic,
    parameters.id,
    page === 'queue' && [parameters.log, parameters.queue],
  ])
  const first = useRef(true)
  useLayoutEffect(() => {
    if (!first.current) document.querySelector('main')?.focus({ preventScroll: true })
    first.current = false
    scrollTo(0, 0)
  }, [subject])
  const Chosen = Object.hasOwn(PAGES, page) ? PAGES[page as PageName] : UnknownPage
  return <Chosen key={subject} {...place} />
}

function UnknownPage(): VNode {
  return (
    <Page title="Not found">
      <Empty title="There is no such page">Choose one from the menu.</Empty>
    </Page>
  )
}

function Outage(props: { error: RequestFailed; since: number | undefined; onRetry: () => void }): VNode {
  const { error, since, onRetry } = props
  const isBroker = error.status === 503 && error.code !== 'NO_ANSWER'
  return (
    <Notice
      title={isBroker ? 'The broker is not answering' : 'The dashboard cannot be updated'}
      onRetry={onRetry}
    >
      {error.message}.{since !== undefined && ` What you see is from ${timeOfDay(since)}.`}
    </Notice>
  )
}
