#include "tools/inspect/inspection.h"

#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "tools/cli/colour.h"
#include "tools/inspect/hazards.h"

static int note_json(void *target, const struct option_spec *spec, const char *value)
{
    (void)spec;
    (void)value;
    ((struct inspection *)target)->wants_json = true;
    return 0;
}

const struct option_spec inspection_json_specs[] = {
    {0, "--json", NULL, "print one JSON object", note_json},
    {0},
};

const char *inspection_next(const struct buffer *strings, const char *previous)
{
    size_t at = previous ? (size_t)(previous - strings->data) + strlen(previous) + 1 : 0;
    return at < strings->length ? strings->data + at : NULL;
}

int inspection_load(struct inspection *inspection)
{
    int error = policy_options_load(&inspection->options)
                    ?: dry_run_start(inspection->options.builder, &inspection->dry_run);
    if (error < 0)
        return error;
    inspection->policy = inspection->dry_run.session.policy;
    inspection->coloured = colour_is_wanted(STDOUT_FILENO);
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

void inspection_free(struct inspection *inspection)
{
    dry_run_end(&inspection->dry_run);
    policy_options_free(&inspection->options);
    buffer_free(&inspection->warnings);
    buffer_free(&inspection->out);
}

void emit_strings(struct buffer *out, const char *key, const struct buffer *strings)
{
    json_open(out, key, '[');
    for (const char *item = NULL; (item = inspection_next(strings, item));)
        json_put_string(out, NULL, item);
    json_close(out, ']');
}
