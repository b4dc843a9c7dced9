import { DriverUnusable, messageOf } from '../base/errors.js'

/** Loads a driver on first use. The name is a variable, so bundlers leave the driver where it is installed. */
export async function loadDriver<Module>(name: string, installAs: string = name): Promise<Module> {
  try {
    return (await import(/* webpackIgnore: true */ /* @vite-ignore */ name)) as Module
  } catch (cause) {
    const message = `This broker needs the package ${name}. Run: npm install ${installAs} (${messageOf(cause)})`
    throw new DriverUnusable(name, message, { cause })
  }
}
