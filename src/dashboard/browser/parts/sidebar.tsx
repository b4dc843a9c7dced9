import type { VNode } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Views } from '../../api/api.js'
import { compact } from '../format.js'
import { go, linkTo } from '../routes.js'
import { sum } from '../series.js'
import { Form } from './fields.js'
import { Icon } from './icons.js'
import { Badge } from './values.js'

const THEME_KEY = 'millrace.theme'
const THEMES = ['system', 'light', 'dark']

const SECTIONS = [
  { page: 'overview', label: 'Overview', holds: [] },
  { page: 'queues', label: 'Queues', holds: ['queue', 'job'] },
  { page: 'dead', label: 'Dead letters', holds: [] },
  { page: 'schedules', label: 'Schedules', holds: [] },
  { page: 'topics', label: 'Topics', holds: ['topic'] },
] as const

interface SidebarProps {
  readonly page: string
  readonly overview: Views['overview'] | undefined
  readonly isDown: boolean
  readonly isLive: boolean
  readonly onLive: (isLive: boolean) => void
}

export function Sidebar({ page: current, overview, isDown, isLive, onLive }: SidebarProps): VNode {
  const dead = sum(overview?.queues ?? [], ({ counts }) => counts.dead)
  const [tone, status] = isDown
    ? ['red', 'Not connected']
    : overview
      ? ['green', 'Connected']
      : ['grey', 'Connecting']
  return (
    <aside class="sidebar">
      <div class="brand">
        <img src="icon.svg" alt="" />
        Millrace
        {overview?.readOnly && <Badge label="Read-only" tone="grey" />}
      </div>
      <JobFinder />
      <nav aria-label="Sections">
        {SECTIONS.map(({ page, label, holds }) => (
          <a
            key={page}
            href={linkTo(page)}
            aria-current={[page, ...holds].some((each) => each === current) && 'page'}
          >
            <Icon name={page} />
            {label}
            {page === 'dead' && dead > 0 && <Badge label={compact(dead)} tone="red" />}
          </a>
        ))}
      </nav>
      <div class="settings">
        <button type="button" onClick={() => onLive(!isLive)}>
          <Icon name={isLive ? 'pause' : 'resume'} />
          Updates: {isLive ? 'live' : 'held'}
        </button>
        <ThemeSwitch />
      </div>
      <div class="connection">
        <span class={`dot ${tone}`}>{status}</span>
        {overview && (
          <span class="muted" title={overview.broker.address}>
            {overview.broker.address}
          </span>
        )}
      </div>
    </aside>
  )
}

function JobFinder(): VNode {
  const input = useRef<HTMLInputElement>(null)
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      if (event.key !== '/' || event.target instanceof HTMLInputElement) return
      event.preventDefault()
      input.current?.focus()
      input.current?.select()
    }
    addEventListener('keydown', focusOnSlash)
    return () => removeEventListener('keydown', focusOnSlash)
  }, [])
  return (
    <Form class="finder" onSubmit={({ id = '' }) => id.trim() && go(linkTo('job', { id: id.trim() }))}>
      <input
        ref={input}
        name="id"
        aria-label="Find a job by id"
        placeholder="Find a job by id"
        autocomplete="off"
      />
      <kbd>/</kbd>
    </Form>
  )
}

function ThemeSwitch(): VNode {
  const [theme, setTheme] = useState(() => localStorage.getItem(THEME_KEY) ?? 'system')
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme
    localStorage.setItem(THEME_KEY, theme)
  }, [theme])
  return (
    <button type="button" onClick={() => setTheme(THEMES[THEMES.indexOf(theme) + 1] ?? 'system')}>
      <Icon name="theme" />
      Theme: {theme}
    </button>
  )
}
