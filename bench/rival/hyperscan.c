/*
 * The rules as Hyperscan pattern sets: the rival in docs/latency.md. Only the harness loads
 * it.
 *
 * It follows the advice in Hyperscan's manual. It scans in block mode, with scratch space that is
 * allocated once and a database built for this processor. Reads and changes have a database each.
 * Literal rules are anchored, and no pattern asks where its match starts. A glob is reduced to its
 * rarer end where that is possible, and its folder is compared only after a match.
 */
#include "bench/replay/precedence.h"
#include "policy/base/arena.h"
#include "policy/base/buffer.h"
#include "policy/base/complain.h"

#include <ctype.h>
#include <hs/hs.h>
#include <search.h>

enum {
    LEAST_FLOATING_WEIGHT = 2, /* a shorter end would match too often */
};

struct rival_rule {
    struct ranked_rule ranked;
    size_t path_length;
    size_t floating; /* the components that its pattern matches, if that is not anchored; else 0 */
    bool any_depth;  /* they follow a "**" */
};

struct rival {
    struct rival_rule *rules;
    size_t count;
    bool is_isolated, has_throwaway;
    hs_database_t *databases[2]; /* for changes and for reads; NULL if there is no rule */
    hs_scratch_t *scratch;
    struct hsearch_data folders; /* the rules below each folder, for mkdir and symlink */
    struct arena arena;

    struct buffer text; /* the path at hand, with a slash at its end */
    ARRAY(struct hit) hits;
};

static void add_byte(struct buffer *regex, char byte)
{
    buffer_format(regex, "\\x%02x", (unsigned char)byte);
}

/* Adds the class that starts at `at`, and returns its end. NULL if the bracket opens none. */
static const char *add_class(struct buffer *regex, const char *at, const char *end)
{
    bool negated = at[1] == '!' || at[1] == '^';
    const char *first = at + 1 + negated;
    const char *close = end - first > 1 ? memchr(first + 1, ']', (size_t)(end - first - 1)) : NULL;
    if (!close)
        return NULL;
    buffer_add(regex, negated ? "(?-i:[^/" : "(?:[");
    for (at = first; at < close; at++) {
        add_byte(regex, *at);
        if (close - at > 2 && at[1] == '-') {
            buffer_add_char(regex, '-');
            add_byte(regex, *(at += 2));
        }
    }
    buffer_add(regex, "])");
    return close;
}

/* Adds the components of a glob, each with the slash that follows it. */
static void add_glob(struct buffer *regex, const char *at, bool starts_component)
{
    for (const char *end; *at; at = end + (*end == '/'), starts_component = true) {
        end = strchrnul(at, '/');
        if (starts_component && end - at == 2 && at[0] == '*' && at[1] == '*') {
            buffer_add(regex, "(?:.*/)?");
            continue;
        }
        for (const char *close; at < end; at++) {
            if (*at == '*' || *at == '?')
                buffer_add(regex, *at == '*' ? "[^/]*" : "[^/]");
            else if (*at == '[' && (close = add_class(regex, at, end)))
                at = close;
            else
                add_byte(regex, *at);
        }
        buffer_add_char(regex, '/');
    }
}

static size_t count_slashes(const char *text, size_t length)
{
    unsigned count = 0;
    for (size_t i = 0; i < length; i++)
        count += text[i] == '/';
    return count;
}

static void add_regex(struct buffer *regex, struct rival_rule *rule)
{
    const char *glob = rule->ranked.is_glob ? rule->ranked.plain.pattern + 1 : "";
    rule->any_depth = strncmp(glob, "**/", 3) == 0;
    const char *rest = rule->any_depth ? glob + 3 : glob;
    if (rule->ranked.weight >= LEAST_FLOATING_WEIGHT && !strstr(rest, "**")) {
        rule->floating = 1 + count_slashes(rest, strlen(rest));
        bool drops_star = rest[0] == '*' && rest[1] != '/';
        buffer_add(regex, drops_star ? "" : "/");
        add_glob(regex, rest + drops_star, false);
        return;
    }
    buffer_add_char(regex, '^');
    for (size_t i = 0; i < rule->path_length; i++)
        add_byte(regex, rule->ranked.plain.path[i]);
    buffer_add_char(regex, '/');
    add_glob(regex, glob, true);
}

