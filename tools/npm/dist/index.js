// The package's entry point. It and cli.js are in `dist` because dependents name srt's by path.
export {SandboxRuntimeConfigSchema, getDefaultWritePaths} from '../lib/config.js';
export {SandboxInitializeConflictError, SandboxManager} from '../lib/manager.js';
export {getWslVersion} from '../lib/programs.js';
export {SandboxViolationStore} from '../lib/violations.js';
export * from '../lib/unsupported.js';
