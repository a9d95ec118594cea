// Turns srt's configuration into stile's settings. stile itself judges them.
import {findStile, requireSuccess} from './programs.js';
import {UnsupportedError} from './unsupported.js';

/** @typedef {import('./types.js').SandboxRuntimeConfig} Config */
/** @typedef {import('./types.js').ConfigForCall} ConfigForCall */
/** @typedef {import('./types.js').FilesystemPathEntry} PathEntry */
/** @typedef {Partial<import('./types.js').NetworkConfig>} Network */

// stile's keys that bring domain lists of their own, which the configuration's would replace.
const KEYS_WITH_HOSTS = ['presets', 'defaultProfile'];

/**
 * JSON has no functions, and a filter that was silently dropped would let requests through.
 * @param {object} settings
 */
function toJson(settings) {
  for (const [key, value] of Object.entries(settings)) {
    if (value && KEYS_WITH_HOSTS.includes(key)) throw new UnsupportedError(`The key ${key}`);
  }
  return JSON.stringify(settings, (key, member) => {
    if (typeof member === 'function') throw new UnsupportedError(`The callback ${key}`);
    return member;
  });
}

/**
 * Throws stile's message if it would refuse these settings.
 * @param {unknown} config
 */
export function checkConfig(config) {
  if (typeof config !== 'object' || config === null || Array.isArray(config)) {
    throw new TypeError('The sandbox configuration must be an object');
  }
  // Node gives a child a socket, which cannot be opened by name. cat turns it into a pipe.
  const line = '/bin/cat | "$0" policy -s /dev/stdin';
  requireSuccess('/bin/sh', ['-c', line, findStile()], toJson(config));
}

/** @type {import('./types.js').ConfigSchema} */
export const SandboxRuntimeConfigSchema = {
  parse(value) {
    checkConfig(value);
    return /** @type {Config} */ (value);
  },
  safeParse(value) {
    try {
      return {success: true, data: SandboxRuntimeConfigSchema.parse(value)};
    } catch (caught) {
      const error = /** @type {Error} */ (caught);
      const issues = [{code: 'custom', path: [], message: error.message}];
      return {success: false, error: Object.assign(error, {issues})};
    }
  },
};

/**
 * The part of `network` that can change under a running command.
 * @param {Network} network
 * @returns {Network}
 */
export function listsOf({allowedDomains = [], deniedDomains = [], deniedDomainReasons} = {}) {
  return structuredClone({allowedDomains, deniedDomains, deniedDomainReasons});
}

/**
 * @template {object} T
 * @param {T | undefined} base
 * @param {T | undefined} over Its members win, unless they are undefined or null.
 * @returns {Partial<T>}
 */
function overlay(base, over) {
  const given = Object.entries(over ?? {}).filter(([, value]) => (value ?? null) !== null);
  return {...base, ...Object.fromEntries(given)};
}

/**
 * srt gives a masked value only to listed hosts, and not to one that the ask callback let through.
 * @param {import('./types.js').CredentialsConfig} credentials
 * @param {string[]} injectHosts
 */
function scopeMasks(credentials, injectHosts) {
  /** @param {{mode: string, injectHosts?: string[]}} entry */
  const scope = (entry) =>
    entry.mode === 'mask' ? {...entry, injectHosts: entry.injectHosts ?? injectHosts} : entry;
  const {envVars, files} = credentials;
  return {...credentials, envVars: envVars?.map(scope), files: files?.map(scope)};
}

/**
 * As with the domain lists, the settings for one call cannot replace the rules on requests.
 * @param {Network} network
 * @param {Network} custom Its own denies are added.
 * @returns {Network}
 */
function requestRulesOf(network = {}, custom = {}) {
  const {allowRead, allowWrite, downloadPosts} = network;
  return {
    allowRead,
    allowWrite,
    downloadPosts,
    denyRead: [network.denyRead ?? [], custom.denyRead ?? []].flat(),
    denyWrite: [network.denyWrite ?? [], custom.denyWrite ?? []].flat(),
    downloadOnly: network.downloadOnly || custom.downloadOnly,
  };
}

/**
 * The settings of the session that a command needs, as JSON. They leave out what the package
 * applies as commands run, so that a change to that needs no new session.
 * @param {ConfigForCall} config
 * @param {ConfigForCall} custom
 */
export function settingsFor(config, custom) {
  const merged = overlay(config, custom);
  const allowedDomains = config.network?.allowedDomains ?? [];
  return toJson({
    ...merged,
    filesystem: overlay(config.filesystem, custom.filesystem),
    network: {
      ...overlay(config.network, custom.network),
      // stile checks the hosts of masks against this list as it starts.
      allowedDomains: merged.credentials && allowedDomains,
      deniedDomains: undefined,
      deniedDomainReasons: undefined,
      strictAllowlist: undefined,
      ...requestRulesOf(config.network, custom.network ?? undefined),
    },
    credentials: merged.credentials && scopeMasks(merged.credentials, allowedDomains),
    ignoreViolations: undefined,
  });
}

/** What every command may write to, besides its $TMPDIR. */
export function getDefaultWritePaths() {
  return ['/dev/stdout', '/dev/stderr', '/dev/null', '/dev/tty'];
}

/** @param {PathEntry[]} entries */
function patternsOf(entries = []) {
  return entries.filter((entry) => typeof entry === 'string');
}

/**
 * @param {string} key
 * @param {PathEntry[]} entries
 */
function literalsOf(key, entries = []) {
  const paths = entries.flatMap((entry) => (typeof entry === 'string' ? [] : [entry.path]));
  return paths.length ? {[key]: paths} : {};
}

/**
 * @param {ConfigForCall} config
 * @returns {import('./types.js').FsReadRestrictionConfig}
 */
export function describeReads({filesystem: files = {}, credentials}) {
  const secrets = (credentials?.files ?? []).filter((entry) => entry.mode === 'deny');
  const {denyRead, allowRead} = files.disabled ? {denyRead: [], allowRead: []} : files;
  return {
    denyOnly: [...patternsOf(denyRead), ...secrets.map((entry) => entry.path)],
    allowWithinDeny: patternsOf(allowRead),
    ...literalsOf('literalDenyOnly', denyRead),
    ...literalsOf('literalAllowWithinDeny', allowRead),
  };
}

/**
 * @param {ConfigForCall} config
 * @returns {import('./types.js').FsWriteRestrictionConfig}
 */
export function describeWrites({filesystem: files = {}}) {
  if (files.disabled) return {allowOnly: ['/'], denyWithinAllow: []};
  return {
    allowOnly: [...getDefaultWritePaths(), ...patternsOf(files.allowWrite)],
    denyWithinAllow: patternsOf(files.denyWrite),
    ...literalsOf('literalAllowOnly', files.allowWrite),
    ...literalsOf('literalDenyWithinAllow', files.denyWrite),
    ...(files.default === 'allow' && {allowOnly: ['/'], allowByDefault: true}),
  };
}
