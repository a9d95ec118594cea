#include "tools/session/options.h"

#include "policy/base/complain.h"
#include "policy/base/quantity.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

static int set_owner(void *target, const struct option_spec *spec, const char *value)
{
    int64_t pid = 0;
    if (quantity_parse_count(value, &pid) < 0 || pid < 1 || pid > INT_MAX) {
        complain("%s takes a process id, not \"%s\"", spec->name, value);
        return -EINVAL;
    }
    ((struct run_options *)target)->session.owner = (int)pid;
    return 0;
}

static int set_join_folder(void *target, const struct option_spec *spec, const char *value)
{
    if (value[0] != '/') {
        complain("%s takes the absolute path of a folder of sessions, not \"%s\"", spec->name,
                 value);
        return -EINVAL;
    }
    ((struct run_options *)target)->session.join_folder = value;
    return 0;
}

static int set_label(void *target, const struct option_spec *spec, const char *value)
{
    if (!*value || strlen(value) > RUN_MAX_LABEL) {
        complain("%s takes a text of 1 to %d bytes", spec->name, RUN_MAX_LABEL);
        return -EINVAL;
    }
    ((struct run_options *)target)->command.label = value;
    return 0;
}

const struct option_spec session_option_specs[] = {
    {0, "--owner", "PID", "end the new session when that process ends", set_owner},
    {0, "--join", "FOLDER", "use only a live session in that folder, as it is", set_join_folder},
    {0, "--label", "TEXT", "name the command on the session's control descriptors", set_label},
    {0, "--no-background", NULL, "end what the command leaves running",
     OPTION_FLAG(struct run_options, command.ends_background)},
    {0},
};

int session_options_check(const struct run_options *options)
{
    const char *given = options->session.owner             ? "--owner"
                        : options->session.join_folder     ? "--join"
                        : options->command.label           ? "--label"
                        : options->command.ends_background ? "--no-background"
                                                           : NULL;
    if (!given || options->session.name)
        return 0;
    complain("%s needs --session", given);
    return -EINVAL;
}
