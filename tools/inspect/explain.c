/* `stile explain`: the verdict that a run would give on one thing, and why. */
#include "policy/base/complain.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "supervisor/explain/requests.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/inspect/inspection.h"

enum {
    STATUS_DENIED = 1,
};

static const struct explain_operation {
    const char *name;
    bool is_connection;
    enum access access;
    enum query_kind query;
} operations[] = {
    {"read", false, ACCESS_READ, QUERY_READ},       {"write", false, ACCESS_WRITE, QUERY_WRITE},
    {"delete", false, ACCESS_DELETE, QUERY_DELETE}, {"connect", true, .query = QUERY_SOCKET},
    {"request", true, .query = QUERY_REQUEST},
};

static const char synopsis[] =
    "Usage: stile explain [OPTIONS] read|write|delete PATH\n"
    "       stile explain [OPTIONS] connect HOST[:PORT]|SOCKET\n"
    "       stile explain [OPTIONS] request METHOD URL\n"
    "\n"
    "Gives the verdict that a run started here would give, the rule that decides it,\n"
    "and what would change it. It does not try the action, and looks up no name.\n"
    "A SOCKET is a path with a slash in it, or an abstract @name.\n"
    "Inside a run, and with no policy option, it answers for that run.\n";

static const char examples[] =
    "Examples:\n"
    "  stile explain write ~/.npmrc\n"
    "  stile explain --claude read .env\n"
    "  stile explain -s settings.json connect example.com:443\n"
    "  stile explain --preset npm --download-only request PUT registry.npmjs.org/x\n"
    "\n"
    "The exit status is 0 if allowed, 1 if denied, and 125 if stile failed.\n";

static const struct explain_operation *find_operation(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (strcmp(name, operations[i].name) == 0)
            return &operations[i];
    }
    complain("cannot explain \"%s\"; write read, write, delete, connect or request", name);
    return NULL;
}

static int ask_about_host(struct inspection *inspection, const char *text,
                          struct explanation *explanation)
{
    AUTO_BUFFER struct buffer why = {0};
    struct domain host;
    if (domain_parse(text, &host, &why) < 0) {
        complain("\"%s\" is not a host: %s", text, buffer_text(&why));
        return -EINVAL;
    }
    if (!explain_is_one_host(&host)) {
        complain("\"%s\" stands for many hosts; ask about one", text);
        return -EINVAL;
    }
    if (inspection->is_inside)
        return inside_explain(&inspection->answer, QUERY_HOST, text, explanation);
    dry_run_host(&inspection->dry_run, &host, explanation);
    return 0;
}

static int ask_about_request(struct inspection *inspection, const char *method, const char *url,
                             struct explanation *explanation)
{
    AUTO_FREE char *question = text_format("%s %s", method, url);
    AUTO_BUFFER struct buffer why = {0};
    struct asked_request asked;
    if (explain_parse_request(question, &asked, &why) < 0) {
        complain("\"%s\" is not a request: %s", question, buffer_text(&why));
        return -EINVAL;
    }
    if (inspection->is_inside)
        return inside_explain(&inspection->answer, QUERY_REQUEST, question, explanation);
    dry_run_host(&inspection->dry_run, &asked.host, explanation);
    explain_request(inspection->policy, &asked, explanation);
    return 0;
}

static bool is_socket(const char *text)
{
    bool is_block = text[strspn(text, "0123456789./")] == '\0' || text[0] == '[';
    return text[0] == '@' || text[0] == '/' ||
           (strchr(text, '/') && !strstr(text, "://") && !is_block);
}

static int ask(struct inspection *inspection, const struct explain_operation *operation,
               char *const *words, struct explanation *explanation)
{
    const char *text = words[0];
    if (operation->query == QUERY_REQUEST)
        return ask_about_request(inspection, text, words[1], explanation);
    if (operation->is_connection && !is_socket(text))
        return ask_about_host(inspection, text, explanation);
    bool is_in_home = text[0] == '~' && (!text[1] || text[1] == '/') && folders_home();
    AUTO_FREE char *path = text_format("%s%s", is_in_home ? folders_home() : "", text + is_in_home);
    if (inspection->is_inside)
        return inside_explain(&inspection->answer, operation->query, path, explanation);
    struct dry_run *dry_run = &inspection->dry_run;
    int error = operation->is_connection
                    ? dry_run_socket(dry_run, path, explanation)
                    : dry_run_file(dry_run, operation->access, path, explanation);
    if (error < 0)
        complain("cannot follow the path \"%s\": %s", text, strerror(-error));
    return error;
}

