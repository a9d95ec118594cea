// stile's refusals, in the form of srt's violations.

/** @typedef {import('./types.js').SandboxViolationEvent} Violation */
/** @typedef {import('./types.js').SandboxViolationStore} Store */
/** @typedef {import('./session.js').Line} Line */

const MAX_VIOLATIONS = 100;
const KEY_LENGTH = 100; // srt tells commands apart by so many of their first characters

/** @param {string} key A command, or the id that it was given. */
export function encodeKey(key) {
  return Buffer.from(key.slice(0, KEY_LENGTH)).toString('base64');
}

/**
 * Makes a text safe as one line inside <sandbox_violations>. The command chooses the names in it.
 * @param {string} text
 */
export function sanitize(text) {
  return text
    .replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]+/gu, ' ')
    .replace(/[<>]/g, '')
    .trim();
}

/** @param {Line} line */
export function isAboutNetwork({op}) {
  return op === 'connect' || op === 'resolve';
}

/** @param {Line} line */
export function destinationOf({host, address, path, port}) {
  const name = host ?? address ?? path ?? '';
  if (!port) return name;
  return name.includes(':') ? `[${name}]:${port}` : `${name}:${port}`;
}

/**
 * @param {Line} refusal
 * @param {string | undefined} reason For a connection.
 */
export function describe(refusal, reason) {
  if (isAboutNetwork(refusal)) return `deny network-outbound ${destinationOf(refusal)} (${reason})`;
  const {op, path, to, call, target} = refusal;
  const subject = path ?? call ?? target ?? destinationOf(refusal);
  return `deny ${op === 'write' ? 'openat' : op} ${subject} ${to ?? ''}`;
}

/**
 * @param {string} line
 * @param {string | undefined} command
 * @param {import('./types.js').IgnoreViolationsConfig} ignored
 */
export function isIgnored(line, command, ignored = {}) {
  return Object.entries(ignored).some(
    ([key, parts]) =>
      (key === '*' || command?.includes(key)) && [parts].flat().some((part) => line.includes(part)),
  );
}

/** @implements {Store} */
export class SandboxViolationStore {
  /** @type {Violation[]} */
  #latest = [];
  #total = 0;
  /** @type {Set<(violations: Violation[]) => void>} */
  #listeners = new Set();

  /** @param {Violation} violation */
  addViolation(violation) {
    this.#latest.push({...violation, line: sanitize(violation.line)});
    if (this.#latest.length > MAX_VIOLATIONS) this.#latest.shift();
    this.#total++;
    this.#notify();
  }

  /** @param {number} [limit] */
  getViolations(limit) {
    return this.#latest.slice(-(limit ?? 0));
  }

  getCount() {
    return this.#latest.length;
  }

  getTotalCount() {
    return this.#total;
  }

  /** @param {string} command */
  getViolationsForCommand(command) {
    const key = encodeKey(command);
    return this.#latest.filter((violation) => violation.encodedCommand === key);
  }

  clear() {
    this.#latest = [];
    this.#notify();
  }

  /** @param {(violations: Violation[]) => void} listener It is also called at once. */
  subscribe(listener) {
    this.#listeners.add(listener);
    listener(this.getViolations());
    return () => void this.#listeners.delete(listener);
  }

  #notify() {
    for (const listener of this.#listeners) listener(this.getViolations());
  }
}
