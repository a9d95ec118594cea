// One stile session, and the control descriptor to it. See docs/asking.md for its lines.
import {execFile, spawn} from 'node:child_process';
import {randomBytes} from 'node:crypto';
import {once} from 'node:events';
import {homedir} from 'node:os';
import {isAbsolute, join} from 'node:path';
import {createInterface} from 'node:readline';
import {text} from 'node:stream/consumers';
import {promisify} from 'node:util';
import {findStile} from './programs.js';

/**
 * A line from stile. Each type has only some of the fields.
 * @typedef {object} Line
 * @property {string} type
 * @property {number} [id]
 * @property {string} [message]
 * @property {string} [label]
 * @property {string} [op]
 * @property {string} [path]
 * @property {string} [to]
 * @property {string} [host]
 * @property {string} [address]
 * @property {number} [port]
 * @property {number} [target]
 * @property {string} [call]
 * @property {string} [rule]
 * @property {string} [source]
 */

/**
 * @typedef {object} Listener
 * @property {(question: Line) => Promise<boolean>} decide Never rejects.
 * @property {(refusal: Line) => void} hear
 */

/** @typedef {import('./config.js').Network} Network */

const CONTROL_FD = 3;
const MAX_ARGUMENT_BYTES = 128 * 1024 - 1; // Linux's limit on one argument

function findStateHome() {
  const given = process.env.XDG_STATE_HOME;
  return given && isAbsolute(given) ? given : join(homedir(), '.local/state');
}

export class Session {
  /** Resolves, with stile's warnings, once commands can be run. @type {Promise<string>} */
  started;
  hasEnded = false;

  #name = `node-${process.pid}-${randomBytes(8).toString('hex')}`;
  #stateHome = findStateHome();
  #listener;
  #socket;
  /** Those who wait for a reply to new lists, oldest first. @type {((error?: Error) => void)[]} */
  #waiting = [];
  /** @type {Promise<void>} */
  #updated = Promise.resolve();
  /** The labels of commands that were wrapped and have not begun. @type {Set<string>} */
  #expected = new Set();
  #running = 0;

  /**
   * The first command does nothing but start the session and leave the descriptor with it.
   * @param {string} settings As JSON. Relative paths start in this process's working directory.
   * @param {Network} lists
   * @param {Listener} listener
   */
  constructor(settings, lists, listener) {
    if (Buffer.byteLength(settings) > MAX_ARGUMENT_BYTES) {
      throw new RangeError('The sandbox configuration, without its domain lists, exceeds 128 KiB');
    }
    const words = ['run', '-q', '--session', this.#name, '--owner', `${process.pid}`];
    words.push('--control-fd', `${CONTROL_FD}`, '-s', settings, '--', '/bin/sh', '-c', ':');
    const first = spawn(findStile(), words, {
      env: this.#environment(),
      stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
    });
    this.#listener = listener;
    this.#socket = /** @type {import('node:net').Socket} */ (first.stdio[CONTROL_FD]);
    const lines = createInterface({input: this.#socket});
    lines.on('line', (line) => this.#take(JSON.parse(line)));
    lines.on('error', () => this.#close());
    this.#socket.on('error', () => this.#close());
    this.#socket.on('close', () => this.#close());
    this.setLists(lists);
    this.started = this.#awaitStart(first);
  }

  #environment() {
    return {...process.env, XDG_STATE_HOME: this.#stateHome};
  }

  /** @param {import('node:child_process').ChildProcess} first */
  async #awaitStart(first) {
    const stderr = /** @type {import('node:stream').Readable} */ (first.stderr);
    const [[status], messages] = await Promise.all([once(first, 'exit'), text(stderr)]);
    if (status === 0) return messages.trim();
    this.#close();
    throw new Error(messages.trim() || 'stile was killed as it started the session');
  }

  #close() {
    this.hasEnded = true;
    this.#socket.destroy();
    for (const settle of this.#waiting.splice(0)) settle(new Error('The sandbox has ended'));
  }

  /** @param {object} message */
  #send(message) {
    if (!this.hasEnded) this.#socket.write(`${JSON.stringify(message)}\n`);
  }

  /** @param {Line} line */
  #take(line) {
    const {type, id, label = ''} = line;
    if (type === 'question') {
      this.#listener.decide(line).then((yes) => this.#send({id, answer: yes ? 'once' : 'no-once'}));
    } else if (type === 'refusal') {
      this.#listener.hear(line);
    } else if (type === 'began') {
      this.#expected.delete(label);
      this.#running++;
    } else if (type === 'ended') {
      this.#running--;
    } else if (type === 'updated' || (type === 'error' && !id)) {
      this.#waiting.shift()?.(type === 'error' ? new Error(line.message) : undefined);
      // An idle session does not keep Node from exiting.
      if (!this.#waiting.length) this.#socket.unref();
    }
  }

  /**
   * Replaces the domain lists. If stile refuses them the session ends, since the old ones may
   * allow what the new ones deny.
   * @param {Network} lists
   */
  setLists(lists) {
    if (this.hasEnded) return;
    this.#updated = new Promise((resolve, reject) => {
      this.#waiting.push((error) => (error ? reject(error) : resolve()));
    });
    this.#updated.catch(() => this.end()).catch(process.emitWarning);
    this.#socket.ref();
    this.#send({network: lists});
  }

  /** Resolves once the session runs, with the latest lists in force. */
  async ready() {
    await this.started;
    await this.#updated;
  }

  /**
   * The words that run a command here. They fail, and run nothing, once the session has ended.
   * @param {string} label
   * @param {string[]} command
   */
  wrap(label, command) {
    this.#expected.add(label);
    const folder = join(this.#stateHome, 'stile/sessions');
    const options = ['--session', this.#name, '--join', folder, '--label', label];
    return [findStile(), 'run', '-q', ...options, '--no-background', '--', ...command];
  }

  /**
   * Stops waiting for a command that was wrapped.
   * @param {string} label
   */
  forget(label) {
    this.#expected.delete(label);
  }

  get isInUse() {
    return this.#running > 0 || this.#expected.size > 0;
  }

  /** Resolves once the session's processes and temporary files are gone. */
  async end() {
    await Promise.allSettled([this.started]);
    this.#close();
    const options = {env: this.#environment(), cwd: '/'};
    await promisify(execFile)(findStile(), ['session', 'end', this.#name], options);
  }
}
