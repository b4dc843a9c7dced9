import type { ComponentChildren, VNode } from 'preact'

interface FormProps {
  readonly class?: string
  readonly onSubmit: (values: Record<string, string>) => void
  readonly children: ComponentChildren
}

export function Form({ onSubmit, ...rest }: FormProps): VNode {
  const submit = (event: Event): void => {
    event.preventDefault()
    onSubmit(
      Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Record<string, string>,
    )
  }
  return <form {...rest} onSubmit={submit} />
}

/** It starts with `value`, and a refresh leaves what was typed since. */
export function Field({
  name,
  label,
  value = '',
}: {
  name: string
  label: string
  value?: string | undefined
}): VNode {
  return (
    <input
      key={value}
      name={name}
      aria-label={label}
      placeholder={label}
      defaultValue={value}
      autocomplete="off"
    />
  )
}

interface ChoiceProps {
  readonly label: string
  readonly value: string
  readonly options: readonly (readonly [value: string, label: string])[]
  readonly onChange: (value: string) => void
}

export function Choice({ label, value, options, onChange }: ChoiceProps): VNode {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {options.map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </select>
  )
}
