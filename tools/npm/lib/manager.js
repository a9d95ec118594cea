// srt's SandboxManager. docs/javascript.md says what each call does.
import {isDeepStrictEqual} from 'node:util';
import {checkConfig, describeReads, describeWrites, listsOf, settingsFor} from './config.js';
import {checkDependencies, findShell, getWslVersion, quoteWords} from './programs.js';
import {Sessions} from './sessions.js';
import {UnsupportedError, unsupported} from './unsupported.js';
import * as violations from './violations.js';

/** @typedef {import('./types.js').ISandboxManager} Manager */
/** @typedef {import('./types.js').SandboxRuntimeConfig} Config */
/** @typedef {import('./types.js').SandboxAskCallback} Ask */
/** @typedef {import('./session.js').Line} Line */
/** @typedef {{key: string, text: string, session: import('./session.js').Session}} Command */

const MAX_COMMANDS = 4096; // the latest that were wrapped, to which violations can be attributed
const MAX_REASONS = 1024;
const MAX_REASON_LENGTH = 500;

export class SandboxInitializeConflictError extends Error {
  name = 'SandboxInitializeConflictError';
  code = 'initialize_conflict';

  constructor() {
    super('initialize() is already under way, with another configuration or callback');
  }
}

const store = new violations.SandboxViolationStore();
const sessions = new Sessions({decide, hear});
/** By label. @type {Map<string, Command>} */
const commands = new Map();
/** Why a destination was last refused when stile asked. @type {Map<string, string>} */
const reasons = new Map();
let lastLabel = 0;
let lastLookup = '';
/** As in srt, this outlasts reset(). @type {Config | undefined} */
let config;
/**
 * From initialize() until reset().
 * @type {{ask?: Ask, hearsFiles: boolean, done: Promise<void>, isDone: boolean} | undefined}
 */
let active;

/**
 * Adds an entry to a map, and drops the oldest if there are then too many.
 * @template T
 * @param {Map<string, T>} map
 * @param {number} limit
 * @param {[string, T]} entry
 * @returns {[string, T] | undefined} The entry that was dropped.
 */
function remember(map, limit, [key, value]) {
  map.delete(key);
  map.set(key, value);
  if (map.size <= limit) return undefined;
  const [oldest] = map;
  map.delete(oldest[0]);
  return oldest;
}

/**
 * @param {Line} question
 * @returns {Promise<string | undefined>} Nothing, if the connection is allowed.
 */
async function findObjection({host, address, port}) {
  if (!active?.ask || config?.network?.strictAllowlist) return 'host is not on the allow list';
  try {
    const answer = await active.ask({host: host ?? address ?? '', port});
    if (answer === true) return undefined;
    const reason = answer && answer.allow === false ? answer.reason : '';
    const shown = typeof reason === 'string' ? violations.sanitize(reason) : '';
    return shown.slice(0, MAX_REASON_LENGTH).trim() || 'user denied';
  } catch {
    return 'permission prompt failed';
  }
}

/** @param {Line} question */
async function decide(question) {
  const objection = await findObjection(question);
  if (objection) remember(reasons, MAX_REASONS, [violations.destinationOf(question), objection]);
  return !objection;
}

/** @param {Line} refusal */
function reasonFor(refusal) {
  const {rule = '', source} = refusal;
  if (source === 'answer') return reasons.get(violations.destinationOf(refusal)) ?? 'user denied';
  if (!config?.network?.deniedDomains?.includes(rule)) return rule;
  return config.network.deniedDomainReasons?.[rule] ?? 'host is on the deny list';
}

/**
 * A program looks a name up once for each kind of address, and that is one violation.
 * @param {Line} refusal
 */
function repeatsLookup({op, label, host}) {
  const before = lastLookup;
  lastLookup = op === 'resolve' ? `${label} ${host}` : '';
  return op === 'resolve' && lastLookup === before;
}

/** @param {Line} refusal */
function hear(refusal) {
  if (repeatsLookup(refusal)) return;
  if (!active?.hearsFiles && !violations.isAboutNetwork(refusal)) return;
  const command = commands.get(refusal.label ?? '');
  const line = violations.describe(refusal, reasonFor(refusal));
  if (violations.isIgnored(line, command?.text, config?.ignoreViolations)) return;
  store.addViolation({
    line,
    command: command?.text,
    encodedCommand: command && violations.encodeKey(command.key),
    timestamp: new Date(),
  });
}

/** @param {Config} given */
async function start(given) {
  const settings = settingsFor(given, {});
  sessions.setLists(listsOf(given.network));
  const session = sessions.get(settings);
  await session.ready();
  const warnings = await session.started;
  if (warnings) process.emitWarning(warnings);
}

/** @type {Manager['initialize']} */
async function initialize(given, ask, hearsFiles = false) {
  if (active) {
    if (!active.isDone && (ask !== active.ask || !isDeepStrictEqual(given, config))) {
      throw new SandboxInitializeConflictError();
    }
    return active.done;
  }
  checkConfig(given);
  config = given;
  const attempt = {ask, hearsFiles, done: start(given), isDone: false};
  active = attempt;
  try {
    await attempt.done;
    attempt.isDone = true;
  } catch (error) {
    if (active === attempt) await reset();
    throw error;
  }
}

