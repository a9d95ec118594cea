/* `stile why`: what the run that it is started in has been refused. */
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "tools/cli/commands.h"
#include "tools/cli/inside.h"
#include "tools/cli/options.h"

#include <inttypes.h>

enum {
    FORMAT = 1,
};

static const char synopsis[] =
    "Usage: stile why [--json]\n"
    "\n"
    "Inside a run: lists what has been refused so far, the latest last, with the rule and\n"
    "what would allow it. In a session, the list covers all of its commands.\n";

static const char examples[] = "Examples:\n"
                               "  stile run -c 'npm install || stile why'\n"
                               "\n"
                               "The exit status is 0, or 125 outside a run.\n";

struct why_request {
    bool wants_json;
};

static const struct option_spec specs[] = {
    {0, "--json", NULL, "print one JSON object", OPTION_FLAG(struct why_request, wants_json)},
    {0},
};

static void add_json(struct buffer *out, const struct refusal_list *list)
{
    json_open(out, NULL, '{');
    json_put_number(out, "format", FORMAT);
    json_put_flag(out, "reportsReads", list->reports_reads);
    json_put_number(out, "dropped", (int64_t)list->dropped);
    json_open(out, "refusals", '[');
    for (const struct refusal *item = list->items; item < list->items + list->count; item++) {
        json_open(out, NULL, '{');
        json_put_number(out, "number", (int64_t)item->number);
        json_put_number(out, "count", (int64_t)item->count);
        json_put_string(out, "op", item->op);
        json_put_string(out, "target", item->target);
        json_put_string(out, "rule", item->rule);
        json_put_string(out, "source", item->source);
        json_put_string(out, "detail", item->detail);
        json_put_string(out, "reason", item->reason);
        json_put_string(out, "remedy", item->remedy);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
    buffer_add_char(out, '\n');
}

static void add_text(struct buffer *out, const struct refusal_list *list)
{
    if (list->dropped)
        buffer_format(out, "%" PRIu64 " earlier refusals are left out: stile keeps the latest %d\n",
                      list->dropped, REFUSALS_MAX_KEPT);
    for (size_t i = 0; i < list->count; i++)
        inside_add_refusal(out, &list->items[i]);
    if (!list->count)
        buffer_add(out, "no refusal so far\n");
    if (!list->reports_reads)
        buffer_add(out, "refused reads may be missing in this run; 'stile explain read PATH' "
                        "tells about one\n");
}

int command_why(char **words)
{
    struct why_request request = {0};
    const struct option_group groups[] = {{"Options", specs, &request}, {0}};
    int result = options_parse(&(struct usage){"why", synopsis, examples, groups}, &words);
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    if (*words) {
        complain("why takes no \"%s\"; to ask about one action, use 'stile explain'", *words);
        return RUN_STATUS_FAILED;
    }
    if (!inside_a_run()) {
        complain("this is not inside a run, so nothing is refused here; to ask a session, use "
                 "'stile run --session NAME -- stile why'");
        return RUN_STATUS_FAILED;
    }
    AUTO_QUERY_ANSWER struct query_answer answer = {0};
    struct refusal_list list = {0};
    if (inside_refusals(&answer, &list, &(const char *){0}) < 0)
        return RUN_STATUS_FAILED;
    AUTO_BUFFER struct buffer out = {0};
    (request.wants_json ? add_json : add_text)(&out, &list);
    return options_print(&out) < 0 ? RUN_STATUS_FAILED : 0;
}
