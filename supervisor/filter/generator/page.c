/* The reference page, docs/system-calls.md. */
#include "supervisor/filter/generator/generator.h"

#include <stdio.h>

static const char introduction[] =
    "# System calls\n\n"
    "Every call that a run can make, from the table in `supervisor/filter/rows.h`. A call that is\n"
    "not here, and every call through a 32-bit entry point, fails with `ENOSYS`. arm64 lacks the\n"
    "older calls that have a newer form, such as `open`.\n\n"
    "Most refusals pass through the supervisor, which puts them in [the log](audit-log.md).\n"
    "Those that programs meet routinely and work around, such as `clone3`'s, stay in the "
    "kernel.\n\n"
    "The first row that matches decides. Conditions number the arguments from 0. A row marked\n"
    "`IN(...)` counts only in some runs:\n\n"
    "| Mode | When |\n|---|---|\n"
    "| `KERNEL_READS` | Landlock enforces the read rules, and its refusals are not reported |\n"
    "| `WATCH_SIGNALS` | Before Linux 6.12, or with `--audit` |\n"
    "| `MAKE_SOCKETS` | `pidfd_getfd` is refused, as by Docker's default profile |\n"
    "| `RESTART_SIGCHLD` | The kernel lacks `SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV` |\n"
    "| `TRACED` | The [ptrace backend](hosts.md) is in use |\n"
    "| `COUNT_PROCESSES` | With [`--max-procs` or `--max-cpu`](bounds.md) |\n"
    "| `LOGGED` | With `--audit` |\n"
    "| `FD_CHANNEL` | Both `TRACED` and `MAKE_SOCKETS` |\n\n"
    "`build/filter-generator --page` prints this page.\n";

static bool same_line(const struct row *a, const struct row *b)
{
    return (a->action == b->action || a->error) && a->error == b->error &&
           strcmp(a->text, b->text) == 0;
}

static void finish_line(const struct row *row)
{
    if (*row->text)
        printf(" | `%s` | ", row->text);
    else
        printf(" | | ");
    if (row->action == ACTION_ALLOW)
        printf("kernel");
    else if (row->action == ACTION_TRAP && !row->error)
        printf("supervisor");
    else if (row->error)
        printf("`%s`", strerrorname_np(row->error));
    else
        printf("pretended success");
    printf(" |\n");
}

void generator_print_page(const struct row *rows, size_t count)
{
    printf("%s", introduction);
    for (size_t i = 0; i < count; i++) {
        const struct row *row = &rows[i];
        if (row->action == ACTION_GROUP) {
            printf("\n## %s\n\n%s\n\n| Call | When | Answer |\n|---|---|---|\n", row->name,
                   row->text);
            continue;
        }
        printf(i > 0 && same_line(row - 1, row) ? ", `%s`" : "| `%s`", row->name);
        if (i + 1 == count || !same_line(row, row + 1))
            finish_line(row);
    }
}
