import { InvalidOption, MillraceError } from '../base/errors.js'
import { callable, oneOf, onlyKnown, wholeNumber } from '../base/options.js'
import type { Cancellable } from '../base/waiting.js'
import type { Repeatable } from '../retry/failures.js'
import type { Link } from '../topic/link.js'

export interface RawOptions extends Cancellable {
  /** Whether the command may be sent again once it may have arrived. @default 'never' */
  readonly repeatable?: Exclude<Repeatable, 'with-mutation-id'> | undefined
}

/** The SDK's client as far as it can be described without depending on its types. */
export type IggySdkClient = {
  readonly [Area in string]: Record<string, (request?: unknown) => Promise<unknown>>
}

function unsupported(link: Link, method: string): MillraceError {
  return new MillraceError('UNSUPPORTED', `${method} needs Iggy, and this broker is ${link.broker.kind}`)
}

export async function sendRaw(
  link: Link,
  code: number,
  body: Uint8Array,
  options: RawOptions,
): Promise<Uint8Array> {
  onlyKnown('raw()', options, ['repeatable', 'signal'])
  const { repeatable = 'never', signal } = options
  if ((repeatable as Repeatable) === 'with-mutation-id') {
    throw new InvalidOption('repeatable', "cannot be 'with-mutation-id': Iggy would not recognise the repeat")
  }
  oneOf('repeatable', repeatable, ['never', 'freely', 'heavy'])
  wholeNumber('code', code, 0, 2 ** 32 - 1)
  if (!(body instanceof Uint8Array)) throw new InvalidOption('body', 'must be a Uint8Array')
  const raw = link.broker.raw?.bind(link.broker)
  if (!raw) throw unsupported(link, 'raw()')
  return link.call(repeatable, () => raw(code, body, repeatable === 'heavy', signal), { signal })
}

export async function lendSdk<T, Sdk>(
  link: Link,
  use: (sdk: Sdk) => T | Promise<T>,
  { signal }: Cancellable,
): Promise<T> {
  callable('use', use)
  link.assertOpen()
  if (!link.broker.withSdk) throw unsupported(link, 'withSdk()')
  return link.broker.withSdk((sdk) => use(sdk as Sdk), signal)
}
