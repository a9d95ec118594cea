/* The list of presets. */
#include "policy/presets/agents.h"
#include "policy/presets/internal.h"

#define EMBED(symbol, file)                                               \
    __asm__(".pushsection .rodata\n" #symbol ":\n"                        \
            ".incbin \"policy/presets/" file "\"\n.byte 0\n.popsection"); \
    extern const char symbol[] __attribute__((visibility("hidden"))) /* NOLINT */

EMBED(preset_npm, "npm.json");
EMBED(preset_python, "python.json");
EMBED(preset_cargo, "cargo.json");
EMBED(preset_go, "go.json");
EMBED(preset_java, "java.json");
EMBED(preset_github, "github.json");
EMBED(preset_xdg, "xdg.json");
EMBED(preset_corepack, "corepack.json");
EMBED(preset_pnpm, "pnpm.json");
EMBED(preset_yarn, "yarn.json");
EMBED(preset_bun, "bun.json");
EMBED(preset_playwright, "playwright.json");
EMBED(preset_pre_commit, "pre-commit.json");
EMBED(preset_conda, "conda.json");
EMBED(preset_ruby, "ruby.json");
EMBED(preset_composer, "composer.json");
EMBED(preset_dotnet, "dotnet.json");
EMBED(preset_gitlab, "gitlab.json");
EMBED(preset_claude_code, "claude-code.json");
EMBED(preset_codex, "codex.json");
EMBED(preset_gemini, "gemini.json");
EMBED(preset_opencode, "opencode-cli.json"); /* "opencode.json" is a protected name */

const struct preset preset_cache_home = {"xdg", "xdg", preset_xdg};

const struct preset presets[] = {
    {"npm", "npm", preset_npm},
    {"pip", "python", preset_python},
    {"uv", "python", preset_python},
    {"cargo", "cargo", preset_cargo},
    {"go", "go", preset_go},
    {"maven", "java", preset_java},
    {"gradle", "java", preset_java},
    {"github", "github", preset_github},
    {"claude-code", "claude-code", preset_claude_code},
    {"codex", "codex", preset_codex},
    {"gemini", "gemini", preset_gemini},
    {"opencode", "opencode", preset_opencode},
    {"pnpm", "pnpm", preset_pnpm},
    {"yarn", "yarn", preset_yarn},
    {"bun", "bun", preset_bun},
    {"corepack", "corepack", preset_corepack},
    {"conda", "conda", preset_conda},
    {"rubygems", "ruby", preset_ruby},
    {"bundler", "ruby", preset_ruby},
    {"composer", "composer", preset_composer},
    {"dotnet", "dotnet", preset_dotnet},
    {"playwright", "playwright", preset_playwright},
    {"pre-commit", "pre-commit", preset_pre_commit},
    {"prek", "pre-commit", preset_pre_commit},
    {"gitlab", "gitlab", preset_gitlab},
    {"ssh-agent", "ssh-agent", NULL, ssh_agent_add, ssh_agent_covers},
    {"gpg", "gpg", NULL, gpg_add, gpg_covers},
    {"auto", "auto"},
    {0},
};

_Static_assert(COUNT_OF(presets) - 1 <= 32, "a set of presets is a uint32_t");
