import { type ComponentChildren, createContext, type VNode } from 'preact'
import { useContext, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Action, Order, Outcome } from '../../api/actions.js'
import { counted } from '../format.js'
import { order } from '../requests.js'
import { useSession } from '../session.js'
import { Icon } from './icons.js'
import { Facts } from './layout.js'
import { JobLink, STATES } from './values.js'

const TOAST_MS = 8000

const WORDING: Record<Action, { verb: string; done: string; noun: string; effect?: string }> = {
  pause: { verb: 'Pause', done: 'Paused', noun: 'queue' },
  resume: { verb: 'Resume', done: 'Resumed', noun: 'queue' },
  replay: {
    verb: 'Replay',
    done: 'Replayed',
    noun: 'dead letter',
    effect: 'Each becomes a fresh job in its queue.',
  },
  discard: { verb: 'Discard', done: 'Discarded', noun: 'dead letter', effect: 'This cannot be undone.' },
  cancel: {
    verb: 'Cancel',
    done: 'Cancelled',
    noun: 'job',
    effect: 'This cannot be undone. Jobs that depend on a cancelled one become dead letters.',
  },
}

interface Intent {
  readonly action: Action
  readonly details: Order
}

interface Question extends Intent {
  readonly count: number
}

interface Toast {
  readonly text: ComponentChildren
  /** Whether it stays until it is dismissed. */
  readonly isFailure?: boolean
}

const SteerContext = createContext((_: Intent): void => {})

/** Carries out what the buttons below it ask for: it asks first where a slip would cost, and says how it went. */
export function Steering({ children }: { children: ComponentChildren }): VNode {
  const { refresh } = useSession()
  const [question, ask] = useState<Question | undefined>(undefined)
  const [toast, say] = useState<Toast | undefined>(undefined)
  const isBusy = useRef(false)
  useEffect(() => {
    const timer = setTimeout(() => !toast?.isFailure && !isBusy.current && say(undefined), TOAST_MS)
    return () => clearTimeout(timer)
  }, [toast])

  async function exclusively(work: () => Promise<Toast | undefined>): Promise<void> {
    if (isBusy.current) return
    isBusy.current = true
    say({ text: 'Working…' })
    const failed = ({ message }: Error): Toast => ({
      text: `That was not confirmed. ${message}.`,
      isFailure: true,
    })
    say(await work().catch(failed))
    isBusy.current = false
    refresh()
  }

  const carryOut = async (intent: Intent): Promise<Toast> =>
    report(intent, await order(intent.action, intent.details))

  async function countThenAsk({ action, details }: Intent): Promise<Toast | undefined> {
    const { count } = await order(action, { ...details, dryRun: true })
    if (count === 0) return { text: `No ${WORDING[action].noun} matches.` }
    // However many match by the time of the answer, no more are touched than were agreed to.
    ask({ action, count, details: { ...details, filter: { ...details.filter, limit: count } } })
    return undefined
  }

  function steer(intent: Intent): void {
    if (intent.details.filter) exclusively(() => countThenAsk(intent))
    else if (intent.action !== 'cancel' && intent.action !== 'discard') exclusively(() => carryOut(intent))
    else if (!isBusy.current) ask({ ...intent, count: 1 })
  }

  function answer(isAgreed: boolean): void {
    ask(undefined)
    if (isAgreed && question) exclusively(() => carryOut(question))
  }

  return (
    <SteerContext.Provider value={steer}>
      {children}
      {question && <Confirmation {...question} onAnswer={answer} />}
      <div role="status" class="toasts">
        {toast && (
          <div class={toast.isFailure ? 'toast failure' : 'toast'}>
            <span>{toast.text}</span>
            <button type="button" aria-label="Dismiss" onClick={() => say(undefined)}>
              ×
            </button>
          </div>
        )}
      </div>
    </SteerContext.Provider>
  )
}

function report({ action, details: { log, queue } }: Intent, { count, id }: Outcome): Toast {
  const { done, noun } = WORDING[action]
  if (count === 0) return { text: 'Nothing changed: it had already moved on.' }
  if (id === undefined) return { text: `${done} ${queue ?? counted(count, noun)}.` }
  return {
    text: (
      <>
        {done} as <JobLink log={log} id={id} />
      </>
    ),
  }
}

function Confirmation({
  action,
  details,
  count,
  onAnswer,
}: Question & { onAnswer: (yes: boolean) => void }): VNode {
  const dialog = useRef<HTMLDialogElement>(null)
  useLayoutEffect(() => dialog.current?.showModal(), [])
  const { verb, noun, effect } = WORDING[action]
  const { log, id, filter } = details
  const what = `${verb} ${counted(count, noun)}`
  return (
    <dialog
      ref={dialog}
      aria-label={what}
      onClose={({ currentTarget }) => onAnswer(currentTarget.returnValue === 'yes')}
    >
      <h2>{what}?</h2>
      <p class="muted">{effect}</p>
      <Facts
        facts={[
          ['Job log', log],
          ['Job', id],
          ['Queue', filter && (filter.queue ?? 'All queues')],
          ['State', filter?.state && STATES[filter.state].label],
          ['Type', filter?.type],
          ['Key', filter?.key],
          ['Error contains', filter?.error],
        ]}
      />
      <div class="row">
        <button type="button" onClick={() => dialog.current?.close()}>
          Go back
        </button>
        <button
          type="button"
          class={action === 'replay' ? 'primary' : 'danger'}
          onClick={() => dialog.current?.close('yes')}
        >
          {what}
        </button>
      </div>
    </dialog>
  )
}

/** Nothing at all on a read-only dashboard. */
export function ActionButton({ action, details, all }: Intent & { all?: 'all' | 'matching' }): VNode | null {
  const steer = useContext(SteerContext)
  if (useSession().overview.readOnly) return null
  const { verb } = WORDING[action]
  return (
    <button
      type="button"
      aria-label={`${verb} ${all ?? details.id ?? details.queue}`}
      onClick={() => steer({ action, details })}
    >
      {action !== 'cancel' && action !== 'discard' && <Icon name={action} />}
      {verb} {all}
    </button>
  )
}
