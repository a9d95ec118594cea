#include "tools/suggest/proposal.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/net/domain.h"
#include "policy/presets/presets.h"
#include "tools/cli/folders.h"
#include "tools/records/input.h"
#include "tools/suggest/safety.h"

#include <ctype.h>
#include <sys/stat.h>

enum {
    RANDOM_LENGTH = 6, /* the length of mkstemp's random part */
};

void proposal_free(struct proposal *proposal)
{
    for (size_t i = 0; i < PROPOSE_LISTS; i++)
        map_clear(&proposal->lists[i]);
    free(proposal->cwd);
    free(proposal->home);
    map_clear(&proposal->omissions);
    map_clear(&proposal->notes);
    map_clear(&proposal->seen);
    map_clear(&proposal->folders);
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

/* Files. */

static bool looks_temporary(const char *name)
{
    if (strcasestr(name, "tmp") || strcasestr(name, "temp."))
        return true;
    size_t length = 0;
    size_t digits = 0;
    size_t capitals = 0;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        bool goes_on = isalnum(*at);
        capitals = goes_on ? capitals + (length && isupper(*at)) : 0;
        digits = goes_on ? digits + (isdigit(*at) != 0) : 0;
        length = goes_on ? length + 1 : 0;
        if (digits >= 4 || (length >= RANDOM_LENGTH && digits + capitals >= 2))
            return true;
    }
    return false;
}

/* Each folder is looked through once, however many names in it were refused. */
static bool folder_passes(struct proposal *proposal, const char *folder)
{
    bool *passes = map_find(&proposal->folders, folder, strlen(folder));
    if (!passes) {
        AUTO_BUFFER struct buffer why = {0};
        passes = map_insert(&proposal->folders, folder, strlen(folder), sizeof(*passes));
        *passes = safety_passes(RULE_ALLOW_WRITE, folder, proposal->home, &why);
    }
    return *passes;
}

/* For a name that varies between runs, proposes its folder, if that is under a ~/.* folder. */
static bool propose_folder(struct proposal *proposal, const char *path)
{
    const char *home = proposal->home;
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, path);
    path_pop(&folder);
    if (!home || !path_is_within(folder.data, home) ||
        !text_starts_with(folder.data + strlen(home), "/.") ||
        !folder_passes(proposal, folder.data) || !propose(proposal, PROPOSE_WRITES, folder.data))
        return false;
    remark(&proposal->notes, "%s is granted whole, since names in it look temporary", folder.data);
    return true;
}

static bool propose_preset(struct proposal *proposal, const char *path)
{
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (preset_covers_path(preset, path, proposal->home)) {
            remark(&proposal->notes,
                   "the preset %s stands in for the tool's folder in your home: it adds the tool's "
                   "usual hosts, and a cache for this project alone",
                   preset->name);
            return propose(proposal, PROPOSE_PRESETS, preset->name);
        }
    }
    return false;
}

static void note_if_folder(struct proposal *proposal, const struct record *record, const char *path)
{
    struct stat status;
    if (record->op == RECORD_MKDIR)
        remark(&proposal->notes,
               "%s is granted whole: its mkdir was refused, which hid what would go in it", path);
    else if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        remark(&proposal->notes, "%s is a folder, so its rule covers all that is in it", path);
}

static void propose_write(struct proposal *proposal, const struct record *record, const char *path)
{
    if (record_path_is_resolved(path) && propose_preset(proposal, path))
        return;
    AUTO_BUFFER struct buffer why = {0};
    if (!safety_passes(RULE_ALLOW_WRITE, path, proposal->home, &why)) {
        if (record->op == RECORD_MKDIR)
            buffer_add(&why, "; make that folder yourself and run again, to see what goes in it");
        leave_out(proposal, record, why.data);
        return;
    }
    bool may_vary = path == record->path && !record->type && looks_temporary(path_last_name(path));
    if ((may_vary && propose_folder(proposal, path)) || !propose(proposal, PROPOSE_WRITES, path))
        return;
    if (may_vary)
        remark(&proposal->notes, "%s looks temporary, and may have another name next time", path);
    note_if_folder(proposal, record, path);
}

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
            propose_write(proposal, record, record->path);
        if (record->to && (!blames_source || !path_is_within(record->to, proposal->cwd)))
            propose_write(proposal, record, record->to);
    }
}

static void propose_path(struct proposal *proposal, const struct record *record,
                         enum proposal_list list, enum rule_kind kind)
{
    AUTO_BUFFER struct buffer why = {0};
    if (!safety_passes(kind, record->path, proposal->home, &why))
        leave_out(proposal, record, why.data);
    else if (record->op == RECORD_READ && !safety_hides_whole_home(record->rule, proposal->home))
        leave_out_for_rule(proposal, record);
    else if (propose(proposal, list, record->path))
        note_if_folder(proposal, record, record->path);
}

/* Network. */

static void propose_name(struct proposal *proposal, const struct record *record, const char *name)
{
    const char *why = safety_check_port(record->port);
    if (!record->port && (!strcmp(name, "localhost") || text_ends_with(name, ".localhost")))
        why = "it would open every server on this machine";
    if (why) {
        leave_out(proposal, record, why);
        return;
    }
    AUTO_FREE char *entry =
        record->port ? text_format("%s:%d", name, record->port) : copy_string(name);
    propose(proposal, PROPOSE_HOSTS, entry);
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (preset_covers_host(preset, name)) {
            remark(&proposal->notes, "--preset %s has %s, and what else its tool needs",
                   preset->name, name);
            break;
        }
    }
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
        propose_path(proposal, record, PROPOSE_READS, RULE_ALLOW_READ);
    else if (record->op == RECORD_BIND)
        leave_out(proposal, record, "only allowLocalBinding allows it, and for every address");
    else if (strcmp(record->source, "answer") == 0)
        leave_out(proposal, record, "it was refused when asked");
    else if (!is_unlisted || (record->op != RECORD_CONNECT && record->op != RECORD_RESOLVE))
        leave_out_for_rule(proposal, record);
    else if (record->path)
        propose_path(proposal, record, PROPOSE_SOCKETS, RULE_ALLOW_SOCKET);
    else
        take_host(proposal, record);
}

static void begin_run(struct proposal *proposal, const struct record *start)
{
    free(proposal->home);
    free(proposal->cwd);
    map_clear(&proposal->folders);
    proposal->cwd = copy_string(start->cwd);
    if (start->home && record_path_is_resolved(start->home))
        proposal->home = copy_string(start->home);
    else
        proposal->home = folders_home() ? realpath(folders_home(), NULL) : NULL;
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
