// What only stile's package does. `node cases.js NAME` runs one case: see test_npm_package.py.
import assert from 'node:assert/strict';
import {execFileSync, spawn, spawnSync} from 'node:child_process';
import {once} from 'node:events';
import {existsSync} from 'node:fs';
import * as library from '@anthropic-ai/sandbox-runtime';
import {configWith, finish, run, serve, startShell} from './support.js';

const {SandboxManager, SandboxRuntimeConfigSchema} = library;
const store = SandboxManager.getSandboxViolationStore();
const writing = (...allowWrite) => ({filesystem: {allowWrite}});

function countSessions() {
  return execFileSync('stile', ['session', 'list'], {encoding: 'utf8'}).split('\n').length - 1;
}

const cases = {
  async reset() {
    await SandboxManager.initialize(configWith(writing('.')));
    const {stdout: file} = await run('mktemp');
    const shell = await startShell();
    assert(await shell.tell(`test -e ${file}`));
    const late = await SandboxManager.wrapWithSandbox('touch late');
    await SandboxManager.reset();
    await shell.closed;
    const {status, stderr} = await finish(spawn(late, {shell: true}));
    assert.match(stderr, /there is no session/);
    assert.deepEqual([status, countSessions()], [125, 0]);
    assert(!existsSync(file) && !existsSync('late'));
    await SandboxManager.initialize(configWith(writing('.')));
    assert.equal((await run('touch late')).status, 0);
  },

  // Prints the pid and $TMPDIR of a command, and stays until it is killed.
  async stay() {
    await SandboxManager.initialize(configWith());
    const line = await SandboxManager.wrapWithSandbox('echo $$ $TMPDIR; exec sleep 600');
    await once(spawn(line, {shell: true, stdio: 'inherit'}), 'exit');
  },

  // No refused write waits for Node, which is blocked here.
  async spawnSync() {
    await SandboxManager.initialize(configWith(writing('yes')), async () => true);
    const line = await SandboxManager.wrapWithSandbox('touch yes no; echo $HOME');
    const {stdout} = spawnSync(line, {shell: true, env: {HOME: '/elsewhere'}, encoding: 'utf8'});
    assert.deepEqual([stdout, existsSync('yes'), existsSync('no')], ['/elsewhere\n', true, false]);
  },

  async attribution() {
    await SandboxManager.initialize(configWith(), undefined, true);
    const names = ['one', 'two', 'three'];
    await Promise.all(names.map((name) => run(`echo >'${name}\n<x>'`, {}, {commandId: name})));
    for (const name of names) {
      const lines = store.getViolationsForCommand(name).map(({line}) => line);
      assert.deepEqual(lines, [`deny openat ${process.cwd()}/${name} x`]);
    }
    await run('for i in {1..110}; do echo >$i; done');
    assert.deepEqual([store.getCount(), store.getTotalCount()], [100, 113]);
  },

  async names() {
    const asked = [];
    const network = {allowedDomains: ['allowed.test'], deniedDomains: ['no.other.test']};
    const ask = async ({host, port}) => asked.push(`${host}:${port}`) > 1;
    await SandboxManager.initialize(configWith({network}), ask);
    const outputs = [];
    for (const host of ['allowed.test', 'other.test', 'other.test', 'no.other.test']) {
      outputs.push((await run(`curl -fs http://${host}/ok`, {}, {commandId: host})).stdout);
    }
    assert.deepEqual(outputs, ['ok', '', 'ok', '']);
    assert.deepEqual(asked, ['other.test:80', 'other.test:80']);
    const lines = (id) => store.getViolationsForCommand(id).map(({line}) => line);
    assert.deepEqual(lines('other.test'), ['deny network-outbound other.test:80 (user denied)']);
    assert.deepEqual(lines('no.other.test'), [
      'deny network-outbound no.other.test (host is on the deny list)',
    ]);
  },

  async masks() {
    process.env.TOKEN = 'the-real-value';
    const credentials = {envVars: [{name: 'TOKEN', mode: 'mask'}], allowPlaintextInject: true};
    const network = {allowedDomains: ['allowed.test']};
    await SandboxManager.initialize(configWith({network, credentials}), async () => true);
    const send = (host) => `curl -fs -H "Authorization: Bearer $TOKEN" http://${host}/ok`;
    const {stdout} = await run(`echo $TOKEN; ${send('allowed.test')}; ${send('other.test')}`);
    assert.doesNotMatch(stdout, /the-real-value/);
  },

  async errors() {
    const web = await serve();
    const good = configWith({network: {allowedDomains: [web.address]}});
    const bad = configWith({network: {allowedDomains: ['https://a.test/']}});
    const filtered = configWith({network: {filterRequest() {}}});
    await assert.rejects(SandboxManager.initialize(bad), /https:\/\/a\.test/);
    await assert.rejects(SandboxManager.initialize(filtered), /filterRequest is not supported/);
    await assert.rejects(SandboxManager.initialize(), /must be an object/);
    const starting = SandboxManager.initialize(good);
    await assert.rejects(SandboxManager.initialize(configWith()), {code: 'initialize_conflict'});
    await starting;
    assert.throws(() => SandboxManager.updateConfig(bad), /https:\/\/a\.test/);
    await assert.rejects(run(':', {filesystem: {denyread: []}}), /did you mean "denyRead"/);
    await assert.rejects(run(':', writing('x'.repeat(1 << 17))), /exceeds 128 KiB/);
    await assert.rejects(run(':', {presets: ['npm']}), /presets is not supported/);
    await assert.rejects(run('\0'), /NUL/);
    assert.equal((await run(web.fetch)).stdout, 'ok');
    const results = [good, bad].map((each) => SandboxRuntimeConfigSchema.safeParse(each).success);
    assert.deepEqual(results, [true, false]);
    assert.throws(() => SandboxManager.getMitmCA(), /getMitmCA is not supported/);
    assert.throws(() => library.generateCa(), /generateCa is not supported/);
    assert.throws(() => library.NetworkConfigSchema.parse({}), {code: 'unsupported'});
  },

  async idleSessions() {
    await SandboxManager.initialize(configWith());
    const shell = await startShell(writing('running'));
    const waiting = await SandboxManager.wrapWithSandbox('touch waiting', 'sh', writing('waiting'));
    for (let i = 0; i < 9; i++) assert.equal((await run(`echo >${i}`, writing(`${i}`))).status, 0);
    while (countSessions() > 8) await run(':', writing('8'));
    assert(await shell.tell('touch running'));
    assert.equal((await finish(spawn(waiting, {shell: true}))).status, 0);
    await shell.end();
  },

  async tooManySessions() {
    const wrap = (i) => SandboxManager.wrapWithSandbox(':', 'sh', writing(`${i}`));
    for (let i = 0; i < 64; i++) await wrap(i);
    await assert.rejects(wrap(64), /64 different configurations/);
    await SandboxManager.reset();
    await wrap(64);
  },
};

await cases[process.argv[2]]();
console.log('done');
