// The rest of srt's exports. A module that imports one still loads, and using it throws.

export class UnsupportedError extends Error {
  name = 'UnsupportedError';
  code = 'unsupported';

  /** @param {string} what */
  constructor(what) {
    super(`${what} is not supported by stile's replacement for the sandbox runtime`);
  }
}

/**
 * Stands for a function, a schema or a constant. It throws if it is called, turned into a text or
 * a number, or asked for a member that functions lack.
 * @param {string} name
 * @returns {() => never}
 */
export function unsupported(name) {
  const refuse = () => {
    throw new UnsupportedError(name);
  };
  return new Proxy(refuse, {
    get(target, key) {
      const isUse = typeof key === 'string' ? !(key in target) : key === Symbol.toPrimitive;
      return isUse ? refuse() : Reflect.get(target, key);
    },
  });
}

// Never thrown. Dependents test errors against them with instanceof.
export class LinuxSandboxProfileError extends Error {}
export class WindowsSandboxError extends Error {}

/** @type {Record<string, () => never>} */
const anyName = new Proxy({}, {get: (_, name) => unsupported(String(name))});

export const {
  CredentialsConfigSchema, DEFAULT_WINDOWS_PROXY_PORT_RANGE, FilesystemConfigSchema,
  GitConfigSchema, IgnoreViolationsConfigSchema, NetworkConfigSchema, RipgrepConfigSchema,
  SRT_WIN_DISPATCH_ARG1, SrtWinConfigSchema, VENDORED_SRT_WIN_EXE, WINDOWS_ALLOW_LOOPBACK_EFFECT,
  WINDOWS_LOOPBACK_PROBE_PORT, WINDOWS_PROFILE_READ_ENV_VARS, WindowsConfigSchema,
  buildGitConfigEnv, certThumbprint, checkWindowsDependenciesAsync, checkWindowsSandboxStatus,
  checkWindowsSandboxStatusAsync, ensurePersistentWindowsCa, expandWindowsFsPaths,
  forgetWindowsProfileRead, forgetWindowsProfileReadAsync, generateCa, getSrtWinPath,
  getWindowsProfileReadStatus, getWindowsProfileReadStatusAsync, getWindowsSandboxCaCert,
  getWindowsSandboxUserStatus, getWindowsSandboxUserStatusAsync, getWindowsWfpStatus,
  getWindowsWfpStatusAsync, grantWindowsAcl, grantWindowsProfileRead, hasNetworkRules,
  hostOfRulePath, installWindowsSandbox, installWindowsSandboxAsync, isForWholeHost, isUncPath,
  judgeConnection, mustBeRead, parseWindowsBinShell, parseWindowsSandboxError, realPathOf,
  refusalOfRequest, resolveSrtWin, restoreWindowsAcl, revokeWindowsAcl, revokeWindowsAclChecked,
  rulesOnHost, stampWindowsAcl, uninstallWindowsSandbox, validateCaPair, verdictOnRequest,
  verifyWindowsWfpEgress, windowsInstallInstructions, windowsProfileExclusionConflicts,
  windowsProfileGrantNotice, windowsProfileGrantSkipReason, windowsProfileReadEnv,
  windowsStateDir, windowsTrustCa, windowsTrustCaAsync, writeRootsOf,
} = anyName;
