import type { ComponentChildren, VNode } from 'preact'
import { go } from '../routes.js'

export interface Column<Row> {
  readonly name: string
  /** A `wide` column takes the room that is left, and cuts its text to fit. */
  readonly kind?: 'number' | 'wide' | 'actions'
  readonly cell: (row: Row) => ComponentChildren
}

interface TableProps<Row> {
  readonly rows: readonly Row[]
  readonly keyOf: (row: Row) => string | number
  readonly columns: readonly (Column<Row> | false)[]
  /** Shown instead when there are no rows. */
  readonly empty: VNode
}

export function Table<Row>({ rows, keyOf, columns, empty }: TableProps<Row>): VNode {
  if (rows.length === 0) return empty
  const shown = columns.filter((column) => column !== false)
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {shown.map(({ name, kind }) => (
              <th key={name} scope="col" class={kind}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map(({ name, kind, cell }) => (
                <td key={name} class={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  )
}

/** Each step is a label, and a link unless there is nothing that way. */
export function Pager(props: { note: string; steps: Record<string, string | false> }): VNode {
  return (
    <footer>
      <span class="muted">{props.note}</span>
      <div class="row">
        {Object.entries(props.steps).map(([label, link]) => (
          <button key={label} type="button" disabled={!link} onClick={() => link && go(link)}>
            {label}
          </button>
        ))}
      </div>
    </footer>
  )
}
