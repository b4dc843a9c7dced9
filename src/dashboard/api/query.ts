import { wholeNumber } from '../../base/options.js'
import { checkName } from '../../topic/records.js'

/** A URL's parameters, checked as they are read. An empty one counts as absent. */
export class Query {
  readonly #parameters: URLSearchParams

  constructor(parameters: URLSearchParams) {
    this.#parameters = parameters
  }

  required(name: string): string {
    return checkName(name, this.text(name))
  }

  text(name: string): string | undefined {
    return this.#parameters.get(name) || undefined
  }

  number(name: string, max?: number): number | undefined {
    const text = this.text(name)
    return text === undefined
      ? undefined
      : wholeNumber(name, /^\d+$/.test(text) ? Number(text) : text, 0, max)
  }
}
