#include "policy/rules/credential_list.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/match/glob.h"
#include "policy/policy.h"

__asm__(
    ".pushsection .rodata\n.globl credentials_json\n.hidden credentials_json\ncredentials_json:\n"
    ".incbin \"policy/rules/credentials.json\"\n.byte 0\n.popsection");
extern const char credentials_json[] __attribute__((visibility("hidden")));

static struct arena texts;
static struct credential_list list;

/* The next string of the list, or one without data at its end. `depth` counts open brackets. */
static struct span next_string(const char **at, int *depth)
{
    for (const char *next = *at; *next; next++) {
        if (*next == '"') {
            *at = strchr(next + 1, '"') + 1;
            return (struct span){next + 1, (size_t)(*at - next) - 2};
        }
        if (*next == '/')
            next = strchr(next, '\n');
        *depth += (*next == '{' || *next == '[') - (*next == '}' || *next == ']');
    }
    return (struct span){0};
}

static bool is_word(struct span text, const char *word)
{
    return text.length == strlen(word) && memcmp(text.data, word, text.length) == 0;
}

static void add_store(struct span section, struct span folder, struct span name)
{
    char *path = arena_allocate(&texts, folder.length + name.length + 2);
    char *slash = mempcpy(path, folder.data, folder.length);
    *slash = '/';
    memcpy(slash + 1, name.data, name.length);
    bool in_agent_folder = is_word(section, "agents");
    *ARRAY_ADD(list.stores) = (struct listed_store){
        path, folder.length, in_agent_folder, in_agent_folder || is_word(section, "applications")};
}

static void add_variable(struct span key, struct span value)
{
    size_t length = strcspn(key.data, "/\"");
    *ARRAY_ADD(list.variables) =
        (struct listed_variable){arena_bytes(&texts, key.data, length),
                                 arena_bytes(&texts, key.data + length, key.length - length),
                                 arena_bytes(&texts, value.data, value.length)};
}

/*
 * Every run reads the list, and json_parse would build a tree of it first. The list has no escapes,
 * and tests/unit/test_credential_list.c checks that both find the same in it.
 */
static void read_list(void)
{
    const char *at = credentials_json;
    struct span section = {"", 0};
    struct span folder = section;
    int depth = 0;
    for (struct span text; (text = next_string(&at, &depth)).data;) {
        if (depth == 1)
            section = text;
        else if (is_word(section, "variables"))
            add_variable(text, next_string(&at, &depth));
        else if (depth == 2)
            folder = text;
        else
            add_store(section, folder, text);
    }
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
