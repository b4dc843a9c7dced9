import { type Command, Option } from 'commander'
import type { JobFilter, JobStatus } from '../../index.js'

/** Listing and steering take the same options, so that what was listed can be steered as it was typed. */
export function withFilterOptions(command: Command, states: readonly JobStatus[] = []): Command {
  command.option('--queue <name>', 'only this queue')
  if (states.length > 0) command.addOption(new Option('--state <state>', 'only this state').choices(states))
  return command
    .option('--type <type>', 'only this type')
    .option('--key <key>', 'only this ordering key or limit key')
    .option('--error <text>', 'only jobs whose latest error contains this')
}

export function filterOf({ queue, state, type, key, error }: JobFilter): JobFilter {
  return { queue, state, type, key, error }
}
