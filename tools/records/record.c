#include "tools/records/record.h"

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "tools/records/scan.h"

#include <arpa/inet.h>
#include <limits.h>
#include <time.h>

enum value {
    VALUE_TEXT,
    VALUE_NUMBER,
    VALUE_COUNT,
    VALUE_FLAG,
    VALUE_WORDS,
    VALUE_OBJECT,
};

#define FIELD(name, value)                                  \
    {                                                       \
#name, offsetof(struct record, name), VALUE_##value \
    }

/* They are searched in order, so the common ones come first. */
static const struct field {
    const char *name;
    size_t offset;
    enum value value;
} fields[] = {
    FIELD(time, TEXT),      {"op", offsetof(struct record, op_name), VALUE_TEXT},
    FIELD(seq, COUNT),      FIELD(pid, NUMBER),
    FIELD(exe, TEXT),       FIELD(path, TEXT),
    FIELD(verdict, TEXT),   FIELD(rule, TEXT),
    FIELD(source, TEXT),    FIELD(created, FLAG),
    FIELD(type, TEXT),      FIELD(to, TEXT),
    FIELD(host, TEXT),      FIELD(address, TEXT),
    FIELD(port, NUMBER),    {"errno", offsetof(struct record, error), VALUE_NUMBER},
    FIELD(target, NUMBER),  FIELD(detail, TEXT),
    FIELD(subject, TEXT),   FIELD(hidden, TEXT),
    FIELD(replaces, FLAG),  FIELD(exchange, FLAG),
    FIELD(to_folder, FLAG), FIELD(same, FLAG),
    FIELD(unlinked, FLAG),  FIELD(flagged, FLAG),
    FIELD(routine, FLAG),   FIELD(private, FLAG),
    FIELD(call, TEXT),      FIELD(goal, TEXT),
    FIELD(mode, TEXT),      FIELD(size, COUNT),
    FIELD(sha256, TEXT),    FIELD(points_to, TEXT),
    FIELD(ppid, NUMBER),    FIELD(new, FLAG),
    FIELD(argv_cut, FLAG),  FIELD(method, TEXT),
    FIELD(url_path, TEXT),  FIELD(server_name, TEXT),
    FIELD(sent, COUNT),     FIELD(received, COUNT),
    FIELD(records, WORDS),  FIELD(scratch, FLAG),
    FIELD(format, NUMBER),  FIELD(argv, WORDS),
    FIELD(cwd, TEXT),       FIELD(home, TEXT),
    FIELD(tmpdir, TEXT),    FIELD(profile, FLAG),
    FIELD(reads, TEXT),     FIELD(status, NUMBER),
    FIELD(policy, OBJECT),
};

static const char *const op_names[] = {
    [RECORD_START] = "start",     [RECORD_EXIT] = "exit",       [RECORD_WRITE] = "write",
    [RECORD_MKDIR] = "mkdir",     [RECORD_DELETE] = "delete",   [RECORD_RENAME] = "rename",
    [RECORD_LINK] = "link",       [RECORD_SYMLINK] = "symlink", [RECORD_MKNOD] = "mknod",
    [RECORD_ATTRIB] = "attrib",   [RECORD_READ] = "read",       [RECORD_RESOLVE] = "resolve",
    [RECORD_CONNECT] = "connect", [RECORD_BIND] = "bind",       [RECORD_SIGNAL] = "signal",
    [RECORD_CALL] = "call",       [RECORD_REQUEST] = "request", [RECORD_TRANSFER] = "transfer",
    [RECORD_EXEC] = "exec",       [RECORD_FORK] = "fork",       [RECORD_CONTENT] = "content",
    [RECORD_RULES] = "rules",
};

struct parse {
    struct line_scan scan;
    struct record *record;
    const struct field *mistyped; /* reported last: a newer format may well have other types */
};

void record_free(struct record *record)
{
    free(record->argv.items);
    free(record->records.items);
}

static const struct field *find_field(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i].name[0] == name[0] && strcmp(fields[i].name, name) == 0)
            return &fields[i];
    }
    return NULL;
}

