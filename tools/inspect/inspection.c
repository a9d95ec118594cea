#include "tools/inspect/inspection.h"

#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/quote.h"
#include "tools/inspect/hazards.h"

int inspection_parse(struct inspection *inspection, struct usage usage, char **words,
                     const char *hint)
{
    static const struct option_spec specs[] = {
        {0, "--json", NULL, "print one JSON object", OPTION_FLAG(struct inspection, wants_json)},
        {0},
    };
    usage.groups = (const struct option_group[]){
        {"Options", specs, inspection},
        {"Policy options", policy_option_specs, &inspection->options},
        {0},
    };
    int result = options_parse(&usage, &words);
    if (result != 0 || !*words)
        return result;
    complain("%s takes only options, not \"%s\"; %s", usage.command, *words, hint);
    return -EINVAL;
}

const char *inspection_kind_name(enum rule_kind kind)
{
    switch (kind) {
    case RULE_IMPLICIT:
    case RULE_KIND_COUNT:
        return "implicit";
    case RULE_ALLOW_WRITE:
        return "allowWrite";
    case RULE_DENY_WRITE:
        return "denyWrite";
    case RULE_DENY_DELETE:
        return "denyDelete";
    case RULE_ALLOW_READ:
        return "allowRead";
    case RULE_DENY_READ:
        return "denyRead";
    case RULE_BLANK_READ:
        return "blankRead";
    case RULE_SECRET:
        return "credentials.files";
    case RULE_SCRATCH:
        return "scratch";
    case RULE_PRIVATE:
        return "private";
    case RULE_AUDIT_READ:
        return "auditReads";
    case RULE_ALLOW_PROTECTED:
        return "allowProtected";
    case RULE_ALLOW_DOMAIN:
        return "allowedDomains";
    case RULE_DENY_DOMAIN:
        return "deniedDomains";
    case RULE_DENY_ADDRESS:
        return "deniedResolvedAddresses";
    case RULE_ALLOW_SOCKET:
        return "allowUnixSockets";
    case RULE_ALLOW_PORT:
        return "allowLocalPorts";
    case RULE_DENY_VARIABLE:
        return "credentials.envVars";
    case RULE_ALLOW_VARIABLE:
        return "allowEnv";
    case RULE_ALLOW_URL_READ:
        return "network.allowRead";
    case RULE_ALLOW_URL_WRITE:
        return "network.allowWrite";
    case RULE_DENY_URL_READ:
        return "network.denyRead";
    case RULE_DENY_URL_WRITE:
        return "network.denyWrite";
    case RULE_DOWNLOAD_POST:
        return "network.downloadPosts";
    }
    abort();
}

const char *inspection_next(const struct buffer *strings, const char *previous)
{
    size_t at = previous ? (size_t)(previous - strings->data) + strlen(previous) + 1 : 0;
    return at < strings->length ? strings->data + at : NULL;
}

bool inspection_asks_run(struct inspection *inspection)
{
    const struct policy_options *options = &inspection->options;
    inspection->is_inside = policy_options_use_default(options) && !options->rules.count &&
                            !options->presets && !options->strict && inside_a_run();
    return inspection->is_inside;
}

int inspection_load(struct inspection *inspection)
{
    int error = policy_options_load(&inspection->options)
                    ?: dry_run_start(inspection->options.builder, &inspection->dry_run);
    if (error < 0)
        return error;
    inspection->policy = inspection->dry_run.session.policy;
    const char *warning;
    for (size_t i = 0; (warning = policy_builder_warning(inspection->options.builder, i)); i++)
        buffer_append(&inspection->warnings, warning, strlen(warning) + 1);

    AUTO_BUFFER struct buffer hazards = {0};
    hazards_find(&inspection->dry_run, &hazards);
    for (warning = NULL; (warning = inspection_next(&hazards, warning));) {
        complain("warning: %s", warning);
        buffer_append(&inspection->warnings, warning, strlen(warning) + 1);
    }
    return 0;
}

void inspection_add_line(struct inspection *inspection, enum colour colour, const char *label,
                         const char *text)
{
    struct buffer *out = &inspection->out;
    buffer_add(out, "  ");
    colour_add(out, colour_is_wanted(STDOUT_FILENO), colour, label);
    buffer_format(out, "%*s", inspection->label_width - (int)strlen(label), "");
    quote_printable(out, text);
    buffer_add_char(out, '\n');
}

void inspection_free(struct inspection *inspection)
{
    dry_run_end(&inspection->dry_run);
    query_answer_free(&inspection->answer);
    policy_options_free(&inspection->options);
    buffer_free(&inspection->warnings);
    buffer_free(&inspection->out);
}

void inspection_put_strings(struct buffer *out, const char *key, const struct buffer *strings)
{
    json_open(out, key, '[');
    for (const char *item = NULL; (item = inspection_next(strings, item));)
        json_put_string(out, NULL, item);
    json_close(out, ']');
}