/* NULL if there is no pattern. */
static hs_database_t *compile_set(const char **regexes, const unsigned *flags, const unsigned *ids,
                                  unsigned count, hs_scratch_t **scratch)
{
    hs_database_t *database = NULL;
    hs_compile_error_t *error = NULL;
    if (count && (hs_compile_multi(regexes, flags, ids, count, HS_MODE_BLOCK, NULL, &database,
                                   &error) != HS_SUCCESS ||
                  hs_alloc_scratch(database, scratch) != HS_SUCCESS)) {
        complain("Hyperscan cannot take these rules: %s", error ? error->message : "no memory");
        exit(2);
    }
    return database;
}

static hs_database_t *compile(struct rival *rival, enum access access)
{
    AUTO_ARENA struct arena arena = {0};
    const char **regexes = arena_allocate(&arena, (rival->count + 1) * sizeof(*regexes));
    unsigned *flags = arena_allocate(&arena, (rival->count + 1) * sizeof(*flags));
    unsigned *ids = arena_allocate(&arena, (rival->count + 1) * sizeof(*ids));
    unsigned count = 0;
    for (unsigned i = 0; i < rival->count; i++) {
        struct rival_rule *rule = &rival->rules[i];
        if (!rival->has_throwaway && !precedence_needs(&rule->ranked, access))
            continue;
        AUTO_BUFFER struct buffer regex = {0};
        add_regex(&regex, rule);
        regexes[count] = arena_string(&arena, regex.data);
        flags[count] = HS_FLAG_DOTALL | (rule->ranked.is_deny ? HS_FLAG_CASELESS : 0);
        ids[count++] = i;
    }
    return compile_set(regexes, flags, ids, count, &rival->scratch);
}

/* A key in `folders` is a path, with "e" before it or, in lower case, "f". */
static char *folder_key(struct rival *rival, const char *path, size_t length, bool folds)
{
    buffer_truncate(&rival->text, 0);
    buffer_add_char(&rival->text, folds ? 'f' : 'e');
    buffer_append(&rival->text, path, length);
    for (size_t i = 1; folds && i <= length; i++)
        rival->text.data[i] = (char)tolower((unsigned char)rival->text.data[i]);
    return rival->text.data;
}

static void index_folders(struct rival *rival, const struct rival_rule *rule)
{
    const char *path = rule->ranked.plain.path;
    for (size_t length = 0, depth = 0; length <= rule->path_length; length++) {
        if (length < rule->path_length && path[length] != '/')
            continue;
        struct rules_below noted = {0};
        precedence_note_below(&noted, &rule->ranked, depth++);
        if (!noted.grant && !noted.forbid_symlink)
            continue;
        ENTRY wanted = {folder_key(rival, path, length, rule->ranked.is_deny)}, *found = NULL;
        if (!hsearch_r(wanted, FIND, &found, &rival->folders)) {
            wanted = (ENTRY){arena_bytes(&rival->arena, wanted.key, length + 1),
                             arena_allocate(&rival->arena, sizeof(noted))};
            if (!hsearch_r(wanted, ENTER, &found, &rival->folders))
                abort();
        }
        precedence_note_below(found->data, &rule->ranked, depth - 1);
    }
}

static struct rules_below find_below(struct rival *rival, const char *path, size_t length,
                                     bool folds)
{
    ENTRY *found = NULL;
    hsearch_r((ENTRY){folder_key(rival, path, length, folds)}, FIND, &found, &rival->folders);
    return found ? *(struct rules_below *)found->data : (struct rules_below){0};
}

static void *prepare(const struct plain_rule *rules, size_t count)
{
    struct rival *rival = NEW(struct rival);
    rival->rules = must(calloc(count + 1, sizeof(*rival->rules)));
    rival->count = count;
    size_t folders = 1;
    for (size_t i = 0; i < count; i++) {
        rival->rules[i] = (struct rival_rule){precedence_rank(&rules[i]),
                                              rules[i].path[1] ? strlen(rules[i].path) : 0};
        rival->is_isolated |= rules[i].kind == RULE_IMPLICIT;
        rival->has_throwaway |= rules[i].is_throwaway;
        folders += rival->rules[i].ranked.literal + 1;
    }
    if (!hcreate_r(folders, &rival->folders))
        abort();
    for (size_t i = 0; i < count; i++)
        index_folders(rival, &rival->rules[i]);
    rival->databases[false] = compile(rival, ACCESS_WRITE);
    rival->databases[true] = compile(rival, ACCESS_READ);
    return rival;
}

