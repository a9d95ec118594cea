// Runs each line under srt's library, which is set up once, as an agent that embeds srt does.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import process from "node:process";

const [library, settings, ...lines] = process.argv.slice(2);
const { SandboxManager } = await import(library);
await SandboxManager.initialize(JSON.parse(readFileSync(settings, "utf8")));
let status = 0;
for (const line of lines) {
    const wrapped = await SandboxManager.wrapWithSandbox(line);
    [status] = await once(spawn(wrapped, { shell: true, stdio: "inherit" }), "exit");
    SandboxManager.cleanupAfterCommand();
    if (status !== 0) {
        break;
    }
}
await SandboxManager.reset();
process.exit(status ?? 1);
