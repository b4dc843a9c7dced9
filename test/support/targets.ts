import { join } from 'node:path'
import { scratchFolder } from './files.js'

/** A broker that the shared suites can run against. */
export interface Target {
  name: string
  /** Why it cannot run here, if it cannot. */
  missing?: string
  /** Called once before and once after a suite. */
  start?(): Promise<void>
  stop?(): Promise<void>
  /** Called inside a test: the URL of an empty broker, which several clients and processes may share. */
  freshUrl(): Promise<string>
}

export const fileTarget: Target = {
  name: 'file',
  freshUrl: async () => `file:${join(scratchFolder(), 'log.db')}`,
}

/** Every broker that runs across processes. Each server's folder here adds its own. */
export const targets: Target[] = [
  fileTarget,
  ...Object.values(import.meta.glob('./*/target.ts', { eager: true, import: 'target' })),
]
