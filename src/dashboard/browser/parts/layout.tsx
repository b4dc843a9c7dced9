import type { ComponentChildren, VNode } from 'preact'
import { useEffect } from 'preact/hooks'
import { type Loaded, useSession } from '../session.js'
import { Icon } from './icons.js'

interface Titled {
  readonly title: string
  readonly children?: ComponentChildren
}

interface PageProps extends Titled {
  /** What it belongs to. */
  readonly above?: ComponentChildren
  readonly badge?: ComponentChildren
  readonly actions?: ComponentChildren
}

export function Page({ title, above, badge, actions, children }: PageProps): VNode {
  useEffect(() => {
    document.title = `${title} · Millrace`
  }, [title])
  return (
    <>
      <header class="page-head">
        <div>
          {above && <p class="crumbs">{above}</p>}
          <div class="row">
            <h1>{title}</h1>
            {badge}
          </div>
        </div>
        <div class="row">{actions}</div>
      </header>
      {children}
    </>
  )
}

export function Card({ title, aside, children }: Titled & { aside?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  )
}

export function Empty({ title, children }: Titled): VNode {
  return (
    <div class="empty">
      <Icon name="empty" />
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  )
}

export function Skeleton(): VNode {
  return (
    <div class="skeleton" role="progressbar" aria-label="Loading">
      <div />
      <div />
      <div />
    </div>
  )
}

export function Notice({ title, onRetry, children }: Titled & { onRetry?: () => void }): VNode {
  return (
    <div class="notice" role="alert">
      <Icon name="dead" />
      <div>
        <strong>{title}</strong>
        <p>{children}</p>
      </div>
      {onRetry && (
        <button type="button" onClick={onRetry}>
          Try again
        </button>
      )}
    </div>
  )
}

/** Shows a view once it has loaded, and whatever went wrong. The last data stays through a failure. */
export function Await<T>({
  view,
  children,
}: {
  view: Loaded<T>
  children: (data: T) => ComponentChildren
}): VNode {
  const { isDown, refresh } = useSession()
  const { data, error } = view
  if (error?.status === 404 && !data) return <Empty title="Not found">{error.message}.</Empty>
  if (error?.status === 404)
    return <Empty title="No longer here">It was removed while this page was open.</Empty>
  return (
    <>
      {error && !(isDown && data) && (
        <Notice title="This could not be loaded" onRetry={refresh}>
          {error.message}.
        </Notice>
      )}
      {data ? children(data) : !error && <Skeleton />}
    </>
  )
}

/** Names and values. Those with no value are left out. */
export function Facts({ facts }: { facts: readonly (readonly [string, ComponentChildren])[] }): VNode {
  return (
    <dl class="facts">
      {facts
        .filter(([, value]) => value !== undefined && value !== false)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  )
}

export function Stat(props: { name: string; value: string; note?: string; isAlarming?: boolean }): VNode {
  return (
    <dl class="card stat">
      <dt>{props.name}</dt>
      <dd class={props.isAlarming ? 'figure alarming' : 'figure'}>{props.value}</dd>
      {props.note && <dd class="muted">{props.note}</dd>}
    </dl>
  )
}
