#include "policy/rules/credential_list.h"

#include "policy/base/json.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/policy.h"

__asm__(".pushsection .rodata\ncredentials_json:\n"
        ".incbin \"policy/rules/credentials.json\"\n.byte 0\n.popsection");
extern const char credentials_json[] __attribute__((visibility("hidden")));

static struct arena texts;
static struct credential_list list;

static void read_stores(const struct json *section)
{
    AUTO_BUFFER struct buffer path = {0};
    struct listed_store store = {.in_agent_folder = strcmp(section->key, "agents") == 0};
    store.is_large = store.in_agent_folder || strcmp(section->key, "applications") == 0;
    for (const struct json *folder = section->first; folder; folder = folder->next) {
        store.folder_length = strlen(folder->key);
        for (const struct json *name = folder->first; name; name = name->next) {
            buffer_truncate(&path, 0);
            buffer_add(&path, folder->key);
            buffer_add_char(&path, '/');
            buffer_add(&path, name->text);
            store.path = arena_string(&texts, path.data);
            *ARRAY_ADD(list.stores) = store;
        }
    }
}

static void read_variables(const struct json *section)
{
    for (const struct json *item = section->first; item; item = item->next) {
        size_t length = strcspn(item->key, "/");
        *ARRAY_ADD(list.variables) = (struct listed_variable){
            arena_bytes(&texts, item->key, length), item->key + length, item->text};
    }
}

static void read_list(void)
{
    const struct json *root;
    struct json_fault fault = {0};
    if (json_parse(&texts, credentials_json, strlen(credentials_json), &root, &fault) < 0)
        abort();
    for (const struct json *section = root->first; section; section = section->next)
        (strcmp(section->key, "variables") == 0 ? read_variables : read_stores)(section);
}

const struct credential_list *credential_list(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_list);
    return &list;
}

const char *credential_list_value(const struct listed_variable *variable)
{
    const char *value = getenv(variable->name);
    /* Tools ignore a relative path in an XDG variable. */
    if (!value || !*value || (value[0] != '/' && text_starts_with(variable->name, "XDG_")))
        return NULL;
    return value;
}

bool credential_list_is_within(const char *path, const char *folder)
{
    return strcmp(folder, "~") == 0 ? path[0] == '~' : path_is_within(path, folder);
}

/*
 * Whether `path` overlaps a store below the list's folder `listed`, which is really at `place`. If
 * `listed` is empty, `place` is itself a store, unless it is the root.
 */
static bool touches_below(const char *path, const char *listed, const char *place)
{
    if (path_is_within(place, path))
        return true;
    if (!path_is_within(path, place))
        return false;
    AUTO_FREE char *usual = text_format("%s%s", listed, place[1] ? path + strlen(place) : path);
    for (size_t i = 0; i < list.stores.count; i++) {
        const char *store = list.stores.items[i].path;
        if (path_is_within(usual, store) || path_is_within(store, usual))
            return true;
    }
    return !*listed && place[1];
}

bool policy_touches_credentials(const char *path, const char *home)
{
    credential_list();
    for (size_t i = 0; i < list.variables.count; i++) {
        const struct listed_variable *variable = &list.variables.items[i];
        const char *value = credential_list_value(variable);
        AUTO_FREE char *place =
            value && value[0] == '/' ? text_format("%s%s", value, variable->suffix) : NULL;
        if (place && touches_below(path, variable->replaces, place))
            return true;
    }
    return touches_below(path, "~", home) || touches_below(path, "", "/");
}
