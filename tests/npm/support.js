// What outcomes.js and cases.js share. They run where stile's package, or srt, is installed.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {createServer} from 'node:http';
import {createInterface} from 'node:readline';
import {text} from 'node:stream/consumers';
import {SandboxManager} from '@anthropic-ai/sandbox-runtime';

export function configWith({filesystem, network, ...rest} = {}) {
  return {
    filesystem: {allowWrite: [], denyWrite: [], denyRead: [], ...filesystem},
    network: {allowedDomains: [], deniedDomains: [], ...network},
    ...rest,
  };
}

export async function finish(child) {
  child.stdin.end();
  const ends = [once(child, 'close'), text(child.stdout), text(child.stderr)];
  const [[status], stdout, stderr] = await Promise.all(ends);
  return {status, stdout: stdout.trim(), stderr};
}

export async function run(command, custom, options) {
  const line = await SandboxManager.wrapWithSandbox(command, undefined, custom, undefined, options);
  return finish(spawn(line, {shell: true}));
}

/** Starts a command that stays. `tell` has it run one line, and says whether that succeeded. */
export async function startShell(custom) {
  const loop = 'while read -r line; do (eval "$line") >/dev/null 2>&1; echo $?; done';
  const {argv, env} = await SandboxManager.wrapWithSandboxArgv(loop, undefined, custom);
  const child = spawn(argv[0], argv.slice(1), {env});
  const replies = createInterface({input: child.stdout})[Symbol.asyncIterator]();
  const closed = once(child, 'close');
  return {
    closed,
    async tell(line) {
      child.stdin.write(`${line}\n`);
      return (await replies.next()).value === '0';
    },
    async end() {
      child.stdin.end();
      await closed;
    },
  };
}

/** A web server on loopback. `fetch` is a line that reaches it through srt's proxy too. */
export async function serve() {
  const server = createServer((request, response) => response.end('ok'));
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const {port} = server.address();
  const address = `127.0.0.1:${port}`;
  return {port, address, fetch: `curl -fs --noproxy '' http://${address}/`};
}