static void add_line(struct inspection *inspection, const char *label, const char *text)
{
    inspection_add_line(inspection, COLOUR_DIM, label, text);
}

/* The flag that would refuse what a rule allows, or NULL if there is none. */
static const char *refusing_flag(const struct explain_operation *operation, const struct rule *rule)
{
    if (operation->query == QUERY_REQUEST)
        return NULL;
    if (operation->is_connection)
        return rule->kind == RULE_ALLOW_SOCKET ? NULL : "--deny-domain";
    if (rule->is_device || (operation->access != ACCESS_READ && rule->kind == RULE_IMPLICIT))
        return NULL;
    if (operation->access == ACCESS_READ)
        return rule->kind == RULE_IMPLICIT ? "--deny-read" : NULL;
    return operation->access == ACCESS_WRITE ? "--deny-write" : "--deny-delete";
}

static void add_change(struct inspection *inspection, const struct explain_operation *operation,
                       const struct explanation *explanation)
{
    const struct rule *rule = explanation->verdict.rule;
    if (!explanation->verdict.allow) {
        if (rule->advice)
            add_line(inspection, rule->flag ? "why:" : "change:", rule->advice);
        if (rule->flag)
            add_line(inspection, "change:", buffer_text(&explanation->remedy));
        return;
    }
    if (inspection->is_inside)
        return;
    const char *flag = refusing_flag(operation, rule);
    if (flag) {
        AUTO_BUFFER struct buffer line = {0};
        buffer_format(&line, "refuse it with %s ", flag);
        quote_shell_word(&line, explanation->target.data);
        add_line(inspection, "change:", line.data);
    } else if (strcmp(rule->source, "built-in") != 0 &&
               strcmp(rule->source, "--download-only") != 0) {
        add_line(inspection, "change:", "remove or narrow the rule");
    }
}

static void describe(struct inspection *inspection, const struct explain_operation *operation,
                     const struct explanation *explanation)
{
    struct buffer *out = &inspection->out;
    const struct rule *rule = explanation->verdict.rule;
    bool allow = explanation->verdict.allow;
    colour_add(out, colour_is_wanted(STDOUT_FILENO), allow ? COLOUR_GREEN : COLOUR_RED,
               allow ? "allowed" : "denied");
    buffer_format(out, ": %s ", operation->name);
    quote_printable(out, explanation->target.data);
    buffer_add_char(out, '\n');
    AUTO_FREE char *text = rule->kind == RULE_IMPLICIT
                               ? copy_string(rule->text)
                               : text_format("%s %s", inspection_kind_name(rule->kind), rule->text);
    add_line(inspection, "rule:", text);
    add_line(inspection, "source:", rule->source);
    add_change(inspection, operation, explanation);
    for (const char *note = NULL; (note = inspection_next(&explanation->notes, note));)
        add_line(inspection, "note:", note);
    if (explanation->lacks_permission && allow)
        add_line(inspection, "note:", "the file system refuses it all the same, outside a run too");
}

int command_explain(char **words)
{
    AUTO_INSPECTION struct inspection inspection = {.label_width = sizeof("change:")};
    const struct option_group groups[] = {
        {"Policy options", policy_option_specs, &inspection.options},
        {0},
    };
    const struct usage usage = {"explain", synopsis, examples, groups};
    int result = options_parse(&usage, &words);
    char **question = words;
    int length = result == 0 && *words && strcmp(*words, "request") == 0 ? 3 : 2;
    while (result == 0 && words < question + length && *words && strcmp(*words, "--help") != 0)
        words++;
    bool is_whole = words == question + length;
    if ((result = result ?: options_parse(&usage, &words)) != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    if (!is_whole || *words) {
        complain("explain takes one action and one target, such as 'write src/a.c' or "
                 "'request GET URL'; see "
                 "'stile explain --help'");
        return RUN_STATUS_FAILED;
    }
    const struct explain_operation *operation = find_operation(question[0]);
    AUTO_EXPLANATION struct explanation explanation = {0};
    if (!operation || (!inspection_asks_run(&inspection) && inspection_load(&inspection) < 0) ||
        ask(&inspection, operation, question + 1, &explanation) < 0)
        return RUN_STATUS_FAILED;
    if (!inspection.is_inside)
        explanation_advise(&explanation, &inspection.dry_run.session);
    describe(&inspection, operation, &explanation);
    if (options_print(&inspection.out) < 0)
        return RUN_STATUS_FAILED;
    return explanation.verdict.allow ? 0 : STATUS_DENIED;
}