/** @type {Manager['updateConfig']} */
function updateConfig(given) {
  checkConfig(given);
  config = structuredClone(given);
  if (active) sessions.setLists(listsOf(config.network));
}

/** @type {Manager['wrapWithSandboxArgv']} */
async function wrapWithSandboxArgv(command, shell, custom, abortSignal, _cwd, options) {
  abortSignal?.throwIfAborted();
  if (typeof command !== 'string' || command.includes('\0')) {
    throw new TypeError('The command must be a string without NUL characters');
  }
  if (shell && typeof shell !== 'string') throw new UnsupportedError('A Windows shell');
  const words = ['/usr/bin/env', 'SANDBOX_RUNTIME=1', findShell(shell || 'bash'), '-c', command];
  const session = sessions.get(settingsFor(config ?? {}, custom ?? {}));
  const label = `${++lastLabel}`;
  const argv = session.wrap(label, words);
  const key = options?.commandId || command;
  const text = options?.commandText ?? command;
  const dropped = remember(commands, MAX_COMMANDS, [label, {key, text, session}]);
  dropped?.[1].session.forget(dropped[0]);
  try {
    await session.ready();
    abortSignal?.throwIfAborted();
  } catch (error) {
    session.forget(label);
    throw error;
  }
  return {argv, env: process.env};
}

/** @type {Manager['wrapWithSandbox']} */
async function wrapWithSandbox(command, shell, custom, abortSignal, options) {
  const {argv} = await wrapWithSandboxArgv(command, shell, custom, abortSignal, undefined, options);
  return quoteWords(argv);
}

/** @type {Manager['annotateStderrWithSandboxFailures']} */
function annotateStderrWithSandboxFailures(command, stderr) {
  const lines = store.getViolationsForCommand(command).map(({line}) => `${line}\n`);
  if (!lines.length) return stderr;
  return `${stderr}\n<sandbox_violations>\n${lines.join('')}</sandbox_violations>`;
}

async function waitForNetworkInitialization() {
  try {
    await active?.done;
    return Boolean(active);
  } catch {
    return false;
  }
}

function getNetworkRestrictionConfig() {
  const {allowedDomains, deniedDomains} = config?.network ?? {};
  return {
    ...(allowedDomains && {allowedHosts: allowedDomains}),
    ...(deniedDomains?.length && {deniedHosts: deniedDomains}),
  };
}

async function reset() {
  active = undefined;
  commands.clear();
  reasons.clear();
  await sessions.endAll();
}

const absent = () => undefined;

/** @type {Manager} */
export const SandboxManager = {
  initialize,
  updateConfig,
  wrapWithSandbox,
  wrapWithSandboxArgv,
  annotateStderrWithSandboxFailures,
  waitForNetworkInitialization,
  reset,
  checkDependencies,
  checkDependenciesAsync: async () => checkDependencies(),
  isSupportedPlatform: () => process.platform === 'linux' && getWslVersion() !== '1',
  isSandboxingEnabled: () => config !== undefined,
  askCallbackDenyReason: true,
  // srt removes the mount points that it made in the project. stile makes none.
  cleanupAfterCommand() {},

  getSandboxViolationStore: () => store,
  getConfig: () => config,
  getFsReadConfig: () => describeReads(config ?? {}),
  getFsWriteConfig: () => describeWrites(config ?? {}),
  getNetworkRestrictionConfig,
  getAllowUnixSockets: () => config?.network?.allowUnixSockets,
  getAllowLocalBinding: () => config?.network?.allowLocalBinding,
  getAllowMachLookup: () => config?.network?.allowMachLookup,
  getIgnoreViolations: () => config?.ignoreViolations,
  getEnableWeakerNestedSandbox: () => config?.enableWeakerNestedSandbox,
  // These are the globs that srt ignores on Linux. stile enforces them all.
  getLinuxGlobPatternWarnings: () => [],

  // There is no proxy, and this is not Windows.
  getProxyPort: absent,
  getProxyAuthToken: absent,
  getSocksProxyPort: absent,
  getLinuxHttpSocketPath: absent,
  getLinuxSocksSocketPath: absent,
  getWindowsProfileRead: absent,
  getWindowsProfileReadRefresh: absent,
  getWindowsProfileReadWarnings: () => [],
  getWindowsBackend: absent,

  registerCommandNetworkLists: unsupported('registerCommandNetworkLists'),
  unregisterCommandNetworkLists: unsupported('unregisterCommandNetworkLists'),
  spawnSandboxed: unsupported('spawnSandboxed'),
  getMitmCA: unsupported('getMitmCA'),
  getSentinelRegistry: unsupported('getSentinelRegistry'),
  getAwsPairRegistry: unsupported('getAwsPairRegistry'),
  getMaskedFileStore: unsupported('getMaskedFileStore'),
};
