// Finds stile and shells, and checks that they can be used.
import {spawnSync} from 'node:child_process';
import {accessSync, constants, statSync} from 'node:fs';
import {release} from 'node:os';
import {isAbsolute, join, resolve} from 'node:path';

/** @type {string | undefined} */
let stile;

/** @param {string} path */
function isProgram(path) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function pathFolders() {
  return (process.env.PATH ?? '/usr/bin:/bin').split(':');
}

/**
 * stile runs unconfined, so it is looked up only once, and never in a relative folder or in
 * node_modules, which npm puts on PATH: a sandboxed command can often write there.
 * @returns {string} An absolute path.
 */
export function findStile() {
  const given = process.env.STILE_BINARY;
  const folders = pathFolders().filter(
    (folder) => isAbsolute(folder) && !folder.split('/').includes('node_modules'),
  );
  stile ??= (given ? [resolve(given)] : folders.map((each) => join(each, 'stile'))).find(isProgram);
  if (stile) return stile;
  throw new Error(
    given
      ? `STILE_BINARY names ${given}, which is not a program`
      : 'stile is not on PATH; install it, or name it in STILE_BINARY',
  );
}

/**
 * @param {string} name A path, or a name to look up in PATH.
 * @returns {string} An absolute path.
 */
export function findShell(name) {
  const places = name.includes('/') ? [name] : pathFolders().map((folder) => join(folder, name));
  const found = places.find(isProgram);
  if (!found) throw new Error(`Shell '${name}' not found in PATH`);
  return resolve(found);
}

/**
 * Joins words into a line that a POSIX shell splits into the same words.
 * @param {string[]} words
 */
export function quoteWords(words) {
  return words
    .map((word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(' ');
}

/**
 * Runs a program to its end, and throws what it printed if it fails.
 * @param {string} program
 * @param {string[]} words
 * @param {string} input
 */
export function requireSuccess(program, words, input = '') {
  const result = spawnSync(program, words, {
    input,
    encoding: 'utf8',
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  if (result.status === 0) return;
  throw new Error(result.stderr?.trim() || `${program} failed: ${result.error ?? result.signal}`);
}

/** @returns {import('./types.js').SandboxDependencyCheck} */
export function checkDependencies() {
  try {
    if (process.platform !== 'linux') throw new Error('stile runs only on Linux');
    requireSuccess(findStile(), ['run', '-q', '-s', '{}', '--', '/bin/sh', '-c', ':']);
    return {errors: [], warnings: []};
  } catch (error) {
    return {errors: [/** @type {Error} */ (error).message], warnings: []};
  }
}

/** @returns {string | undefined} */
export function getWslVersion() {
  const kernel = process.platform === 'linux' ? release() : '';
  return /WSL(\d+)/i.exec(kernel)?.[1] ?? (/microsoft/i.test(kernel) ? '1' : undefined);
}
