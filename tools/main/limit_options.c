#include "tools/main/limit_options.h"

#include "policy/base/buffer.h"
#include "policy/base/complain.h"
#include "supervisor/core/options.h"
#include "tools/cli/quantity.h"

static const struct {
    int (*parse)(const char *text, int64_t *value);
    int64_t least;
    const char *form;
} kinds[] = {
    [LIMIT_TIME] = {quantity_parse_duration, 1, "a time above zero, such as 30, 0.5 or 10m"},
    [LIMIT_PROCESSES] = {quantity_parse_count, 1, "a whole number of processes, at least 1"},
    /* Less than this is a forgotten unit. */
    [LIMIT_MEMORY] = {quantity_parse_size, 1 << 20, "a size of at least 1M, such as 512M or 1.5G"},
    [LIMIT_FILE_SIZE] = {quantity_parse_size, 0, "a size such as 4096, 100M or 1.5G"},
};

static int note_limit(void *target, const struct option_spec *spec, const char *value)
{
    struct limit *limit = (struct limit *)target + spec->detail;
    if (limit->is_set) {
        complain("%s can be given only once", spec->name);
        return -EINVAL;
    }
    int error = kinds[spec->detail].parse(value, &limit->value);
    if (error == -ERANGE) {
        complain("%s %s is too large; leave the option out for no limit", spec->name, value);
        return error;
    }
    if (error < 0 || limit->value < kinds[spec->detail].least) {
        complain("%s takes %s, not \"%s\"", spec->name, kinds[spec->detail].form, value);
        return -EINVAL;
    }
    limit->is_set = true;
    return 0;
}

const struct option_spec limit_option_specs[] = {
    {0, "--timeout", "SECONDS", "end every process after this time, with status 124", note_limit,
     LIMIT_TIME},
    {0, "--max-procs", "N", "let the run have at most N processes at once", note_limit,
     LIMIT_PROCESSES},
    {0, "--max-memory", "SIZE", "end the run if it holds more than this, such as 2G", note_limit,
     LIMIT_MEMORY},
    {0, "--max-file-size", "SIZE", "let no file grow beyond this", note_limit, LIMIT_FILE_SIZE},
    {0},
};
