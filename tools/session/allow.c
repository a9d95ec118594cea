/* `stile allow`: one more grant for a live session. The session's supervisor judges it. */
#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/options.h"
#include "tools/session/client.h"
#include "tools/session/registry.h"

static const char synopsis[] =
    "Usage: stile allow --session NAME read|write PATH\n"
    "       stile allow --session NAME connect HOST[:PORT]\n"
    "\n"
    "From outside the sandbox: adds one grant to a live session. It holds at once, also for\n"
    "commands that are running, and until the session ends. Denies, managed settings and\n"
    "protected names still win.\n";

static const char examples[] =
    "Examples:\n"
    "  stile allow --session day write ~/notes\n"
    "  stile allow --session day connect registry.npmjs.org\n"
    "\n"
    "The exit status is 0, or 1 if the grant would not work, or 125 for any other failure.\n";

static int set_name(void *name, const struct option_spec *spec, const char *value)
{
    (void)spec;
    *(const char **)name = value;
    return session_check_name(value);
}

static const struct option_spec specs[] = {
    {0, "--session", "NAME", "the session, as 'stile session list' shows it", set_name},
    {0},
};

/* NULL, after saying why, if the working directory is needed and has gone. */
static char *make_absolute(const char *path)
{
    if (path[0] == '~' && (!path[1] || path[1] == '/') && folders_home())
        return text_format("%s%s", folders_home(), path + 1);
    AUTO_FREE char *cwd = path[0] == '/' ? copy_string("/") : getcwd(NULL, 0);
    if (!cwd)
        complain("cannot find the working directory: %s", strerror(errno));
    return cwd ? path_absolute(cwd, path) : NULL;
}

int command_allow(char **words)
{
    const char *name = NULL;
    const struct option_group groups[] = {{"Options", specs, (void *)&name}, {0}};
    int result = options_parse(&(struct usage){"allow", synopsis, examples, groups}, &words);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    bool is_path = words[0] && (strcmp(words[0], "read") == 0 || strcmp(words[0], "write") == 0);
    bool is_host = words[0] && strcmp(words[0], "connect") == 0;
    if (!name || (!is_path && !is_host) || !words[1] || !words[1][0] || words[2]) {
        complain("allow takes --session NAME, and then 'read PATH', 'write PATH' or "
                 "'connect HOST'");
        return RUN_STATUS_FAILED;
    }
    AUTO_FREE char *target = is_path ? make_absolute(words[1]) : copy_string(words[1]);
    return target ? session_request(name, REQUEST_ALLOW, (char *[]){words[0], target, NULL})
                  : RUN_STATUS_FAILED;
}