static bool read_words(struct parse *parse, const struct field *field, record_words *words)
{
    struct line_scan *scan = &parse->scan;
    words->count = 0;
    if (line_take(scan, ']'))
        return true;
    do {
        bool is_text = line_peek(scan) == '"';
        if (!is_text)
            parse->mistyped = field;
        if (is_text ? !(*ARRAY_ADD(*words) = line_string(scan)) : !line_skip(scan))
            return false;
    } while (line_take(scan, ','));
    return line_take(scan, ']');
}

static bool read_word(struct parse *parse, const struct field *field, void *value)
{
    const char *word = line_word(&parse->scan);
    if (!word || word[0] == 'n')
        return word;
    char *end;
    long long number = strtoll(word, &end, 10);
    if (field->value == VALUE_FLAG && (word[0] == 't' || word[0] == 'f'))
        *(bool *)value = word[0] == 't';
    else if (field->value == VALUE_NUMBER && end == parse->scan.at && number >= -INT_MAX &&
             number <= INT_MAX)
        *(int *)value = (int)number;
    else if (field->value == VALUE_COUNT && end == parse->scan.at && number >= 0)
        *(int64_t *)value = number;
    else
        parse->mistyped = field;
    return true;
}

static bool read_member(struct parse *parse)
{
    struct line_scan *scan = &parse->scan;
    const char *name = line_string(scan);
    if (!name || !line_take(scan, ':'))
        return false;
    const struct field *field = find_field(name);
    if (!field)
        return line_skip(scan);
    void *value = (char *)parse->record + field->offset;
    char next = line_peek(scan);
    if (next == '"' && field->value == VALUE_TEXT)
        return (*(const char **)value = line_string(scan));
    if (next == '{' && field->value == VALUE_OBJECT)
        return (*(const char **)value = line_raw(scan));
    if (field->value == VALUE_WORDS && line_take(scan, '['))
        return read_words(parse, field, value);
    if (next != '"' && next != '[' && next != '{')
        return read_word(parse, field, value);
    parse->mistyped = field;
    return line_skip(scan);
}

static bool read_object(struct parse *parse)
{
    struct line_scan *scan = &parse->scan;
    if (!line_take(scan, '{'))
        return false;
    if (line_peek(scan) != '}') {
        do {
            if (!read_member(parse))
                return false;
        } while (line_take(scan, ','));
    }
    return line_take(scan, '}') && !line_peek(scan);
}

static enum record_op find_op(const char *name)
{
    for (size_t op = RECORD_START; name && op < COUNT_OF(op_names); op++) {
        if (strcmp(op_names[op], name) == 0)
            return (enum record_op)op;
    }
    return RECORD_UNKNOWN;
}

/* The field that is missing or makes no sense, if any. */
static const char *find_bad_field(const struct record *record)
{
    if (!record->op_name)
        return "op";
    if (record->op == RECORD_START && record->format < 1)
        return "format";
    if (record->op == RECORD_START)
        return record->cwd && record_path_is_resolved(record->cwd) ? NULL : "cwd";
    if (record->op == RECORD_EXIT || record->op == RECORD_UNKNOWN || record->op > RECORD_REQUEST)
        return NULL;
    if (!record->allow && (!record->verdict || strcmp(record->verdict, "deny") != 0))
        return "verdict";
    if (!record->path && (record_is_change(record) || record->op == RECORD_READ))
        return "path";
    if (!record->to && (record->op == RECORD_RENAME || record->op == RECORD_LINK))
        return "to";
    if (!record->method && record->op == RECORD_REQUEST)
        return "method";
    if (record->port < 0 || record->port > UINT16_MAX)
        return "port";
    return !record->host && record->op == RECORD_RESOLVE ? "host" : NULL;
}

