// The package's types. They have srt's names, and the source is checked against them.

export type FilesystemPathEntry = string | {path: string; literal: true};

export interface FilesystemConfig {
  denyRead: FilesystemPathEntry[];
  allowRead?: FilesystemPathEntry[];
  allowWrite: FilesystemPathEntry[];
  denyWrite: FilesystemPathEntry[];
  allowGitConfig?: boolean;
  default?: 'allow' | 'deny';
  disabled?: boolean;
  // stile's own keys.
  blankRead?: FilesystemPathEntry[];
  denyDelete?: FilesystemPathEntry[];
  allowProtected?: string[];
}

/** `host[:port][/path]`, alone or with exceptions and a reason. */
export type RequestRule = string | {path: string; unless?: string[]; reason?: string};

export interface NetworkConfig {
  allowedDomains: string[];
  deniedDomains: string[];
  deniedDomainReasons?: Record<string, string>;
  deniedResolvedAddresses?: string[];
  allowRead?: RequestRule[];
  allowWrite?: RequestRule[];
  denyRead?: RequestRule[];
  denyWrite?: RequestRule[];
  downloadOnly?: boolean;
  downloadPosts?: RequestRule[];
  strictAllowlist?: boolean;
  requireHostMatch?: boolean;
  allowUnixSockets?: string[];
  allowAllUnixSockets?: boolean;
  allowLocalBinding?: boolean;
  allowLocalPorts?: number[];
  allowMachLookup?: string[];
  httpProxyPort?: number;
  socksProxyPort?: number;
  parentProxy?: {http?: string; https?: string; noProxy?: string};
  tlsTerminate?: {
    caCertPath?: string;
    caKeyPath?: string;
    excludeDomains?: string[];
    extraCaCertPaths?: string[];
  };
  maxTunnels?: number;
  handshakeTimeoutMs?: number;
}

export type CredentialMode = 'deny' | 'mask';

interface CredentialConfig {
  mode: CredentialMode;
  injectHosts?: string[];
  extract?: string;
  onExtractNoMatch?: 'warn' | 'deny' | 'error';
  maskDuplicates?: boolean;
}

export interface CredentialFileConfig extends CredentialConfig {
  path: string;
}

export interface CredentialEnvVarConfig extends CredentialConfig {
  name: string;
}

export interface CredentialsConfig {
  files?: CredentialFileConfig[];
  envVars?: CredentialEnvVarConfig[];
  allowPlaintextInject?: boolean;
}

/** From a part of a command, or `*`, to parts of the violations to leave out. */
export type IgnoreViolationsConfig = Record<string, string[]>;

export interface GitConfig {
  safeDirectories?: string[];
}

export interface SandboxRuntimeConfig {
  network: NetworkConfig;
  filesystem: FilesystemConfig;
  credentials?: CredentialsConfig;
  ignoreViolations?: IgnoreViolationsConfig;
  git?: GitConfig;

  // These are accepted, and have no effect.
  default?: 'deny';
  allowAppleEvents?: boolean;
  allowNestedUserNamespaces?: boolean;
  allowPty?: boolean;
  enableWeakerNestedSandbox?: boolean;
  enableWeakerNetworkIsolation?: boolean;
  mandatoryDenySearchDepth?: number;
  ripgrep?: {command: string; args?: string[]; argv0?: string};
  seccomp?: {applyPath?: string; argv0?: string};
  bwrapPath?: string;
  socatPath?: string;
  javaAgentJarPath?: string;
  windows?: object;
}

/** Each key of `filesystem` and `network` replaces that key alone. */
export type ConfigForCall = Partial<Omit<SandboxRuntimeConfig, 'filesystem' | 'network'>> & {
  filesystem?: Partial<FilesystemConfig>;
  network?: Partial<NetworkConfig>;
};

export interface ConfigSchema {
  parse(value: unknown): SandboxRuntimeConfig;
  safeParse(value: unknown):
    | {success: true; data: SandboxRuntimeConfig; error?: undefined}
    | {
        success: false;
        data?: undefined;
        error: Error & {issues: {code: string; path: (string | number)[]; message: string}[]};
      };
}

export interface FsReadRestrictionConfig {
  denyOnly: string[];
  allowWithinDeny?: string[];
  literalDenyOnly?: string[];
  literalAllowWithinDeny?: string[];
}

export interface FsWriteRestrictionConfig {
  allowOnly: string[];
  denyWithinAllow: string[];
  literalAllowOnly?: string[];
  literalDenyWithinAllow?: string[];
  allowByDefault?: true;
}

export interface NetworkRestrictionConfig {
  allowedHosts?: string[];
  deniedHosts?: string[];
}

export type NetworkHostPattern = {host: string; port: number | undefined};

/** Decides one connection to a host that no list names. Only `true` allows it. */
export type SandboxAskCallback = (
  destination: NetworkHostPattern,
) => Promise<boolean | {allow: false; reason: string}>;

