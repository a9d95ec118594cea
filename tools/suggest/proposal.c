#include "tools/suggest/proposal.h"

#include "policy/advice/safety.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/net/url_rule.h"
#include "tools/cli/folders.h"
#include "tools/records/input.h"

#include <sys/stat.h>

void proposal_free(struct proposal *proposal)
{
    for (size_t i = 0; i < PROPOSE_LISTS; i++)
        map_clear(&proposal->lists[i]);
    free(proposal->cwd);
    free(proposal->home);
    map_clear(&proposal->omissions);
    map_clear(&proposal->notes);
    map_clear(&proposal->seen);
    map_clear(&proposal->globs);
    advisor_free(&proposal->advisor);
}

PRINTF_LIKE(2, 3) static void remark(struct map *set, const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    map_insert(set, text.data, text.length, 0);
}

static void leave_out(struct proposal *proposal, const struct record *record, const char *why)
{
    AUTO_BUFFER struct buffer target = {0};
    input_add_target(&target, record);
    remark(&proposal->omissions, "left out %s %s: %s", record->op_name, buffer_text(&target), why);
}

static void leave_out_for_rule(struct proposal *proposal, const struct record *record)
{
    const char *rule = record->rule;
    AUTO_FREE char *why =
        record_is_built_in(record)
            ? text_format("%s, which is built in", rule)
            : text_format("the settings deny it with %s; change that rule if it is wrong", rule);
    leave_out(proposal, record, why);
}

static bool propose(struct proposal *proposal, enum proposal_list list, const char *text)
{
    struct map *set = &proposal->lists[list];
    if (set->count == PROPOSAL_MAX_ENTRIES && !map_find(set, text, strlen(text))) {
        remark(&proposal->omissions, "left out all but the first %d entries of a list",
               PROPOSAL_MAX_ENTRIES);
        return false;
    }
    map_insert(set, text, strlen(text), 0);
    return true;
}

/* The log may be another user's, or name a false home. The settings will be this user's. */
static void object_for_own_home(const struct proposal *proposal, struct advice *advice)
{
    AUTO_FREE char *home = folders_home() ? realpath(folders_home(), NULL) : NULL;
    if (!home || strcmp(home, proposal->home ?: "") == 0)
        return;
    CLEANUP(advisor_free) struct advisor own = {proposal->cwd, home};
    AUTO_ADVICE struct advice second = {0};
    advisor_choose(&own, &(struct need){advice->kind, buffer_text(&advice->argument)}, &second);
    buffer_add(&advice->objection, buffer_text(&second.objection));
    if (second.kind != advice->kind && !second.objection.length)
        buffer_add(&advice->objection, "it is a tool's own folder in your home");
}

