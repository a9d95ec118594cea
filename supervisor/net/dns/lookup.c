#include "supervisor/net/dns/lookup.h"

#include "policy/base/clock.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/net/domain.h"
#include "supervisor/hosts/hosts.h"
#include "supervisor/net/dns/file_stamp.h"

#include <ctype.h>
#include <fcntl.h>

enum {
    MAX_RECENT = 256,
    MAX_DEFERRED = 64,
    DEFER_MS = 250,
    MAX_RESOLV_CONF_SIZE = 1 << 20,
};

/* A refused name with a search suffix. It is logged late, as the bare name may be asked next. */
struct deferred_refusal {
    char *name;
    char *exe;
    pid_t pid;
    const struct rule *rule;
    int64_t due_ms;
};

struct lookups {
    struct session *session;
    struct file_stamp resolv_conf;
    struct buffer suffixes;
    bool tries_suffixes_first; /* also for a name with a dot */
    char host_name[HOST_NAME_MAX + 1];
    char *recent[MAX_RECENT]; /* a ring of refused names */
    size_t recent_next;
    struct deferred_refusal deferred[MAX_DEFERRED]; /* oldest first */
    size_t deferred_count;
};

static void add_suffixes(const char *line, struct buffer *list)
{
    for (size_t length;; line += length) {
        line += strspn(line, " \t\r.");
        if (!(length = strcspn(line, " \t\r\n#;")))
            return;
        for (size_t i = 0; i < length - (line[length - 1] == '.'); i++)
            buffer_add_char(list, (char)tolower((unsigned char)line[i]));
        buffer_add_char(list, '\0');
    }
}

void lookups_parse_suffixes(const char *text, struct buffer *list)
{
    size_t start = list->length;
    while (*text) {
        if ((text_starts_with(text, "search") || text_starts_with(text, "domain")) &&
            (text[6] == ' ' || text[6] == '\t')) {
            if (list->length > start)
                buffer_truncate(list, start); /* the last such line wins */
            add_suffixes(text + 6, list);
        }
        text += strcspn(text, "\n");
        text += *text == '\n';
    }
}

/* The sources that glibc takes its list from, in its order. */
static void gather_suffixes(struct buffer *resolv_conf, struct buffer *list)
{
    const char *from_environment = getenv("LOCALDOMAIN");
    (void)buffer_read_file(resolv_conf, AT_FDCWD, "/etc/resolv.conf", MAX_RESOLV_CONF_SIZE);
    if (from_environment)
        add_suffixes(from_environment, list);
    else
        lookups_parse_suffixes(buffer_text(resolv_conf), list);
    char host_name[HOST_NAME_MAX + 1] = "";
    if (list->length == 0 && gethostname(host_name, sizeof(host_name) - 1) == 0)
        add_suffixes(strchrnul(host_name, '.'), list);
}

void lookups_read_suffixes(struct buffer *list)
{
    AUTO_BUFFER struct buffer text = {0};
    gather_suffixes(&text, list);
}

struct lookups *lookups_new(struct session *session)
{
    struct lookups *lookups = NEW(struct lookups);
    lookups->session = session;
    return lookups;
}

static void follow_resolv_conf(struct lookups *lookups)
{
    if (!file_stamp_renew(&lookups->resolv_conf, "/etc/resolv.conf"))
        return;
    gethostname(lookups->host_name, sizeof(lookups->host_name) - 1);
    buffer_free(&lookups->suffixes);

    AUTO_BUFFER struct buffer text = {0};
    gather_suffixes(&text, &lookups->suffixes);
    const char *dots =
        strstr(getenv("RES_OPTIONS") ?: "", "ndots:") ?: strstr(buffer_text(&text), "ndots:");
    lookups->tries_suffixes_first = dots && strtol(dots + strlen("ndots:"), NULL, 10) > 1;
}

/* Steps through the suffixes from `*at` 0, and returns `name` without the next one that it has. */
static char *next_base(const struct lookups *lookups, const char *name, size_t *at)
{
    size_t length = strlen(name);
    while (*at < lookups->suffixes.length) {
        const char *suffix = lookups->suffixes.data + *at;
        size_t cut = strlen(suffix) + 1;
        *at += cut;
        if (length > cut && name[length - cut] == '.' && text_ends_with(name, suffix))
            return must(strndup(name, length - cut));
    }
    return NULL;
}

static bool was_refused(const struct lookups *lookups, const char *name)
{
    for (size_t i = 0; i < MAX_RECENT && lookups->recent[i]; i++)
        if (strcmp(lookups->recent[i], name) == 0)
            return true;
    return false;
}

static bool is_allowed(const struct lookups *lookups, const char *name)
{
    return hosts_check_name(lookups->session, name, POLICY_ANY_PORT).allow;
}

/*
 * What programs look up by themselves: reverse names, this machine, and a judged name's services.
 */
