#include "policy/verdict/requests.h"

#include "policy/builtin/rules.h"
#include "policy/match/compiled.h"
#include "policy/net/url.h"

#include <ctype.h>

enum {
    MAX_HOSTS = 3, /* the fields of a request_place */
};

static const char *const override_headers[] = {
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
};

/* One name or address of a place. */
struct host {
    struct domain domain;
    bool skips_star; /* "*" has been judged on the name, and does not apply again to its address */
};

struct hosts {
    struct host at[MAX_HOSTS];
    size_t count;
};

/* What the rules need to know of a request. */
struct facts {
    bool is_write;
    bool is_clear; /* the path has one reading; if not, ignore the next two
                    */
    struct span path;
    struct span bare_path; /* as some servers read it: without ";parameters" */
};

bool verdict_is_header(const char *name, size_t length, const char *known)
{
    size_t same = 0;
    while (same < length && known[same] &&
           known[same] == (name[same] == '_' ? '-' : tolower((unsigned char)name[same])))
        same++;
    return same == length && !known[same];
}

bool verdict_is_override_header(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(override_headers); i++)
        if (verdict_is_header(name, length, override_headers[i]))
            return true;
    return false;
}

bool verdict_has_request_rules(const struct policy *policy)
{
    for (size_t i = 0; i < policy->hosts.urls.count; i++)
        if (policy->hosts.urls.items[i].rule->kind != RULE_DOWNLOAD_POST)
            return true;
    return policy->switches.download_only;
}

/* False if a field is no single name or address, or if all are missing. */
static bool read_hosts(const struct request_place *place, struct hosts *hosts)
{
    const char *texts[MAX_HOSTS] = {place->host, place->server, place->address};
    hosts->count = 0;
    for (size_t i = 0; i < MAX_HOSTS; i++) {
        if (!texts[i] || !*texts[i])
            continue;
        struct host *host = &hosts->at[hosts->count];
        AUTO_BUFFER struct buffer why = {0};
        if (strpbrk(texts[i], "*/") || domain_parse(texts[i], &host->domain, &why) < 0 ||
            host->domain.port)
            return false;
        host->domain.port = place->port;
        host->skips_star = hosts->count++ > 0 && i == MAX_HOSTS - 1;
    }
    return hosts->count > 0;
}

static bool names(const struct url_entry *entry, const struct host *host)
{
    return !(host->skips_star && entry->domain.form == DOMAIN_EVERYTHING) &&
           url_entry_has_host(entry, &host->domain);
}

/* An allow or an exception must cover both readings of the path. */
static bool opens(const struct url_entry *entry, const struct facts *facts)
{
    return !*entry->glob || (facts->is_clear && url_glob_covers(entry->glob, false, facts->path) &&
                             url_glob_covers(entry->glob, false, facts->bare_path));
}

static bool closes(const struct url_entry *entry, const struct facts *facts)
{
    return !*entry->glob || url_glob_covers(entry->glob, true, facts->path) ||
           url_glob_covers(entry->glob, true, facts->bare_path);
}

static bool is_excepted(const struct url_entry *entry, const struct host *host,
                        const struct facts *facts)
{
    while ((entry = entry->next))
        if (url_entry_has_host(entry, &host->domain) && opens(entry, facts))
            return true;
    return false;
}

static struct verdict judge_host(const struct policy *policy, const struct host *host,
                                 const struct facts *facts)
{
    const struct rule *allow = NULL;
    bool has_allows = false, has_paths = false;
    for (size_t i = 0; i < policy->hosts.urls.count; i++) {
        const struct url_entry *entry = policy->hosts.urls.items[i].entry;
        const struct rule *rule = policy->hosts.urls.items[i].rule;
        if (rule->kind == RULE_DOWNLOAD_POST || !names(entry, host))
            continue;
        if (url_rule_allows(rule->kind)) {
            has_allows = true;
            has_paths |= *entry->glob != '\0';
            if (!allow && (rule->kind == RULE_ALLOW_URL_WRITE || !facts->is_write) &&
                opens(entry, facts))
                allow = rule;
        } else if ((rule->kind == RULE_DENY_URL_READ || facts->is_write) &&
                   !is_excepted(entry, host, facts)) {
            if (*entry->glob && !facts->is_clear)
                return (struct verdict){false, BUILTIN(AMBIGUOUS_PATH)};
            if (closes(entry, facts))
                return (struct verdict){false, rule};
        }
    }
    if (allow || !has_allows)
        return (struct verdict){true, allow ?: BUILTIN(NO_REQUEST_RULE)};
    if (has_paths && !facts->is_clear)
        return (struct verdict){false, BUILTIN(AMBIGUOUS_PATH)};
    return (struct verdict){false, facts->is_write ? BUILTIN(URL_NOT_WRITABLE)
                                                   : BUILTIN(URL_NOT_READABLE)};
}

