import { isIP } from 'node:net'

const LOOPBACK = ['127.0.0.1', '::1']

/** Whether a host that a server named is the configured one, lies in its parent domain, or is listed. */
export function mayDial(named: string, configured: string, allowedHosts: readonly string[]): boolean {
  const host = plain(named)
  const own = plain(configured)
  if (host === own || allowedHosts.some((allowed) => plain(allowed) === host)) return true
  if (own === 'localhost') return LOOPBACK.includes(host)
  if (isIP(own) || isIP(host)) return false
  // A top-level domain belongs to nobody, so example.com stands for itself.
  const labels = own.split('.')
  return labels.length > 1 && host.endsWith(`.${labels.slice(labels.length > 2 ? 1 : 0).join('.')}`)
}

function plain(host: string): string {
  return host.toLowerCase().replace(/\.$/, '')
}
