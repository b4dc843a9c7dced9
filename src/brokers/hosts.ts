import { isIP } from 'node:net'

const LOOPBACK = ['127.0.0.1', '::1']

/** Whether a host that a server named may be dialled, and so be given our credentials. */
export function mayDial(named: string, configured: readonly string[], allowed: readonly string[]): boolean {
  const host = plain(named)
  return allowed.map(plain).includes(host) || configured.some((own) => vouchesFor(plain(own), host))
}

/** A configured host stands for its parent domain, and an IP address for itself alone. */
function vouchesFor(own: string, host: string): boolean {
  if (host === own) return true
  if (own === 'localhost') return LOOPBACK.includes(host)
  if (isIP(own) || isIP(host)) return false
  // A top-level domain belongs to nobody, so example.com stands for itself.
  const labels = own.split('.')
  return labels.length > 1 && host.endsWith(`.${labels.slice(labels.length > 2 ? 1 : 0).join('.')}`)
}

function plain(host: string): string {
  return host.toLowerCase().replace(/\.$/, '')
}
