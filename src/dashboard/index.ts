export type { Access, Authorize } from './guards.js'
export { type DashboardHandler, type DashboardOptions, dashboardHandler } from './handler.js'
export { DASHBOARD_LIMITS } from './limits.js'
export { type Dashboard, type ServeOptions, serveDashboard } from './serve.js'
