/* `stile log`: what each run in an audit log did. */
#include "policy/base/complain.h"
#include "tools/cli/commands.h"
#include "tools/log/compare.h"
#include "tools/log/gate.h"
#include "tools/log/verify.h"
#include "tools/log/views.h"
#include "tools/records/input.h"
#include "tools/session/registry.h"

struct log_request {
    bool only_refusals;
    bool shows_all;
    bool as_json;
    bool by_command;
    const char *page;
    const char *log;
    const char *older_log; /* of --compare */
    char *session_log;
    struct verify_options verify;
    struct gate gate;
    struct comparison comparison;
    bool is_reading_older;

    struct activity activity; /* of the run being read */
    size_t runs;              /* that have started */
    struct buffer page_data;
};

static void request_free(struct log_request *request)
{
    activity_free(&request->activity);
    compare_free(&request->comparison);
    buffer_free(&request->page_data);
    free(request->session_log);
}

static int set_file(void *target, const struct option_spec *spec, const char *value)
{
    const char **name = (const char **)((char *)target + spec->detail);
    if (!*value || *name) {
        complain("%s takes the name of one file", spec->name);
        return -EINVAL;
    }
    *name = value;
    return 0;
}

static int set_session(void *target, const struct option_spec *spec, const char *value)
{
    struct log_request *request = target;
    if (request->log) {
        complain("%s takes the name of one session", spec->name);
        return -EINVAL;
    }
    if (session_check_name(value) < 0)
        return -EINVAL;
    request->log = request->session_log = session_log_path(value);
    if (request->log && access(request->log, F_OK) == 0)
        return 0;
    complain("there is no log of a session %s; give its first command --audit FILE", value);
    return -ENOENT;
}

static const struct option_spec log_specs[] = {
    {0, "--session", "NAME", "read that session's log, in place of LOG", set_session},
    {0, "--denied", NULL, "show only the refusals, and all of them",
     OPTION_FLAG(struct log_request, only_refusals)},
    {'a', "--all", NULL, "list every path and command, with digests; fold nothing",
     OPTION_FLAG(struct log_request, shows_all)},
    {0, "--json", NULL, "print one JSON object for each path, host and refusal",
     OPTION_FLAG(struct log_request, as_json)},
    {0, "--by-command", NULL, "with --json: add the commands, and their reads and requests",
     OPTION_FLAG(struct log_request, by_command)},
    {0, "--html", "FILE", "write a page with a tree, a timeline and a filter", set_file,
     offsetof(struct log_request, page)},
    {0, "--compare", "OLD", "show only what the log OLD does not have", set_file,
     offsetof(struct log_request, older_log)},
    {0},
};

static const char synopsis[] =
    "Usage: stile log LOG [OPTIONS]\n"
    "       stile log --session NAME [OPTIONS]\n"
    "       stile log --compare OLD NEW [OPTIONS]\n"
    "       stile log --verify LOG [--digest HEX]\n"
    "\n"
    "Shows the commands of each run in an audit log as a tree, and under each what it made,\n"
    "changed, moved and deleted, the hosts that it reached, and what it was refused. Files\n"
    "that came and went are left out, unless they were run. LOG can be - for standard input.\n";

static const char examples[] = "Examples:\n"
                               "  stile run --audit run.jsonl -- make && stile log run.jsonl\n"
                               "  stile log run.jsonl --denied\n"
                               "  stile log --fail-on refused,flagged,incomplete run.jsonl\n"
                               "  stile log --compare before.jsonl after.jsonl\n"
                               "  zcat run.jsonl.gz | stile log - --html run.html\n";

static int show_run(struct log_request *request)
{
    activity_finish(&request->activity);
    if (request->is_reading_older) {
        if (request->activity.unrecorded || !request->activity.has_exit)
            complain("%s: %s, so more may seem new than is", request->older_log,
                     request->activity.unrecorded ?: "a run has no end on record");
        compare_learn(&request->comparison, &request->activity);
        return 0;
    }
    gate_add_run(&request->gate, &request->activity);
    if (request->older_log)
        request->gate.found[GATE_NEW] += compare_subtract(&request->comparison, &request->activity);
    activity_select(&request->activity);
    if (request->page) {
        view_add_to_page(&request->page_data, &request->activity);
        return 0;
    }
    if (request->as_json)
        return view_json(&request->activity, request->runs);
    return view_text(&request->activity, request->runs, request->shows_all);
}

static int take_record(const struct record *record, size_t line, void *context)
{
    (void)line;
    struct log_request *request = context;
    if (record->op != RECORD_START) {
        activity_add(&request->activity, record);
        return 0;
    }
    int error = request->runs ? show_run(request) : 0;
    activity_free(&request->activity);
    request->runs++;
    activity_start(&request->activity, record, request->only_refusals);
    request->activity.is_by_program =
        request->as_json && !request->by_command && !request->older_log;
    return error;
}

static int read_log(struct log_request *request, bool is_older)
{
    size_t cuts = 0;
    request->is_reading_older = is_older;
    request->runs = 0;
    int error = input_read_counting(is_older ? request->older_log : request->log, take_record,
                                    request, &cuts);
    if (cuts && !is_older)
        gate_add_lack(&request->gate, "a record is cut off");
    return error < 0 ? error : show_run(request);
}

static const char *find_conflict(const struct log_request *request)
{
    if (request->page && request->as_json)
        return "--html and --json cannot be combined; choose one";
    if (request->by_command && !request->as_json)
        return "--by-command needs --json; the other forms always show commands";
    if (request->gate.is_wanted[GATE_NEW] && !request->older_log)
        return "--fail-on new needs --compare OLD";
    if (request->older_log && strcmp(request->older_log, "-") == 0 &&
        strcmp(request->log, "-") == 0)
        return "only one of the two logs can be standard input";
    return NULL;
}

static int show_log(struct log_request *request)
{
    const char *page = request->page;
    const char *older = request->older_log;
    request->comparison.is_strict = request->shows_all;
    if (page &&
        (view_check_page(page, request->log) < 0 || (older && view_check_page(page, older) < 0)))
        return INPUT_STATUS_FAILED;
    if ((older && read_log(request, true) < 0) || read_log(request, false) < 0 ||
        (page && view_save_page(&request->page_data, page) < 0))
        return INPUT_STATUS_FAILED;
    return gate_finish(&request->gate);
}

int command_log(char **words)
{
    CLEANUP(request_free) struct log_request request = {0};
    const struct option_group groups[] = {{"Options", log_specs, &request},
                                          {"Gating", gate_specs, &request.gate},
                                          {"Verifying", verify_specs, &request.verify},
                                          {0}};
    int result =
        input_parse(&(struct usage){"log", synopsis, examples, groups}, words, &request.log);
    const char *log = request.log;
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : INPUT_STATUS_FAILED;
    if (request.verify.is_wanted || request.verify.digest) {
        if (!request.page && !request.as_json && !request.only_refusals && !request.shows_all &&
            !request.by_command && !request.older_log && !gate_is_set(&request.gate))
            return verify_log(log, &request.verify);
        complain("--verify shows no records, so it takes no option but --digest and --session");
        return INPUT_STATUS_FAILED;
    }
    const char *conflict = find_conflict(&request);
    if (!conflict)
        return show_log(&request);
    complain("%s", conflict);
    return INPUT_STATUS_FAILED;
}