static bool is_routine(const struct lookups *lookups, const char *name)
{
    if (text_ends_with(name, ".arpa") || strcmp(name, ".") == 0 || strcmp(name, "localhost") == 0 ||
        strcasecmp(name, lookups->host_name) == 0)
        return true;
    const char *host = name;
    while (host[0] == '_' && strchr(host, '.'))
        host = strchr(host, '.') + 1;
    return host != name && (is_allowed(lookups, host) || was_refused(lookups, host));
}

static bool is_variant(const struct lookups *lookups, const char *name)
{
    for (size_t at = 0;;) {
        AUTO_FREE char *base = next_base(lookups, name, &at);
        if (!base)
            return false;
        if (was_refused(lookups, base) || (strchr(base, '.') && is_allowed(lookups, base)))
            return true;
    }
}

static int record(struct lookups *lookups, const struct actor *actor, const char *name,
                  struct verdict verdict)
{
    bool routine = !verdict.allow && (is_routine(lookups, name) || is_variant(lookups, name));
    struct event event = {.op = OP_RESOLVE, .verdict = verdict, .host = name, .routine = routine};
    return report_event_by(lookups->session, actor, &event);
}

static void record_oldest(struct lookups *lookups)
{
    struct deferred_refusal *deferred = lookups->deferred;
    record(lookups, &(struct actor){deferred->pid, deferred->exe}, deferred->name,
           (struct verdict){false, deferred->rule});
    free(deferred->name);
    free(deferred->exe);
    memmove(deferred, deferred + 1, --lookups->deferred_count * sizeof(*deferred));
}

static void refuse(struct lookups *lookups, const struct actor *actor, const char *name,
                   const struct rule *rule)
{
    if (!was_refused(lookups, name)) {
        char **slot = &lookups->recent[lookups->recent_next++ % MAX_RECENT];
        free(*slot);
        *slot = copy_string(name);
    }

    AUTO_FREE char *base = next_base(lookups, name, &(size_t){0});
    if (!base || is_variant(lookups, name)) {
        record(lookups, actor, name, (struct verdict){false, rule});
        return;
    }
    if (lookups->deferred_count == MAX_DEFERRED)
        record_oldest(lookups);
    lookups->deferred[lookups->deferred_count++] = (struct deferred_refusal){
        copy_string(name), copy_string(actor->exe), actor->pid, rule, clock_ms() + DEFER_MS};
}

/*
 * A name that the resolver suffixed must not resolve, or the user is asked about one nobody typed.
 */
static bool is_worth_asking(const struct lookups *lookups, const char *name)
{
    AUTO_FREE char *base = next_base(lookups, name, &(size_t){0});
    return domain_is_name(name) && !is_routine(lookups, name) && !is_variant(lookups, name) &&
           !(base && strchr(base, '.') && lookups->tries_suffixes_first);
}

char *lookups_judge(struct lookups *lookups, const struct actor *actor,
                    const struct dns_query *query, bool *will_ask)
{
    struct session *session = lookups->session;
    follow_resolv_conf(lookups);
    struct verdict verdict = {false, BUILTIN(NOT_A_HOST_NAME)};
    if (query->is_host_name)
        verdict = hosts_check_name(session, query->name, POLICY_ANY_PORT);
    AUTO_FREE char *name = copy_string(query->name);

    /* An allowed name without a dot can only mean that name under a search suffix. */
    for (size_t at = 0;
         query->is_host_name && !verdict.allow && verdict.rule->kind == RULE_IMPLICIT;) {
        AUTO_FREE char *base = next_base(lookups, query->name, &at);
        if (!base)
            break;
        if (!strchr(base, '.') && strcmp(base, "localhost") != 0 && is_allowed(lookups, base)) {
            verdict = hosts_check_name(session, base, POLICY_ANY_PORT);
            free(name);
            name = TAKE(base);
        }
    }

    *will_ask = hosts_can_ask(session, verdict) && is_worth_asking(lookups, name);
    if (*will_ask) {
        struct event event = {.op = OP_RESOLVE,
                              .verdict = verdict,
                              .host = name,
                              .routine = true,
                              .detail = "it has a made-up address, and a connect will ask"};
        return report_event_by(session, actor, &event) < 0 ? NULL : TAKE(name);
    }
    if (!verdict.allow) {
        refuse(lookups, actor, query->name, verdict.rule);
        return NULL;
    }
    return record(lookups, actor, query->name, verdict) < 0 ? NULL : TAKE(name);
}

int lookups_flush(struct lookups *lookups)
{
    int64_t now = clock_ms();
    while (lookups->deferred_count && lookups->deferred[0].due_ms <= now)
        record_oldest(lookups);
    return lookups->deferred_count ? (int)(lookups->deferred[0].due_ms - now) : -1;
}

void lookups_free(struct lookups *lookups)
{
    while (lookups->deferred_count)
        record_oldest(lookups);
    for (size_t i = 0; i < MAX_RECENT; i++)
        free(lookups->recent[i]);
    buffer_free(&lookups->suffixes);
    free(lookups);
}
