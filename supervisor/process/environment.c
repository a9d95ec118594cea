#include "supervisor/process/environment.h"

#include "policy/base/text.h"
#include "policy/presets/presets.h"
#include "policy/rules/variables.h"

#include <sys/stat.h>

static const char home_prefix[] = "HOME=";

/* Like the environment itself, these belong to the process. */
static char **first_entries;
static char *private_home; /* as an entry */

__attribute__((constructor)) static void note_first_entries(void)
{
    ARRAY(char *) list = {0};
    for (char **entry = environ; entry && *entry; entry++)
        *ARRAY_ADD(list) = *entry;
    *ARRAY_ADD(list) = NULL;
    first_entries = list.items;
}

static bool holds(char *const *list, const char *entry)
{
    while (*list && *list != entry)
        list++;
    return *list;
}

/* setenv makes a new string, even for the value that a variable had. */
bool environment_is_own(const char *entry)
{
    return !holds(first_entries, entry) && holds(environ, entry);
}

int environment_prepare(struct session *session)
{
    if (policy_switches(session->policy)->isolate) {
        private_home = text_format("%s%s/.home", home_prefix, session->tmpdir);
        const char *home = private_home + strlen(home_prefix);
        if (mkdir(home, S_IRWXU) < 0)
            return last_error();
        preset_place_caches(home);
    }
    const char *name = session->options->name;
    return errno_of(setenv("TMPDIR", session->tmpdir, 1) ?: setenv("STILE_RUN", session->id, 1) ?:
                    name ? setenv("STILE_SESSION", name, 1) : unsetenv("STILE_SESSION"));
}

static bool passes(const struct policy *policy, const char *entry)
{
    const struct policy_switches *switches = policy_switches(policy);
    if (variables_is_denied(policy, entry) || variables_replacement(policy, entry))
        return false;
    return !(switches->isolate || switches->clear_env) || variables_is_kept(policy, entry) ||
           environment_is_own(entry);
}

char **environment_make(const struct session *session, char *const *given, size_t kept)
{
    const struct policy *policy = session->policy;
    ARRAY(char *) list = {0};
    for (size_t i = 0; given && given[i]; i++) {
        if (i < kept || passes(policy, given[i]))
            *ARRAY_ADD(list) = given[i];
    }
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const char *entry = variables_set_by(policy, i);
        if (entry && !variables_is_denied(policy, entry))
            *ARRAY_ADD(list) = (char *)entry;
    }
    bool needs_home = private_home && !variables_is_denied(policy, private_home);
    for (size_t i = kept; i < list.count; i++)
        needs_home = needs_home && !text_starts_with(list.items[i], home_prefix);
    if (needs_home)
        *ARRAY_ADD(list) = private_home;
    *ARRAY_ADD(list) = NULL;
    return list.items;
}
