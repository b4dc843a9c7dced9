import { spawnSync } from 'node:child_process'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const TMPFS_BYTES = 128 * 2 ** 20

const succeeds = (program, ...args) => spawnSync(program, args).status === 0

/** A folder whose disk can be made full: a small tmpfs where we may mount one, else by a limit on the actors. */
export function fillableDisk({ mount }) {
  const folder = mkdtempSync(join(tmpdir(), 'millrace-faults-'))
  const isMounted = mount && succeeds('mount', '-t', 'tmpfs', '-o', `size=${TMPFS_BYTES}`, 'tmpfs', folder)
  function remove() {
    process.off('exit', remove)
    if (isMounted) succeeds('umount', '--lazy', folder)
    rmSync(folder, { recursive: true, force: true })
  }
  process.on('exit', remove)

  if (isMounted) {
    const ballast = join(folder, 'ballast')
    const fill = () => {
      try {
        writeFileSync(ballast, Buffer.alloc(TMPFS_BYTES))
      } catch (error) {
        if (error.code !== 'ENOSPC') throw error
      }
    }
    return { folder, remove, note: 'the full disk is a tmpfs', fill, free: () => rmSync(ballast) }
  }
  if (succeeds('prlimit', '--version')) {
    const limitTo = (bytes) => (actors) => {
      for (const { child } of actors) succeeds('prlimit', `--pid=${child.pid}`, `--fsize=${bytes}:`)
    }
    return {
      folder,
      remove,
      note: 'the full disk is a file size limit',
      fill: limitTo(1),
      free: limitTo('unlimited'),
    }
  }
  return { folder, remove, note: 'SKIPPED the full disk: it needs the right to mount, or prlimit' }
}
