/** Says what in a value JSON would not give back, as in "Date at .items[2].at". Call it on acyclic values. */
export function findLossyPart(value: unknown): string | undefined {
  const found = search(value)
  return found && (found.path === '' ? found.what : `${found.what} at ${found.path}`)
}

function search(value: unknown): { what: string; path: string } | undefined {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return undefined
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : { what: String(value), path: '' }
  if (typeof value !== 'object') return { what: typeof value, path: '' }
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const found = search(value[index])
      if (found) return { what: found.what, path: `[${index}]${found.path}` }
    }
    return undefined
  }
  const fields = value as Record<string, unknown>
  const isData = fields.constructor === Object || Object.prototype.toString.call(value) === '[object Object]'
  if (!isData || typeof fields.toJSON === 'function')
    return { what: value.constructor?.name ?? 'object', path: '' }
  for (const name in fields) {
    // A field that is undefined reads the same once it is left out.
    const found = fields[name] === undefined ? undefined : search(fields[name])
    if (found) return { what: found.what, path: `.${name}${found.path}` }
  }
  return undefined
}

export function lossyJsonError(part: string): TypeError {
  return new TypeError(
    `JSON cannot give back ${part}. Convert it, or use a schema that reads it back from JSON`,
  )
}

/** `JSON.stringify`, but it throws rather than store something else than it was given. */
export function exactJson(value: unknown): string {
  const text = JSON.stringify(value)
  const part = findLossyPart(value)
  if (part) throw lossyJsonError(part)
  return text
}
