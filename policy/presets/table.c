/* The list of presets. */
#include "policy/presets/presets.h"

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
EMBED(preset_claude_code, "claude-code.json");
EMBED(preset_codex, "codex.json");
EMBED(preset_gemini, "gemini.json");
EMBED(preset_opencode, "opencode-cli.json"); /* "opencode.json" is a protected name */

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
    {0},
};

_Static_assert(COUNT_OF(presets) - 1 <= 32, "a set of presets is a uint32_t");