/*
 * A listed POST must be spelled plainly. With an escaped slash or a query, a request to another
 * part of the server's interface could be made to end like the listed one.
 */
static const struct rule *find_download_post(const struct policy *policy, const struct host *host,
                                             const struct request *request,
                                             const struct facts *facts)
{
    if (strcmp(request->method, "POST") != 0 || request->has_override || request->is_upgrade ||
        strpbrk(request->target, "%?;"))
        return NULL;
    for (size_t i = 0; i < policy->hosts.urls.count; i++) {
        const struct url_rule *listed = &policy->hosts.urls.items[i];
        if (listed->rule->kind == RULE_DOWNLOAD_POST && names(listed->entry, host) &&
            facts->is_clear && opens(listed->entry, facts) &&
            !is_excepted(listed->entry, host, facts))
            return listed->rule;
    }
    return NULL;
}

static struct verdict judge_download(const struct policy *policy, const struct hosts *hosts,
                                     const struct request *request, const struct facts *facts)
{
    /* A push starts with a GET. Refusing that one stops git before it asks for a password. */
    if (!facts->is_write)
        return (struct verdict){!url_query_has(request->target, "service=git-receive-pack"),
                                BUILTIN(DOWNLOAD_ONLY)};
    const struct rule *listed = NULL;
    for (size_t i = 0; i < hosts->count && !hosts->at[i].skips_star; i++)
        if (!(listed = find_download_post(policy, &hosts->at[i], request, facts)))
            break;
    return (struct verdict){listed != NULL, listed ?: BUILTIN(DOWNLOAD_ONLY)};
}

struct verdict verdict_request(const struct policy *policy, const struct request *request)
{
    struct verdict verdict = {true, BUILTIN(NO_REQUEST_RULE)};
    struct hosts hosts;
    if (!verdict_has_request_rules(policy))
        return verdict;
    if (!read_hosts(&request->place, &hosts))
        return (struct verdict){false, BUILTIN(NOT_A_HOST_NAME)};

    AUTO_BUFFER struct buffer path = {0};
    bool only_fetches = strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
    struct facts facts = {
        .is_write =
            !only_fetches || request->has_body || request->has_override || request->is_upgrade,
        .is_clear = url_read_path(request->target, &path),
    };
    facts.path = (struct span){buffer_text(&path), path.length};
    facts.bare_path = (struct span){facts.path.data, strcspn(facts.path.data, ";")};

    for (size_t i = 0; i < hosts.count; i++) {
        struct verdict own = judge_host(policy, &hosts.at[i], &facts);
        if (!own.allow)
            return own;
        if (verdict.rule == BUILTIN(NO_REQUEST_RULE))
            verdict = own;
    }
    return policy->switches.download_only ? judge_download(policy, &hosts, request, &facts)
                                          : verdict;
}

/* The first rule that some request to the host could break, or NULL. */
static const struct rule *find_watcher(const struct policy *policy, const struct host *host)
{
    const struct rule *narrow = NULL;
    bool is_open = false;
    for (size_t i = 0; i < policy->hosts.urls.count; i++) {
        const struct url_entry *entry = policy->hosts.urls.items[i].entry;
        const struct rule *rule = policy->hosts.urls.items[i].rule;
        if (rule->kind == RULE_DOWNLOAD_POST || !names(entry, host))
            continue;
        if (url_rule_allows(rule->kind)) {
            narrow = narrow ?: rule;
            is_open |= rule->kind == RULE_ALLOW_URL_WRITE && !*entry->glob;
        } else if (!is_excepted(entry, host, &(struct facts){0})) {
            return rule;
        }
    }
    return is_open ? NULL : narrow;
}

struct verdict verdict_unseen(const struct policy *policy, const struct request_place *place)
{
    struct hosts hosts = {0};
    if (policy->switches.download_only)
        return (struct verdict){false, BUILTIN(DOWNLOAD_ONLY)};
    if (verdict_has_request_rules(policy) && !read_hosts(place, &hosts))
        return (struct verdict){false, BUILTIN(NOT_A_HOST_NAME)};
    for (size_t i = 0; i < hosts.count; i++) {
        const struct rule *rule = find_watcher(policy, &hosts.at[i]);
        if (rule)
            return (struct verdict){false, rule};
    }
    return (struct verdict){true, BUILTIN(NO_REQUEST_RULE)};
}