export type SandboxDependencyCheck = {errors: string[]; warnings: string[]};

export type WrapWithSandboxOptions = {
  /** The key under which the command's violations are stored. By default it is the command. */
  commandId?: string;
  /** What violations show as their `command`, and what `ignoreViolations` is matched with. */
  commandText?: string;
};

export interface SandboxViolationEvent {
  line: string;
  command?: string;
  encodedCommand?: string;
  timestamp: Date;
}

/** Holds the latest 100 violations. */
export class SandboxViolationStore {
  addViolation(violation: SandboxViolationEvent): void;
  getViolations(limit?: number): SandboxViolationEvent[];
  getViolationsForCommand(command: string): SandboxViolationEvent[];
  getCount(): number;
  /** Counts those that were dropped or cleared too. */
  getTotalCount(): number;
  clear(): void;
  /** Returns a function that ends the subscription. */
  subscribe(listener: (violations: SandboxViolationEvent[]) => void): () => void;
}

type Unsupported = (...args: unknown[]) => never;

export interface ISandboxManager {
  /** Starts the sandbox. Without `enableLogMonitor`, only network violations are stored. */
  initialize(
    config: SandboxRuntimeConfig,
    ask?: SandboxAskCallback,
    enableLogMonitor?: boolean,
    windowsOptions?: object,
  ): Promise<void>;
  /** The domain lists hold for running commands too; the rest for those wrapped from now on. */
  updateConfig(config: SandboxRuntimeConfig): void;
  /** Returns a shell line that runs the command in the sandbox. */
  wrapWithSandbox(
    command: string,
    binShell?: string,
    customConfig?: ConfigForCall,
    abortSignal?: AbortSignal,
    options?: WrapWithSandboxOptions,
  ): Promise<string>;
  /** The same as a program and its arguments. `cwd` is for Windows: give yours to `spawn`. */
  wrapWithSandboxArgv(
    command: string,
    binShell?: string,
    customConfig?: ConfigForCall,
    abortSignal?: AbortSignal,
    cwd?: string,
    options?: WrapWithSandboxOptions,
  ): Promise<{argv: string[]; env: Record<string, string | undefined>}>;
  /** Appends the violations of a command, or of a `commandId`. */
  annotateStderrWithSandboxFailures(command: string, stderr: string): string;
  waitForNetworkInitialization(): Promise<boolean>;
  cleanupAfterCommand(): void;
  /** Ends the sandbox, with its processes and temporary files. */
  reset(): Promise<void>;
  checkDependencies(ripgrep?: object, options?: object): SandboxDependencyCheck;
  checkDependenciesAsync(ripgrep?: object, options?: object): Promise<SandboxDependencyCheck>;
  isSupportedPlatform(): boolean;
  isSandboxingEnabled(): boolean;
  readonly askCallbackDenyReason: true;

  getSandboxViolationStore(): SandboxViolationStore;
  getConfig(): SandboxRuntimeConfig | undefined;
  getFsReadConfig(): FsReadRestrictionConfig;
  getFsWriteConfig(): FsWriteRestrictionConfig;
  getNetworkRestrictionConfig(): NetworkRestrictionConfig;
  getAllowUnixSockets(): string[] | undefined;
  getAllowLocalBinding(): boolean | undefined;
  getAllowMachLookup(): string[] | undefined;
  getIgnoreViolations(): IgnoreViolationsConfig | undefined;
  getEnableWeakerNestedSandbox(): boolean | undefined;
  getLinuxGlobPatternWarnings(): string[];

  // These return nothing: there is no proxy, and this is not Windows.
  getProxyPort(): number | undefined;
  getProxyAuthToken(): string | undefined;
  getSocksProxyPort(): number | undefined;
  getLinuxHttpSocketPath(): string | undefined;
  getLinuxSocksSocketPath(): string | undefined;
  getWindowsProfileRead(): 'granted' | 'absent' | undefined;
  getWindowsProfileReadRefresh(): undefined;
  getWindowsProfileReadWarnings(): never[];
  getWindowsBackend(): undefined;

  registerCommandNetworkLists: Unsupported;
  unregisterCommandNetworkLists: Unsupported;
  spawnSandboxed: Unsupported;
  getMitmCA: Unsupported;
  getSentinelRegistry: Unsupported;
  getAwsPairRegistry: Unsupported;
  getMaskedFileStore: Unsupported;
}

export const SandboxManager: ISandboxManager;
export const SandboxRuntimeConfigSchema: ConfigSchema;
export function getDefaultWritePaths(): string[];
export function getWslVersion(): string | undefined;

export class SandboxInitializeConflictError extends Error {
  readonly code: 'initialize_conflict';
}

/** Thrown for a part of srt that this package lacks. */
export class UnsupportedError extends Error {
  readonly code: 'unsupported';
}

/** Never thrown. */
export class LinuxSandboxProfileError extends Error {
  readonly code: string;
}

/** Never thrown. */
export class WindowsSandboxError extends Error {
  readonly code: string;
}
