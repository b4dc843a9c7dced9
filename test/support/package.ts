import { execFile } from 'node:child_process'
import { cpSync, mkdirSync, writeFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { projectRoot } from './processes.js'

// npm runs each install script through this. SQLite takes minutes to compile, so it gets our binary instead.
const SCRIPT_SHELL = `#!/bin/sh
[ "$npm_package_name" = better-sqlite3 ] || exec sh "$@"
mkdir -p build/Release && cp "$SQLITE_BINARY" build/Release/
`
const SQLITE_BINARY = join(projectRoot, 'node_modules/better-sqlite3/build/Release/better_sqlite3.node')

async function run(command: string, args: string[], cwd: string, extraEnv = {}) {
  // Under `npm test` or a git hook, these would point the child at our own project.
  const ours = /^(npm_(package|lifecycle|config_local_prefix)|GIT_(DIR|INDEX_FILE|WORK_TREE))/
  const inherited = Object.entries(process.env).filter(([name]) => !ours.test(name))
  const env = { ...Object.fromEntries(inherited), ...extraEnv }
  return (await promisify(execFile)(command, args, { cwd, env, timeout: 280_000 })).stdout
}

/** Packs what is built into the folder, and gives the tarball's path. */
async function packTarball(folder: string) {
  // `true` for a shell, since building again would rewrite dist under the other tests.
  const args = ['pack', '--silent', '--script-shell=true', '--pack-destination', folder]
  return join(folder, (await run('npm', args, projectRoot)).trim())
}

/** Commits the sources, with nothing built, to a repository in the folder, and gives its URL. */
export async function commitSources(folder: string) {
  const repository = join(folder, 'repository')
  const filter = (path) => !['node_modules', 'dist', 'data', '.git'].includes(relative(projectRoot, path))
  cpSync(projectRoot, repository, { recursive: true, filter })
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false']
  for (const args of [['init'], ['add', '.'], ['commit', '--no-verify', '-m', 'Sources']]) {
    await run('git', [...settings.flatMap((setting) => ['-c', setting]), ...args], repository)
  }
  return `git+${pathToFileURL(repository)}`
}

/**
 * Makes an empty project in the folder, installs the package there (the packed tarball by default) and gives
 * the project's path. Dependencies come from npm's cache or registry. Allow it a few minutes.
 */
export async function installInEmptyProject(folder: string, source?: string) {
  const project = join(folder, 'project')
  const shell = join(folder, 'script-shell')
  mkdirSync(project)
  writeFileSync(join(project, 'package.json'), '{ "private": true, "type": "module" }\n')
  writeFileSync(shell, SCRIPT_SHELL, { mode: 0o755 })
  // Given as environment, so that the install which npm runs inside a git dependency has them too.
  await run('npm', ['install', source ?? (await packTarball(folder))], project, {
    SQLITE_BINARY,
    npm_config_script_shell: shell,
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
    npm_config_fund: 'false',
  })
  return project
}
