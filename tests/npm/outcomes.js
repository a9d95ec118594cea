// Prints what a dependent sees. outcomes.txt is what it prints on srt 0.0.84.
import {spawn} from 'node:child_process';
import {existsSync, mkdirSync, writeFileSync} from 'node:fs';
import {SandboxManager} from '@anthropic-ai/sandbox-runtime';
import {configWith, finish, run, serve, startShell} from './support.js';

const web = await serve();
const store = SandboxManager.getSandboxViolationStore();

function show(name, ...values) {
  const line = `${name}: ${JSON.stringify(values)}`;
  console.log(line.replaceAll(process.cwd(), '.').replaceAll(web.port, 'PORT'));
}

async function showState(name) {
  const isReady = await SandboxManager.waitForNetworkInitialization();
  show(name, SandboxManager.isSandboxingEnabled(), isReady);
}

async function works(command, custom, options) {
  return (await run(command, custom, options)).status === 0;
}

for (const folder of ['a', 'b']) mkdirSync(folder);
writeFileSync('secret', 'text');
const filesystem = {allowWrite: ['a'], denyWrite: ['a/kept'], denyRead: ['secret']};
const questions = [];
let answer;
const ask = async (question) => questions.push(question) && answer();

show('platform', SandboxManager.isSupportedPlatform(), SandboxManager.checkDependencies().errors);
await showState('before');
const ignoreViolations = {'*': [`${process.cwd()}/7`], muted: [`${process.cwd()}/8`]};
await SandboxManager.initialize(configWith({filesystem, ignoreViolations}), ask, true);
await showState('after');

show('streams', await run(`echo "it's" $SANDBOX_RUNTIME; echo error >&2; exit 3`));
show('background', (await run('sleep 600 & echo left')).stdout);
show('write', await works('echo >a/1'), await works('echo >b/1'), await works('echo >a/kept'));
show('read', (await run('cat secret')).stdout);
show('annotated', SandboxManager.annotateStderrWithSandboxFailures('echo >b/1', 'error'));
show('not annotated', SandboxManager.annotateStderrWithSandboxFailures('echo >a/1', 'error'));
await run('echo >b/2', undefined, {commandId: 'id', commandText: 'shown'});
for (const {line, command, encodedCommand} of store.getViolationsForCommand('id')) {
  show('by id', line, command, encodedCommand);
}

const inB = {filesystem: {allowWrite: ['b']}};
show('one call', await works('echo >a/3', inB), await works('echo >b/3', inB));
for (const custom of [inB, {filesystem: {denyRead: []}}]) {
  show('one call reads', await works('grep text secret', custom));
}
const {argv, env} = await SandboxManager.wrapWithSandboxArgv('echo $A; echo >4', 'sh');
show('argv', await finish(spawn(argv[0], argv.slice(1), {env: {...env, A: 'a'}, cwd: 'a'})));
for (const rest of [['no-such-shell'], ['sh', {}, AbortSignal.abort()]]) {
  show('not wrapped', await SandboxManager.wrapWithSandbox(':', ...rest).catch(String));
}

store.clear();
const answers = [false, true, {allow: false, reason: 'not\n<now>'}, 'yes', true];
for (answer of [...answers.map((each) => () => each), () => Promise.reject(new Error())]) {
  show('asked', await works(web.fetch), questions.splice(0));
}

answer = () => false;
const shell = await startShell();
for (const network of [
  {allowedDomains: [web.address]},
  {allowedDomains: [web.address], deniedDomains: [web.address]},
  {strictAllowlist: true},
]) {
  SandboxManager.updateConfig(configWith({...inB, network}));
  show('running', await works(web.fetch), await shell.tell(web.fetch), questions.splice(0));
}
show('network violations', store.getViolations().map(({line}) => line));
show('old files', await shell.tell('echo >a/5'), await shell.tell('echo >b/5'));
show('new files', await works('echo >a/6'), await works('echo >b/6'));
await shell.end();

store.clear();
SandboxManager.updateConfig(configWith({ignoreViolations}));
await run('echo >7; echo >8; echo >9; : muted');
show('ignored', store.getViolations().map(({line}) => line));

SandboxManager.cleanupAfterCommand();
await SandboxManager.reset();
await showState('reset');
const names = [1, 2, 3, 4, 5, 6, 'kept'].flatMap((name) => [`a/${name}`, `b/${name}`]);
show('files', names.filter(existsSync));