/* Proposes what the advisor chooses, unless it has any objection. */
static void propose_advice(struct proposal *proposal, const struct record *record,
                           enum advice_kind kind, const char *subject)
{
    static const enum proposal_list lists[ADVICE_KINDS] = {
        [ADVICE_PRESET] = PROPOSE_PRESETS, [ADVICE_WRITE] = PROPOSE_WRITES,
        [ADVICE_READ] = PROPOSE_READS,     [ADVICE_BLANK] = PROPOSE_BLANKS,
        [ADVICE_SOCKET] = PROPOSE_SOCKETS, [ADVICE_HOST] = PROPOSE_HOSTS,
    };
    bool is_mkdir = record->op == RECORD_MKDIR;
    struct need need = {kind,        subject,         subject == record->path && !record->type,
                        is_mkdir,    record->private, record->op == RECORD_SYMLINK,
                        record->goal};
    AUTO_ADVICE struct advice advice = {0};
    advisor_choose(&proposal->advisor, &need, &advice);
    const char *text = buffer_text(&advice.argument);
    if (!advice.objection.length && advice.kind == kind)
        object_for_own_home(proposal, &advice);
    if (advice.objection.length) {
        leave_out(proposal, record, advice.objection.data);
        return;
    }
    if (advice.kind == ADVICE_READ && !safety_hides_whole_home(record->rule, proposal->home)) {
        leave_out_for_rule(proposal, record);
        return;
    }
    if (!propose(proposal, lists[advice.kind], text))
        return;
    struct stat status;
    if (advice.glob_ending) {
        AUTO_BUFFER struct buffer glob = {0};
        advice_add_pattern(&glob, &advice, true);
        if (propose(proposal, lists[advice.kind], glob.data))
            map_insert(&proposal->globs, glob.data, glob.length, 0);
    } else if (advice.kind == ADVICE_PRESET)
        remark(&proposal->notes, "the preset %s stands in for what its tool was refused", text);
    else if (advice.kind == ADVICE_WRITE && !path_is_within(text, subject))
        remark(&proposal->notes, "%s is granted whole, since %s", text,
               record->goal || need.has_siblings ? "a grant for one name in it would not do"
                                                 : "names in it look temporary");
    else if (is_mkdir)
        remark(&proposal->notes,
               "%s is granted whole: its mkdir was refused, which hid what would go in it", text);
    else if (text[0] == '/' && lstat(text, &status) == 0 && S_ISDIR(status.st_mode))
        remark(&proposal->notes, "%s is a folder, so its rule covers all that is in it", text);
}

/* Files. */

static void take_change(struct proposal *proposal, const struct record *record, enum builtin id)
{
    bool blames_source =
        !record->to || !record->subject || !path_is_within(record->subject, record->to);
    if (id != BUILTIN_NOT_WRITABLE && id != BUILTIN_FOREIGN_SCRATCH) {
        leave_out_for_rule(proposal, record);
    } else if (record->hidden && !safety_hides_whole_home(record->hidden, proposal->home)) {
        AUTO_FREE char *why =
            text_format("a grant would reopen what the read deny %s hides", record->hidden);
        leave_out(proposal, record, why);
    } else if (record->op == RECORD_LINK && blames_source) {
        leave_out(proposal, record, "a hard link would let the run change its source");
    } else {
        if (blames_source)
            propose_advice(proposal, record, ADVICE_WRITE, record->path);
        if (record->to && (!blames_source || !path_is_within(record->to, proposal->cwd)))
            propose_advice(proposal, record, ADVICE_WRITE, record->to);
    }
}

/* Network. */

static void propose_name(struct proposal *proposal, const struct record *record, const char *name)
{
    AUTO_FREE char *entry =
        record->port ? text_format("%s:%d", name, record->port) : copy_string(name);
    propose_advice(proposal, record, ADVICE_HOST, entry);
}

static void propose_address(struct proposal *proposal, const struct record *record,
                            const char *text)
{
    struct endpoint endpoint = {.port = (uint16_t)record->port};
    const char *why = record->port && record_parse_address(text, &endpoint.address)
                          ? safety_check_address(&endpoint)
                          : "it is no name, or address with a port, that settings can list";
    if (why) {
        leave_out(proposal, record, why);
        return;
    }
    bool is_local = strcmp(text, "127.0.0.1") == 0 || strcmp(text, "::1") == 0;
    AUTO_FREE char *entry =
        is_local ? text_format("%d", record->port)
                 : text_format(strchr(text, ':') ? "[%s]:%d" : "%s:%d", text, record->port);
    if (propose(proposal, is_local ? PROPOSE_PORTS : PROPOSE_HOSTS, entry) && is_local)
        remark(&proposal->notes, "port %s leads to a server on this machine, outside the sandbox",
               entry);
}

static void take_host(struct proposal *proposal, const struct record *record)
{
    AUTO_BUFFER struct buffer why = {0};
    struct domain domain;
    bool is_name = record->host && domain_is_name(record->host) &&
                   domain_parse(record->host, &domain, &why) == 0 && domain.form == DOMAIN_NAME;
    if (is_name && !(record->address && strcmp(domain.name, "localhost") == 0))
        propose_name(proposal, record, domain.name);
    else
        propose_address(proposal, record, (is_name ? NULL : record->host) ?: record->address ?: "");
}

