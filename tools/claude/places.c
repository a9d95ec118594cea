#include "tools/claude/places.h"

#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "tools/cli/folders.h"
#include "tools/cli/user_file.h"

void places_free(struct claude_places *places)
{
    free((char *)places->root);
    free((char *)places->user_folder);
    free((char *)places->state_folder);
}

void places_free_builder(struct policy_builder **builder)
{
    policy_builder_free(*builder);
}

/* A relative path would lead elsewhere after each `cd`. */
static int read_variable(const char *name, const char **path)
{
    const char *value = getenv(name);
    if (value && *value && *value != '/') {
        complain("%s is \"%s\"; make it an absolute path", name, value);
        return -EINVAL;
    }
    if (value && *value)
        *path = value;
    return 0;
}

int places_find(struct claude_places *places, const char *root)
{
    const char *config = NULL;
    if (read_variable("CLAUDE_CONFIG_DIR", &config) < 0 ||
        (!root && read_variable("CLAUDE_PROJECT_DIR", &root) < 0))
        return -EINVAL;
    if (!(places->root = realpath(root ?: ".", NULL))) {
        int error = last_error();
        complain("cannot find the project's root, %s: %s", root ?: ".", strerror(-error));
        return error;
    }
    const char *home = folders_home();
    places->user_folder = config ? copy_string(config)
                          : home ? text_format("%s/.claude", home)
                                 : NULL;
    places->state_folder = folders_state();
    places->managed_folder = CLAUDE_MANAGED_FOLDER;
    return 0;
}

int places_need_state(const struct claude_places *places)
{
    if (places->state_folder)
        return 0;
    complain("there is no folder for stile's records; set HOME to an absolute path");
    return -ENOENT;
}

char *places_cache(void)
{
    if (!getenv("XDG_CACHE_HOME") || claude_was_set_before("XDG_CACHE_HOME"))
        return folders_cache();
    return folders_home() ? text_format("%s/.cache/stile", folders_home()) : NULL;
}

int places_read(const struct claude_places *places, enum claude_trust trust,
                struct policy_builder **builder)
{
    *builder = policy_builder_new(places->root, folders_home());
    int error = claude_begin(*builder, places, trust) ?: claude_finish(*builder);
    if (error < 0)
        complain("%s", policy_builder_error(*builder));
    return error;
}

static int fill_record(struct buffer *contents, void *context)
{
    const struct buffer *record = context;
    buffer_truncate(contents, 0);
    buffer_append(contents, record->data, record->length);
    return 0;
}

int places_write_record(const char *path, const struct buffer *record)
{
    return user_file_edit(path, fill_record, (void *)record);
}