int record_parse(char *line, struct record *record, struct buffer *why)
{
    *record = (struct record){.exe = "",
                              .rule = "",
                              .source = "",
                              .argv = {record->argv.items, 0, record->argv.capacity},
                              .records = {record->records.items, 0, record->records.capacity},
                              .size = -1};
    struct parse parse = {{line}, record};
    if (!read_object(&parse)) {
        bool is_cut = !*parse.scan.at;
        buffer_format(why, "%s at column %td", is_cut ? "it breaks off" : "it is not JSON",
                      parse.scan.at - line + 1);
        return is_cut ? -ENODATA : -EINVAL;
    }
    record->op = find_op(record->op_name);
    record->allow = record->verdict && strcmp(record->verdict, "allow") == 0;
    if (record->format > RECORD_FORMAT) {
        buffer_format(why,
                      "the log has format %d, and this stile reads up to %d; use a newer stile",
                      record->format, RECORD_FORMAT);
        return -EPROTONOSUPPORT;
    }
    const char *bad = parse.mistyped ? parse.mistyped->name : find_bad_field(record);
    if (bad)
        buffer_format(why, "it has no valid \"%s\"", bad);
    return bad ? -EINVAL : 0;
}

bool record_is_change(const struct record *record)
{
    return record->op >= RECORD_WRITE && record->op <= RECORD_ATTRIB;
}

mode_t record_type(const struct record *record)
{
    if (!record->type)
        return 0;
    if (strcmp(record->type, "file") == 0)
        return S_IFREG;
    if (strcmp(record->type, "folder") == 0)
        return S_IFDIR;
    return strcmp(record->type, "symlink") == 0 ? S_IFLNK : S_IFIFO;
}

mode_t record_mode(const struct record *record)
{
    return record->mode ? (mode_t)strtoul(record->mode, NULL, 8) & ALLPERMS : 0;
}

bool record_succeeded(const struct record *record)
{
    return record->allow && (!record->error || record->error == EINPROGRESS);
}

bool record_is_probe(const struct record *record)
{
    return record->op == RECORD_CONNECT && record->host && record->address && !record->port;
}

/* In early logs, the rules for what no list names have no source. */
enum builtin record_rule_id(const struct record *record)
{
    return builtin_from_log(record->rule, record->source[0] ? record->source : "built-in");
}

bool record_is_built_in(const struct record *record)
{
    return record->source[0] ? strcmp(record->source, "built-in") == 0
                             : record_rule_id(record) != BUILTIN_NONE;
}

bool record_watches_reads(const struct record *start)
{
    return start->reads &&
           (strcmp(start->reads, "supervisor") == 0 || strcmp(start->reads, "reported") == 0);
}

bool record_promises(const struct record *start, const char *kind)
{
    for (size_t i = 0; i < start->records.count; i++) {
        if (strcmp(start->records.items[i], kind) == 0)
            return true;
    }
    return false;
}

/* Where the start record does not name it, the rule that allows a change there does. */
const char *record_tmpdir(const struct record *record)
{
    const char *folder = record->tmpdir;
    if (!folder && record->allow && record_is_built_in(record) &&
        text_starts_with(path_last_name(record->rule), "stile."))
        folder = record->rule;
    return folder && record_path_is_resolved(folder) && folder[1] ? folder : NULL;
}

int64_t record_time(const struct record *record)
{
    static const char shape[] = "0000-00-00T00:00:00.000000Z";
    int parts[7] = {0};
    int *part = parts;
    const char *at = record->time ?: "";
    for (const char *wanted = shape; *wanted; wanted++, at++) {
        if (*wanted == '0' && *at >= '0' && *at <= '9')
            *part = *part * 10 + (*at - '0');
        else if (*at == *wanted)
            part++;
        else
            return -1;
    }
    struct tm utc = {parts[5], parts[4], parts[3], parts[2], parts[1] - 1, parts[0] - 1900};
    time_t seconds = timegm(&utc);
    return seconds < 0 ? -1 : (int64_t)seconds * 1000000 + parts[6];
}

bool record_parse_address(const char *text, struct in6_addr *address)
{
    *address = (struct in6_addr){.s6_addr = {[10] = 0xff, 0xff}};
    return text && (inet_pton(AF_INET, text, &address->s6_addr[12]) == 1 ||
                    inet_pton(AF_INET6, text, address) == 1);
}

bool record_path_is_resolved(const char *path)
{
    if (path[0] != '/' || !path[1])
        return path[0] == '/';
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        const char *end = slash + 1 + (slash[1] == '.');
        end += *end == '.';
        if (*end == '/' || !*end)
            return false;
    }
    return true;
}
