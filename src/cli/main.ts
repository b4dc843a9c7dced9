#!/usr/bin/env node
import { buildProgram } from './program.js'
import { Session } from './session.js'

const session = new Session()
const program = buildProgram(session)
process.exit(await session.run(() => program.parseAsync()))
