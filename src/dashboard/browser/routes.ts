import { useEffect, useState } from 'preact/hooks'

export type PageName = 'overview' | 'queues' | 'queue' | 'job' | 'dead' | 'schedules' | 'topics' | 'topic'
export type Parameters = Readonly<Record<string, string | number | undefined>>

/** All of it is in the URL's fragment, so every view can be linked to wherever the dashboard is mounted. */
export interface Place {
  readonly page: string
  readonly parameters: Readonly<Record<string, string | undefined>>
}

export function queryOf(parameters: Parameters): string {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== '')
  return given.length > 0
    ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`
    : ''
}

export function linkTo(page: PageName, parameters: Parameters = {}): string {
  return `#/${page}${queryOf(parameters)}`
}

/** This page, with some of its parameters changed. */
export function linkWith(changes: Parameters): string {
  const { page, parameters } = currentPlace()
  return linkTo(page as PageName, { ...parameters, ...changes })
}

export function go(link: string): void {
  location.hash = link
}

function currentPlace(): Place {
  const [, page, query] = /^#\/([^?]*)(.*)$/.exec(location.hash) ?? []
  return { page: page || 'overview', parameters: Object.fromEntries(new URLSearchParams(query)) }
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace)
  useEffect(() => {
    const update = (): void => setPlace(currentPlace())
    update()
    addEventListener('hashchange', update)
    return () => removeEventListener('hashchange', update)
  }, [])
  return place
}
