import type { VNode } from 'preact'

// Strokes on a grid of 16.
const PATHS = {
  overview: 'M1.5 8.5h3l2-5.5 3 10 2-4.5h3',
  queues: 'M2.5 3.5h11M2.5 8h11M2.5 12.5h6',
  dead: 'M8 2.2 14.3 13.3H1.7zM8 6.5v3M8 11.3v.1',
  schedules: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2M8 5v3.2l2 1.3',
  topics: 'M2 4.5q3-2.5 6 0t6 0M2 8q3-2.5 6 0t6 0M2 11.5q3-2.5 6 0t6 0',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  resume: 'M5 3.2v9.6L12.5 8z',
  replay: 'M2.8 2.8v3.4h3.4M3.2 6.2A5.2 5.2 0 1 1 3 9.5',
  theme: 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12M8 5.5h5M8 8h6M8 10.5h5',
  empty: 'M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14',
}

export type IconName = keyof typeof PATHS

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  )
}
