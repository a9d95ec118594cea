/* `stile suggest`: prints a proposal as settings, and on standard error what it left out. */
#include "policy/base/complain.h"
#include "policy/base/path.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/records/input.h"
#include "tools/suggest/proposal.h"

static const char synopsis[] =
    "Usage: stile suggest LOG\n"
    "\n"
    "Prints narrow settings that would have let the refused calls in an audit log through.\n"
    "Standard error tells what was left out, and why: protected names, credential stores,\n"
    "the home directory, and grants that would undo the sandbox. The run chose what to ask\n"
    "for, so read the settings before you use them.\n";

static const char examples[] = "Examples:\n"
                               "  stile run -s base.json --audit run.jsonl -- make\n"
                               "  stile suggest run.jsonl >more.json\n"
                               "  stile run -s base.json -s more.json -- make\n";

static const struct settings_list {
    const char *section;
    const char *key;
    bool holds_paths;
} lists[PROPOSE_LISTS] = {
    [PROPOSE_PRESETS] = {"", "presets"},
    [PROPOSE_WRITES] = {"filesystem", "allowWrite", true},
    [PROPOSE_READS] = {"filesystem", "allowRead", true},
    [PROPOSE_BLANKS] = {"filesystem", "blankRead", true},
    [PROPOSE_HOSTS] = {"network", "allowedDomains"},
    [PROPOSE_PORTS] = {"network", "allowLocalPorts"},
    [PROPOSE_SOCKETS] = {"network", "allowUnixSockets", true},
    [PROPOSE_URL_READS] = {"network", "allowRead"},
    [PROPOSE_URL_WRITES] = {"network", "allowWrite"},
};

/* Starts a line for the next member or item. */
static void add_line(struct buffer *out, int depth)
{
    bool is_first = strchr("[{", out->data[out->length - 1]);
    buffer_format(out, "%s\n%*s", is_first ? "" : ",", 2 * depth, "");
}

/* Whether a folder above a path, or a name without its port, is in the same list. */
static bool is_covered(const struct map *set, const char *text, char separator)
{
    for (const char *at = text; (at = strchr(at + 1, separator));) {
        if (map_find(set, text, (size_t)(at - text)))
            return true;
    }
    return false;
}

static void add_path(struct buffer *out, const char *path, bool is_glob, const char *home)
{
    bool is_in_home = home && home[1] && path_is_within(path, home);
    AUTO_FREE char *text =
        text_format("%s%s", is_in_home ? "~" : "", path + (is_in_home ? strlen(home) : 0));
    bool is_special = !is_glob && (strpbrk(text, "*?[]\\{}") || text_ends_with(text, " "));
    buffer_add(out, is_special ? "{\"path\": " : "");
    quote_json(out, text);
    buffer_add(out, is_special ? ", \"literal\": true}" : "");
}

static void add_items(struct buffer *out, const struct proposal *proposal, enum proposal_list which,
                      const char *home)
{
    const struct settings_list *list = &lists[which];
    const struct map *set = &proposal->lists[which];
    MAP_FOREACH(item, set) {
        if (is_covered(set, item.key, list->holds_paths ? '/' : ':'))
            continue;
        add_line(out, *list->section ? 3 : 2);
        if (list->holds_paths)
            add_path(out, item.key,
                     which == PROPOSE_WRITES && map_find(&proposal->globs, item.key, item.key_size),
                     home);
        else
            (which == PROPOSE_PORTS ? buffer_add : quote_json)(out, item.key);
    }
}

/* The settings are indented for people to read, so the compact JSON writer is of no use here. */
static void add_settings(struct buffer *out, const struct proposal *proposal)
{
    AUTO_FREE char *home = folders_home() ? realpath(folders_home(), NULL) : NULL;
    const char *section = "";
    buffer_add_char(out, '{');
    if (proposal->keeps_profile)
        buffer_add(out, "\n  \"defaultProfile\": true");
    for (enum proposal_list i = 0; i < PROPOSE_LISTS; i++) {
        const struct settings_list *list = &lists[i];
        const struct map *set = &proposal->lists[i];
        if (!set->count)
            continue;
        if (strcmp(section, list->section) != 0) {
            buffer_add(out, *section ? "\n  }" : "");
            add_line(out, 1);
            buffer_format(out, "\"%s\": {", list->section);
            section = list->section;
        }
        add_line(out, *section ? 2 : 1);
        buffer_format(out, "\"%s\": [", list->key);
        add_items(out, proposal, i, home);
        buffer_add(out, *section ? "\n    ]" : "\n  ]");
    }
    buffer_format(out, "%s%s}\n", *section ? "\n  }" : "", out->length > 1 ? "\n" : "");
}

static void tell_all(const struct map *remarks, const char *what)
{
    size_t count = 0;
    MAP_FOREACH(remark, remarks) {
        if (count++ < PROPOSAL_MAX_REMARKS)
            complain("%s", (const char *)remark.key);
    }
    if (remarks->count > PROPOSAL_MAX_REMARKS)
        complain("and %zu more %s; 'stile log --denied' lists every refusal",
                 remarks->count - PROPOSAL_MAX_REMARKS, what);
}

static int take_record(const struct record *record, size_t line, void *context)
{
    (void)line;
    proposal_add(context, record);
    return 0;
}

int command_suggest(char **words)
{
    const char *log = NULL;
    const struct option_group groups[] = {{0}};
    int result = input_parse(&(struct usage){"suggest", synopsis, examples, groups}, words, &log);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : INPUT_STATUS_FAILED;
    CLEANUP(proposal_free) struct proposal proposal = {0};
    if (input_read(log, take_record, &proposal) < 0)
        return INPUT_STATUS_FAILED;

    AUTO_BUFFER struct buffer out = {0};
    add_settings(&out, &proposal);
    result = input_flush(&out, true);
    tell_all(&proposal.notes, "notes");
    tell_all(&proposal.omissions, "left out");
    if (proposal.paths > PROPOSAL_MAX_PATHS)
        complain("left out %zu more refused paths: the limit is %d",
                 proposal.paths - PROPOSAL_MAX_PATHS, PROPOSAL_MAX_PATHS);
    if (!proposal.seen.count)
        complain("the log holds no refusal that needs a setting%s",
                 proposal.may_lack_reads ? " (refused reads may be missing)" : "");
    return result < 0 ? INPUT_STATUS_FAILED : 0;
}
