import type { VNode } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { Form } from '../parts/fields.js'
import { keepToken, type RequestFailed, read } from '../requests.js'

export function SignIn({ onAccepted }: { onAccepted: () => void }): VNode {
  const [problem, setProblem] = useState('')
  const input = useRef<HTMLInputElement>(null)
  useLayoutEffect(() => input.current?.focus(), [])
  function tryToken({ token = '' }: Record<string, string>): void {
    keepToken(token.trim())
    read('overview', {}).then(onAccepted, ({ code }: RequestFailed) =>
      code === 'TOKEN_NEEDED' ? setProblem('That is not the token.') : onAccepted(),
    )
  }
  return (
    <main class="sign-in">
      <Form class="card" onSubmit={tryToken}>
        <img src="icon.svg" alt="" />
        <h1>Millrace</h1>
        {/* A password manager files the token under this name. */}
        <input hidden readOnly autocomplete="username" value="millrace" />
        <label for="token">Enter the token that this dashboard was started with.</label>
        <input
          ref={input}
          id="token"
          name="token"
          type="password"
          required
          pattern="\s*[!-~]+\s*"
          autocomplete="current-password"
        />
        <button type="submit" class="primary">
          Open the dashboard
        </button>
        <p class="alarming" role="alert">
          {problem}
        </p>
      </Form>
    </main>
  )
}
