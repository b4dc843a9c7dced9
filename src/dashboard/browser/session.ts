import { createContext } from 'preact'
import { useContext, useEffect, useState } from 'preact/hooks'
import type { Views } from '../api/api.js'
import type { Survey } from '../api/overview.js'
import { type RequestFailed, read } from './requests.js'
import { type Parameters, queryOf } from './routes.js'

const REFRESH_MS = 2000

export interface Pace {
  readonly isLive: boolean
  /** A new value makes every view load again at once. */
  readonly revision: number
}

/** What every page shares. */
export interface Session extends Pace {
  readonly overview: Views['overview']
  readonly history: readonly Survey[]
  /** Whether the banner already says that nothing can be loaded. */
  readonly isDown: boolean
  /** The server's time, since the browser's clock may be off. */
  now(): number
  refresh(): void
}

/** After a failure it holds both the error and the last data. */
export interface Loaded<T> {
  readonly data?: T | undefined
  readonly error?: RequestFailed | undefined
}

export const SessionContext = createContext<Session | undefined>(undefined)

export function useSession(): Session {
  return useContext(SessionContext) as Session
}

/** Each load starts only after the last has ended, so a slow broker is never asked twice at once. */
export function usePolled<Route extends keyof Views>(
  route: Route,
  parameters: Parameters,
  { isLive, revision }: Pace,
): Loaded<Views[Route]> {
  const subject = route + queryOf({ ...parameters, skip: undefined, upTo: undefined })
  const key = `${route}${queryOf(parameters)} ${revision}`
  const [loaded, setLoaded] = useState<Loaded<Views[Route]> & { subject?: string; key?: string }>({})
  useEffect(() => {
    if (!isLive && loaded.key === key) return
    let isWanted = true
    let timer: number | undefined
    async function load(): Promise<void> {
      const news = await read(route, parameters).then(
        (data) => ({ data, error: undefined }),
        (error: RequestFailed) => ({ error }),
      )
      if (!isWanted) return
      setLoaded((last) => ({ ...(last.subject === subject && last), ...news, subject, key }))
      if (isLive) timer = window.setTimeout(load, REFRESH_MS)
    }
    load()
    return () => {
      isWanted = false
      clearTimeout(timer)
    }
  }, [key, isLive])
  // One page of a list stays until the next has come, which keeps the focus and the scrolling in place.
  return loaded.subject === subject ? loaded : {}
}

export function useView<Route extends keyof Views>(
  route: Route,
  parameters: Parameters,
): Loaded<Views[Route]> {
  return usePolled(route, parameters, useSession())
}
