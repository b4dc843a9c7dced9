import type { VNode } from 'preact'
import { useState } from 'preact/hooks'
import { compact, duration, timeOfDay } from '../format.js'
import type { Point } from '../series.js'
import { useSession } from '../session.js'
import { Card } from './layout.js'
import type { Tone } from './values.js'

const SHORTEST_SPAN_MS = 30_000
/** Points further apart than this are not joined, so that an outage shows as a gap. */
const GAP_MS = 15_000
const KEY_STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }

/** The lines of one chart have their points at the same times. */
export interface Line {
  readonly name: string
  readonly tone: Tone
  readonly points: readonly Point[]
}

/** A round number, with a round half, that is no less than any value. */
function ceilingOf(lines: readonly Line[]): number {
  const highest = Math.max(2, ...lines.flatMap(({ points }) => points.map(({ value }) => value)))
  const magnitude = 10 ** Math.floor(Math.log10(highest))
  return magnitude * ([1, 1.6, 2, 3, 4, 6, 8].find((step) => step * magnitude >= highest) ?? 10)
}

function stretchesOf(points: readonly Point[]): Point[][] {
  const stretches: Point[][] = []
  for (const [index, point] of points.entries()) {
    if (point.at - (points[index - 1]?.at ?? -Infinity) > GAP_MS) stretches.push([])
    stretches.at(-1)?.push(point)
  }
  return stretches
}

/** The legend gives the latest values, or those at the moment that the pointer or the arrow keys pick. */
export function Chart({
  title,
  unit,
  lines,
}: {
  title: string
  unit: string
  lines: readonly Line[]
}): VNode {
  const { overview, history } = useSession()
  const end = overview.at
  const [pickedAt, pick] = useState<number | undefined>(undefined)
  const times = lines[0]?.points.map(({ at }) => at) ?? []
  const spanMs = Math.max(SHORTEST_SPAN_MS, end - (history[0]?.at ?? end))
  const ceiling = ceilingOf(lines)
  const x = (at: number): number => 100 - (100 * (end - at)) / spanMs
  const y = (value: number): number => 100 - (100 * value) / ceiling
  const last = times.length - 1
  const index =
    pickedAt === undefined
      ? last
      : Math.max(
          0,
          times.findLastIndex((at) => at <= pickedAt),
        )
  const moment = times[index] ?? end
  const readings = lines.map((line) => ({
    ...line,
    reading: line.points[index] ? compact(line.points[index].value) : '–',
  }))

  function onKeyDown(event: KeyboardEvent): void {
    const step = KEY_STEPS[event.key]
    if (step === undefined) return
    event.preventDefault()
    pick(index + step >= last ? undefined : times[Math.max(0, index + step)])
  }

  return (
    <Card
      title={title}
      aside={<span class="muted">{pickedAt === undefined ? unit : timeOfDay(moment)}</span>}
    >
      <div class="chart">
        <ul class="legend">
          {readings.map(({ name, tone, reading }) => (
            <li key={name} class={tone}>
              <span>{name}</span> <b>{reading}</b>
            </li>
          ))}
        </ul>
        <div class="y-axis" aria-hidden="true">
          {[ceiling, ceiling / 2, 0].map((value) => (
            <span key={value}>{compact(value)}</span>
          ))}
        </div>
        <div
          class="plot"
          role="slider"
          tabIndex={0}
          aria-label={`${title}, over time`}
          aria-valuemax={Math.max(0, last)}
          aria-valuenow={Math.max(0, index)}
          aria-valuetext={`${timeOfDay(moment)}: ${readings.map(({ name, reading }) => `${name} ${reading}`).join(', ')}`}
          onKeyDown={onKeyDown}
          onPointerMove={({ offsetX, currentTarget }) =>
            pick(end - spanMs * (1 - offsetX / currentTarget.clientWidth))
          }
          onPointerLeave={() => pick(undefined)}
          onBlur={() => pick(undefined)}
        >
          <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
            <path class="grid" d="M0 0H100M0 50H100M0 100H100" />
            {lines.toReversed().map((line) => (
              <Trace key={line.name} line={line} x={x} y={y} />
            ))}
            {pickedAt !== undefined && <path class="cursor" d={`M${x(moment)} 0V100`} />}
          </svg>
          {times.length < 2 && <span class="muted">Measuring…</span>}
        </div>
        <div class="x-axis" aria-hidden="true">
          <span>{duration(spanMs)} earlier</span>
          <span>{timeOfDay(end)}</span>
        </div>
      </div>
    </Card>
  )
}

function Trace({
  line,
  x,
  y,
}: {
  line: Line
  x: (at: number) => number
  y: (value: number) => number
}): VNode {
  let [stroke, area] = ['', '']
  for (const points of stretchesOf(line.points)) {
    const path = `M${points.map(({ at, value }) => `${x(at).toFixed(2)} ${y(value).toFixed(2)}`).join('L')}`
    // A step of no length makes a lone point show as a dot.
    stroke += `${path}h0`
    area += `${path}V100H${x((points[0] as Point).at)}Z`
  }
  return (
    <g class={line.tone}>
      <path class="area" d={area} />
      <path class="line" d={stroke} />
    </g>
  )
}
