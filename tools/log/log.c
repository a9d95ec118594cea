/* `stile log`: what each run in an audit log did. */
#include "policy/base/complain.h"
#include "tools/cli/commands.h"
#include "tools/log/verify.h"
#include "tools/log/views.h"
#include "tools/records/input.h"
#include "tools/session/registry.h"

struct log_request {
    bool only_refusals;
    bool shows_all;
    bool as_json;
    const char *page;
    const char *log;
    char *session_log;
    struct verify_options verify;

    struct activity activity; /* of the run being read */
    size_t runs;              /* that have started */
    struct buffer page_data;
};

static void request_free(struct log_request *request)
{
    activity_free(&request->activity);
    buffer_free(&request->page_data);
    free(request->session_log);
}

static int set_page(void *target, const struct option_spec *spec, const char *value)
{
    struct log_request *request = target;
    if (!*value || request->page) {
        complain("%s takes the name of one file", spec->name);
        return -EINVAL;
    }
    request->page = value;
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
    {'a', "--all", NULL, "list every path; do not fold caches and large folders",
     OPTION_FLAG(struct log_request, shows_all)},
    {0, "--json", NULL, "print one JSON object for each path, host and refusal",
     OPTION_FLAG(struct log_request, as_json)},
    {0, "--html", "FILE", "write a page with a tree, a timeline and a filter", set_page},
    {0},
};

static const char synopsis[] =
    "Usage: stile log LOG [OPTIONS]\n"
    "       stile log --session NAME [OPTIONS]\n"
    "       stile log --verify LOG [--digest HEX]\n"
    "\n"
    "Shows the net effect of each run in an audit log, by program: what it made, changed,\n"
    "moved and deleted, the hosts that it reached, and what it was refused. Files that\n"
    "came and went are left out. LOG can be - for standard input.\n";

static const char examples[] = "Examples:\n"
                               "  stile run --audit run.jsonl -- make && stile log run.jsonl\n"
                               "  stile log run.jsonl --denied\n"
                               "  zcat run.jsonl.gz | stile log - --html run.html\n";

static int show_run(struct log_request *request)
{
    activity_finish(&request->activity);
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
    return error;
}

int command_log(char **words)
{
    CLEANUP(request_free) struct log_request request = {0};
    const struct option_group groups[] = {
        {"Options", log_specs, &request}, {"Verifying", verify_specs, &request.verify}, {0}};
    int result =
        input_parse(&(struct usage){"log", synopsis, examples, groups}, words, &request.log);
    const char *log = request.log;
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : INPUT_STATUS_FAILED;
    if (request.verify.is_wanted || request.verify.digest) {
        if (!request.page && !request.as_json && !request.only_refusals && !request.shows_all)
            return verify_log(log, &request.verify);
        complain("--verify shows no records, so it takes no option but --digest and --session");
        return INPUT_STATUS_FAILED;
    }
    if (request.page && request.as_json) {
        complain("--html and --json cannot be combined; choose one");
        return INPUT_STATUS_FAILED;
    }
    if ((request.page && view_check_page(request.page, log) < 0) ||
        input_read(log, take_record, &request) < 0 || show_run(&request) < 0 ||
        (request.page && view_save_page(&request.page_data, request.page) < 0))
        return INPUT_STATUS_FAILED;
    return 0;
}
