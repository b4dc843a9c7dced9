import { describe, expect, test } from 'vitest'
import { parseIggyUrl } from '../../src/brokers/iggy/url.js'

describe('an iggy: URL', () => {
  test('gives hosts, credentials and the stream, and an address without the credentials', () => {
    expect(parseIggyUrl('iggy://ann:p%25ss@A.example.com:9000,[::1],b/my%20app?tls=true')).toEqual({
      endpoints: [
        { host: 'a.example.com', port: 9000 },
        { host: '::1', port: 8090 },
        { host: 'b', port: 8090 },
      ],
      credentials: { username: 'ann', password: 'p%ss' },
      stream: 'my app',
      tls: true,
      address: 'iggy://a.example.com:9000,[::1]:8090,b:8090/my%20app',
    })
  })

  test('takes a token, a password that was not escaped, no stream and a line end', () => {
    expect(parseIggyUrl('iggy://ab+c/d==@host\n')).toMatchObject({
      credentials: { token: 'ab+c/d==' },
      stream: 'millrace',
      tls: false,
    })
    expect(parseIggyUrl('iggy://ann:a@b:c/d#e?f@host/').credentials.password).toBe('a@b:c/d#e?f')
  })

  test.each([
    ['iggy://host/hunter2', 'user and password'],
    ['iggy://ann:hunter2@', 'must have a host'],
    ['iggy://ann:hunter2@host:70000', 'host or port'],
    ['iggy://ann:hunter2@host,', 'host or port'],
    ['iggy://ann:hunter2@host/a/b', 'at most a stream'],
    ['iggy://ann:hunter2%@host', 'stray % in its password'],
    ['iggy://:hunter2@host', '1 to 255 bytes in its user'],
    ['iggy://ann:x@host?password=hunter2', 'no parameter but'],
  ])('refuses %s without showing it', (url, problem) => {
    expect(() => parseIggyUrl(url)).toThrow(problem)
    expect(() => parseIggyUrl(url)).not.toThrow('hunter2')
  })
})
