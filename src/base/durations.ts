export const UNITS_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const

/** In its two largest units, as in "3h 20m". */
export function showDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`
  if (ms < 60_000) return `${Math.floor(ms / 100) / 10}s`
  const units = Object.entries(UNITS_MS)
  const index = units.findIndex(([, size]) => ms >= size)
  const [[unit, size], [nextUnit, nextSize]] = units.slice(index) as [[string, number], [string, number]]
  const rest = Math.floor((ms % size) / nextSize)
  return `${Math.floor(ms / size)}${unit}${rest > 0 ? ` ${rest}${nextUnit}` : ''}`
}
