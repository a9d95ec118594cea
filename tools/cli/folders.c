#include "tools/cli/folders.h"

#include "policy/base/text.h"
#include "policy/presets/presets.h"

#include <pwd.h>

const char *folders_home(void)
{
    const char *home = getenv("HOME");
    if (home && home[0] == '/')
        return home;
    const struct passwd *user = getpwuid(getuid());
    return user && user->pw_dir[0] == '/' ? user->pw_dir : NULL;
}

/* stile's folder in an XDG base directory. The XDG standard says to ignore a relative value. */
static char *own_folder(const char *variable, const char *fallback)
{
    const char *base = preset_getenv(variable);
    if (base && base[0] == '/')
        return text_format("%s/stile", base);
    const char *home = folders_home();
    return home ? text_format("%s/%s/stile", home, fallback) : NULL;
}

char *folders_config(void)
{
    return own_folder("XDG_CONFIG_HOME", ".config");
}

char *folders_state(void)
{
    return own_folder("XDG_STATE_HOME", ".local/state");
}

char *folders_cache(void)
{
    return own_folder("XDG_CACHE_HOME", ".cache");
}

char *folders_user_settings(void)
{
    AUTO_FREE char *folder = folders_config();
    return folder ? text_format("%s/settings.json", folder) : NULL;
}
