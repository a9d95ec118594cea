#include "tools/cli/inside.h"

#include "arch/abi.h"
#include "policy/base/complain.h"
#include "policy/base/quote.h"

#include <inttypes.h>

enum {
    FIRST_SIZE = 128 << 10,
};

bool inside_a_run(void)
{
    return errno_of(syscall(__NR_landlock_create_ruleset, NULL, 0, FILTER_PROBE_FLAGS)) == -EBUSY;
}

static int fetch(struct query_answer *answer, enum query_kind kind, const char *text)
{
    for (size_t size = FIRST_SIZE;;) {
        AUTO_FREE char *room = must(calloc(size, 1));
        int length = errno_of(TEMP_FAILURE_RETRY(
            syscall(__NR_prctl, QUERY_PRCTL, (long)(QUERY_VERSION << 8 | kind), text, room, size)));
        if (length < 0)
            return length;
        if ((size_t)length <= size) {
            buffer_append(&answer->bytes, room, (size_t)length);
            answer->is_reading = true;
            return 0;
        }
        size = (size_t)length + FIRST_SIZE;
    }
}

/* `text` is the path that was asked about, or NULL. */
static int check(const struct query_answer *answer, int error, const char *text)
{
    if (error == 0 && (answer->is_damaged || answer->at != answer->bytes.length))
        error = -EPROTO;
    if (error == -EPROTO || error == -EINVAL)
        complain("another release of stile started this run, and this one cannot ask it");
    else if (error == -E2BIG)
        complain("the answer is larger than stile's limit of %d MiB", QUERY_MAX_ANSWER >> 20);
    else if (error < 0 && text)
        complain("cannot follow the path \"%s\": %s", text, strerror(-error));
    else if (error < 0)
        complain("cannot ask the run's supervisor: %s", strerror(-error));
    return error;
}

int inside_refusals(struct query_answer *answer, struct refusal_list *list, const char **tmpdir)
{
    int error = fetch(answer, QUERY_REFUSALS, NULL);
    if (error == 0)
        query_transfer_refusals(answer, list, tmpdir);
    return check(answer, error, NULL);
}

int inside_rules(struct query_answer *answer, struct query_rules *rules)
{
    int error = fetch(answer, QUERY_RULES, NULL);
    if (error == 0)
        query_transfer_rules(answer, rules);
    return check(answer, error, NULL);
}

int inside_explain(struct query_answer *answer, enum query_kind kind, const char *text,
                   struct explanation *explanation)
{
    int error = fetch(answer, kind, text);
    if (error == 0)
        query_transfer_explanation(answer, explanation);
    return check(answer, error, kind >= QUERY_HOST ? NULL : text);
}

void inside_add_refusal(struct buffer *out, const struct refusal *refusal)
{
    AUTO_BUFFER struct buffer line = {0};
    refusal_describe(&line, refusal);
    quote_printable(out, line.data);
    if (refusal->count > 1)
        buffer_format(out, " [%" PRIu64 " times]", refusal->count);
    buffer_add_char(out, '\n');
}
