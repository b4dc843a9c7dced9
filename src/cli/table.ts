import stringWidth from 'string-width'
import { number, printable } from './text.js'

export type Cell = string | number | undefined

/** Lines up rows. A column that holds numbers is set to the right, and a missing value shows as a dash. */
export function columns(rows: readonly (readonly Cell[])[]): string[] {
  const texts = rows.map((row) => row.map(textOf))
  const layout = (texts[0] ?? []).map((_, column) => ({
    width: texts.reduce((widest, row) => Math.max(widest, stringWidth(row[column] ?? '')), 0),
    isNumeric: rows.some((row) => typeof row[column] === 'number'),
  }))
  return texts.map((row) =>
    layout
      .map(({ width, isNumeric }, column) => {
        const text = row[column] ?? ''
        const padding = ' '.repeat(width - stringWidth(text))
        return isNumeric ? padding + text : text + padding
      })
      .join('  ')
      .trimEnd(),
  )
}

export function headed(headings: readonly string[], rows: readonly (readonly Cell[])[]): string[] {
  return columns([headings.map((heading) => heading.toUpperCase()), ...rows])
}

/** A row for each item, under headings. */
export function table<Item>(items: readonly Item[], cells: Record<string, (item: Item) => Cell>): string[] {
  const rows = items.map((item) => Object.values(cells).map((cell) => cell(item)))
  return headed(Object.keys(cells), rows)
}

/** A label and a value on each line. Those with no value are left out. */
export function fields(values: Record<string, string | undefined>): string[] {
  return columns(Object.entries(values).filter(([, value]) => value !== undefined))
}

/** A titled, indented block, or nothing if it has no lines. */
export function section(title: string, lines: readonly string[]): string[] {
  return lines.length === 0 ? [] : ['', title, ...lines.map((line) => `  ${line}`)]
}

function textOf(cell: Cell): string {
  return typeof cell === 'number' ? number(cell) : printable(cell ?? '-').replaceAll('\t', '\\t')
}
