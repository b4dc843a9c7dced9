const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g

/** Parses valid JSON, but gives each number as the text that it was written with. */
export function parseKeepingDigits(json: string): unknown {
  return JSON.parse(json.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : `"${token}"`)))
}

/** The first number in valid JSON that JavaScript would read as another integer, or as infinity. */
export function findInexactNumber(json: string): string | undefined {
  return json.match(STRING_OR_NUMBER)?.find((token) => {
    if (token[0] === '"') return false
    const value = Number(token)
    return !Number.isFinite(value) || (/^-?\d{16,}$/.test(token) && String(value) !== token)
  })
}