static int on_match(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                    void *context)
{
    (void)from;
    (void)flags;
    struct rival *rival = context;
    const struct rival_rule *rule = &rival->rules[id];
    const char *text = rival->text.data;
    size_t depth = rule->ranked.is_glob ? count_slashes(text, to) - 1 : rule->ranked.literal;
    size_t least = rule->ranked.literal + rule->floating;
    if (rule->floating && ((rule->any_depth ? depth < least : depth != least) ||
                           (rule->ranked.is_deny ? strncasecmp : strncmp)(
                               text, rule->ranked.plain.path, rule->path_length) != 0 ||
                           text[rule->path_length] != '/'))
        return 0;
    *ARRAY_ADD(rival->hits) = (struct hit){&rule->ranked, depth};
    return 0;
}

static bool allows(const void *state, enum access access, const char *path)
{
    struct rival *rival = (struct rival *)state; /* for its scratch space */
    size_t length = path[1] ? strlen(path) : 0;
    struct findings found = {count_slashes(path, length), .is_isolated = rival->is_isolated};
    if (access == ACCESS_MKDIR || access == ACCESS_SYMLINK)
        found.below = find_below(rival, path, length, false);
    if (access == ACCESS_SYMLINK)
        found.below.forbid_symlink |= find_below(rival, path, length, true).forbid_symlink;

    rival->text.length = rival->hits.count = 0;
    buffer_append(&rival->text, path, length + 1);
    rival->text.data[length] = '/';
    const hs_database_t *database =
        rival->databases[access == ACCESS_READ || access == ACCESS_LIST];
    if (database && hs_scan(database, rival->text.data, (unsigned)length + 1, 0, rival->scratch,
                            on_match, rival) != HS_SUCCESS)
        abort();
    found.hits = rival->hits.items;
    found.count = rival->hits.count;
    return precedence_allows(&found, access);
}

static void release(void *state)
{
    struct rival *rival = state;
    for (size_t i = 0; i < COUNT_OF(rival->databases); i++)
        hs_free_database(rival->databases[i]);
    hs_free_scratch(rival->scratch);
    hdestroy_r(&rival->folders);
    arena_free(&rival->arena);
    buffer_free(&rival->text);
    free(rival->hits.items);
    free(rival->rules);
    free(rival);
}

struct rival_hosts {
    const struct host_rule *rules;
    hs_database_t *database;
    hs_scratch_t *scratch;
    int port; /* of the question at hand */
    bool allow;
};

static void *prepare_hosts(const struct host_rule *rules, size_t count)
{
    AUTO_ARENA struct arena arena = {0};
    const char **regexes = arena_allocate(&arena, (count + 1) * sizeof(*regexes));
    unsigned *ids = arena_allocate(&arena, (count + 1) * sizeof(*ids));
    for (unsigned i = 0; i < count; i++) {
        AUTO_BUFFER struct buffer regex = {0};
        const char *at = rules[i].pattern;
        buffer_add(&regex, *at != '*' ? "^" : at[1] ? "" : ".");
        for (at += *at == '*'; *at; at++) {
            if (*at == '*')
                buffer_add(&regex, ".*");
            else
                add_byte(&regex, *at);
        }
        buffer_add(&regex, "\\z");
        regexes[i] = arena_string(&arena, regex.data);
        ids[i] = i;
    }
    struct rival_hosts *hosts = NEW(struct rival_hosts);
    hosts->rules = rules;
    hosts->database = compile_set(regexes, NULL, ids, (unsigned)count, &hosts->scratch);
    return hosts;
}

/* A deny ends the scan. */
static int on_host_match(unsigned id, unsigned long long from, unsigned long long to,
                         unsigned flags, void *context)
{
    (void)from;
    (void)to;
    (void)flags;
    struct rival_hosts *hosts = context;
    const struct host_rule *rule = &hosts->rules[id];
    if (rule->port && rule->port != hosts->port && !(rule->allow && hosts->port == POLICY_ANY_PORT))
        return 0;
    hosts->allow = rule->allow;
    return !rule->allow;
}

static bool allows_host(const void *state, const char *name, int port)
{
    struct rival_hosts *hosts = (struct rival_hosts *)state;
    hosts->port = port;
    hosts->allow = false;
    hs_error_t error = hosts->database ? hs_scan(hosts->database, name, (unsigned)strlen(name), 0,
                                                 hosts->scratch, on_host_match, hosts)
                                       : HS_SUCCESS;
    if (error != HS_SUCCESS && error != HS_SCAN_TERMINATED)
        abort();
    return hosts->allow;
}

static void release_hosts(void *state)
{
    struct rival_hosts *hosts = state;
    hs_free_database(hosts->database);
    hs_free_scratch(hosts->scratch);
    free(hosts);
}

const struct evaluator evaluator = {"hyperscan", prepare, allows, release};
const struct host_evaluator host_evaluator = {prepare_hosts, allows_host, release_hosts};
