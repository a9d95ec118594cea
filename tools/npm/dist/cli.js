#!/usr/bin/env node
// srt's command line: runs `stile srt` with the same words, descriptors and signals.
import {spawn} from 'node:child_process';
import {fstatSync} from 'node:fs';
import {constants} from 'node:os';
import {isatty} from 'node:tty';
import {findStile} from '../lib/programs.js';

const STANDARD_FDS = [0, 1, 2];
const SIGNALLED = 128;

/** @param {number} fd */
function isOpen(fd) {
  try {
    return Boolean(fstatSync(fd));
  } catch {
    return false;
  }
}

/**
 * Node passes on only the descriptors that it is told of. stile judges the option itself, and
 * closes a descriptor that only an argument of the command named.
 * @param {string[]} words
 */
function listDescriptors(words) {
  /** @type {(number | 'ignore')[]} */
  const list = [...STANDARD_FDS];
  for (const [, number] of words.join('\0').matchAll(/(?:^|\0)--control-fd[=\0](\d+)/g)) {
    const fd = Number(number);
    if (!isOpen(fd)) continue;
    while (list.length < fd) list.push('ignore');
    list[fd] = fd;
  }
  return list;
}

/** @param {unknown} error */
function fail(error) {
  console.error(`srt: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}

/** @param {string[]} words */
function run(words) {
  const child = spawn(findStile(), ['srt', '--die-with-parent', ...words], {
    env: {...process.env, STILE_PARENT_PID: `${process.pid}`},
    stdio: listDescriptors(words),
  });
  // A terminal sends these two to stile as well, and the command must not get them twice.
  const fromTerminal = STANDARD_FDS.some(isatty) ? ['SIGINT', 'SIGQUIT'] : [];
  for (const signal of /** @type {const} */ (['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM'])) {
    process.on(signal, () => fromTerminal.includes(signal) || child.kill(signal));
  }
  child.on('error', fail);
  child.on('exit', (status, signal) => {
    process.exitCode = signal ? SIGNALLED + constants.signals[signal] : Number(status);
  });
}

try {
  run(process.argv.slice(2));
} catch (error) {
  fail(error);
}
