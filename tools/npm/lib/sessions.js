// A session for each set of rules in use. In srt a command keeps the file rules that it was
// wrapped with, and commands with different rules run side by side.
import {Session} from './session.js';

/** @typedef {import('./config.js').Network} Network */

const KEPT_SESSIONS = 8; // beyond which those that are not in use are ended
const MAX_SESSIONS = 64;

export class Sessions {
  /** By working directory and settings; the last used is last. @type {Map<string, Session>} */
  #live = new Map();
  /** @type {Set<Promise<void>>} */
  #ending = new Set();
  /** @type {Network} */
  #lists = {};
  #listener;

  /** @param {import('./session.js').Listener} listener */
  constructor(listener) {
    this.#listener = listener;
  }

  /**
   * The session for these settings in the working directory, which may still be starting.
   * @param {string} settings
   */
  get(settings) {
    const key = `${process.cwd()}\0${settings}`;
    let session = this.#live.get(key);
    this.#live.delete(key);
    if (!session || session.hasEnded) {
      this.#makeRoom();
      session = new Session(settings, this.#lists, this.#listener);
    }
    this.#live.set(key, session);
    return session;
  }

  #makeRoom() {
    for (const [key, session] of this.#live) {
      if (session.hasEnded || (this.#live.size >= KEPT_SESSIONS && !session.isInUse)) {
        this.#end(key, session).catch(process.emitWarning);
      }
    }
    if (this.#live.size < MAX_SESSIONS) return;
    throw new RangeError(
      `Commands with ${MAX_SESSIONS} different configurations are running or have yet to be run, ` +
        'which is the limit; reset() ends them',
    );
  }

  /**
   * @param {string} key
   * @param {Session} session
   */
  #end(key, session) {
    this.#live.delete(key);
    const ended = session.end().finally(() => this.#ending.delete(ended));
    this.#ending.add(ended);
    return ended;
  }

  /** @param {Network} lists For every session, and those to come. */
  setLists(lists) {
    this.#lists = lists;
    for (const session of this.#live.values()) session.setLists(lists);
  }

  async endAll() {
    this.#lists = {};
    for (const [key, session] of this.#live) this.#end(key, session);
    await Promise.all(this.#ending);
  }
}
