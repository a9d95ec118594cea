// Runs two commands that may write only in ./out, and shows what was refused.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {SandboxManager} from '@anthropic-ai/sandbox-runtime';

await SandboxManager.initialize(
  {
    filesystem: {allowWrite: ['out'], denyWrite: [], denyRead: ['~/.ssh']},
    network: {allowedDomains: [], deniedDomains: []},
  },
  async ({host}) => ({allow: false, reason: `${host} is not needed here`}),
  true,
);

for (const command of ['mkdir -p out && echo hello >out/greeting', 'echo hello >greeting']) {
  const line = await SandboxManager.wrapWithSandbox(command);
  const child = spawn(line, {shell: true, stdio: 'ignore'});
  const [status] = await once(child, 'close');
  console.log(SandboxManager.annotateStderrWithSandboxFailures(command, `${command}: ${status}`));
}

await SandboxManager.reset();
