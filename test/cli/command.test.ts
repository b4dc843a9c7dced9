import { afterAll, beforeAll, describe } from 'vitest'
import { describeOn } from '../support/each-broker.js'
import { target as redis } from '../support/redis/target.js'
import { fileTarget } from '../support/targets.js'
import { conventions } from './conventions.js'
import { install, uninstall } from './installed.js'
import { jobCommands } from './jobs.js'
import { outages } from './outages.js'
import { producing } from './produce.js'
import { reading } from './read.js'
import { onATerminal } from './terminal.js'
import { tour } from './tour.js'

// One file, so that the package is installed once.
beforeAll(install, 300_000)
afterAll(uninstall)

describe('every command', conventions)
describe('produce', producing)
describe('consume, tail and groups', reading)
describe('jobs', jobCommands)
describe('on a terminal', onATerminal)
describeOn(fileTarget, 'the main commands', tour)
describeOn(redis, 'the command', (target) => {
  tour(target)
  outages(target)
})