static void take_request(struct proposal *proposal, const struct record *record, enum builtin id)
{
    AUTO_BUFFER struct buffer entry = {0};
    bool is_write = id == BUILTIN_URL_NOT_WRITABLE;
    if (id == BUILTIN_DOWNLOAD_ONLY)
        leave_out(proposal, record,
                  "--download-only refused it; if it only fetches, name it with --download-post");
    else if (!is_write && id != BUILTIN_URL_NOT_READABLE)
        leave_out_for_rule(proposal, record);
    else if (!url_rule_spell(&entry, record->host ?: "", record->port, record->url_path ?: ""))
        leave_out(proposal, record, "no entry can name that path alone");
    else if (text_ends_with(entry.data, "/") && strchr(entry.data, '/')[1] == '\0')
        leave_out(proposal, record, "an entry for that path would open the whole host");
    else if (propose(proposal, is_write ? PROPOSE_URL_WRITES : PROPOSE_URL_READS, entry.data) &&
             is_write)
        remark(&proposal->notes, "%s takes any upload, and so does all below it", entry.data);
}

static void take_refusal(struct proposal *proposal, const struct record *record)
{
    /* A record of a built-in rule may lack its source. */
    enum builtin id =
        record_is_built_in(record) ? builtin_from_log(record->rule, "built-in") : BUILTIN_NONE;
    bool is_unlisted = id == BUILTIN_HOST_NOT_LISTED || id == BUILTIN_SOCKET_NOT_LISTED;
    if (record->path && ++proposal->paths > PROPOSAL_MAX_PATHS)
        return;
    if (record->path && record_is_change(record))
        take_change(proposal, record, id);
    else if (record->path && record->op == RECORD_READ)
        propose_advice(proposal, record, ADVICE_READ, record->path);
    else if (record->op == RECORD_REQUEST)
        take_request(proposal, record, id);
    else if (record->op == RECORD_BIND)
        leave_out(proposal, record, "only allowLocalBinding allows it, and for every address");
    else if (strcmp(record->source, "answer") == 0)
        leave_out(proposal, record, "it was refused when asked");
    else if (!is_unlisted || (record->op != RECORD_CONNECT && record->op != RECORD_RESOLVE))
        leave_out_for_rule(proposal, record);
    else if (record->path)
        propose_advice(proposal, record, ADVICE_SOCKET, record->path);
    else
        take_host(proposal, record);
}

static void begin_run(struct proposal *proposal, const struct record *start)
{
    free(proposal->home);
    free(proposal->cwd);
    advisor_free(&proposal->advisor);
    proposal->cwd = copy_string(start->cwd);
    if (start->home && record_path_is_resolved(start->home))
        proposal->home = copy_string(start->home);
    else
        proposal->home = folders_home() ? realpath(folders_home(), NULL) : NULL;
    proposal->advisor = (struct advisor){proposal->cwd, proposal->home};
    proposal->keeps_profile = start->profile;
    proposal->may_lack_reads |= !record_watches_reads(start);
}

void proposal_add(struct proposal *proposal, const struct record *record)
{
    if (record->op == RECORD_START)
        begin_run(proposal, record);
    proposal->keeps_profile |= strcmp(record->source, "default profile") == 0;
    if (record->allow || record->routine || !record->verdict)
        return;
    AUTO_BUFFER struct buffer key = {0};
    buffer_format(&key, "%s%c%s%c", record->op_name, 0, record->rule, 0);
    input_add_target(&key, record);
    size_t count = proposal->seen.count;
    map_insert(&proposal->seen, key.data, key.length, 0);
    if (proposal->seen.count > count)
        take_refusal(proposal, record);
}
