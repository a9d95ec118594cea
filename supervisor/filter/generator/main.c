/*
 * Prints the filters as C or, with --page, the reference page.
 *
 * The table orders a call's rows, but libseccomp does not order its rules. So the rows are sorted
 * into layers within which order does not matter, each layer is compiled alone, and the programs
 * are chained: where one has no verdict, it jumps to the start of the next.
 */
#include "supervisor/filter/generator/generator.h"

#include <err.h>
#include <seccomp.h>
#include <stdio.h>

#define HANDLER(name) NULL
#include "supervisor/filter/relay_rows.h"

enum {
    LAST_LAYER = 6, /* holds the rows without conditions */
    SORTED_AS_TREE = 2,
};

#define NO_VERDICT SCMP_ACT_TRACE(0xffff)

static void check(int result, const char *what)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s: %s", what, strerror(-result));
}

/* WSL2's filter hands bind to its own listener, which outranks a tracer but not a signal. */
static uint32_t action_of(const struct row *row, unsigned modes)
{
    if (row->action == ACTION_TRAP && (modes & MODE_TRACED))
        return row->number == __NR_bind ? SCMP_ACT_TRAP : SCMP_ACT_TRACE(0);
    if (row->action == ACTION_REFUSE)
        return SCMP_ACT_ERRNO(row->error);
    return row->action == ACTION_TRAP ? SCMP_ACT_NOTIFY : SCMP_ACT_ALLOW;
}

/* A row's layer is the number of times that the action has changed among its call's rows so far. */
static int layer_of(const struct row *rows, size_t index, unsigned modes)
{
    int layer = 0;
    const struct row *before = NULL;
    for (const struct row *row = rows; row <= rows + index; row++) {
        if (row->number != rows[index].number || !row_applies(row, modes))
            continue;
        if (before && !condition_is_set(before->when))
            return -1; /* an earlier row decides every call */
        layer += before && action_of(before, modes) != action_of(row, modes);
        before = row;
    }
    if (!condition_is_set(rows[index].when))
        return LAST_LAYER;
    if (layer >= LAST_LAYER)
        errx(EXIT_FAILURE, "%s: too many changes of action", rows[index].name);
    return layer;
}

static void add_rule(scmp_filter_ctx context, const struct row *row, unsigned modes)
{
    struct scmp_arg_cmp comparisons[ROW_MAX_CONDITIONS];
    unsigned count = 0;
    for (; count < ROW_MAX_CONDITIONS && condition_is_set(&row->when[count]); count++) {
        const struct condition *when = &row->when[count];
        comparisons[count] =
            (struct scmp_arg_cmp){when->argument, when->nonzero ? SCMP_CMP_NE : SCMP_CMP_MASKED_EQ,
                                  when->mask, when->value};
    }
    check(seccomp_rule_add_exact_array(context, action_of(row, modes), row->number, count,
                                       comparisons),
          row->name);
}

static void append_layer(struct bpf_program *program, scmp_filter_ctx context)
{
    AUTO_FD int fd = memfd_create("layer", MFD_CLOEXEC);
    check(errno_of(fd), "memfd_create");
    check(seccomp_export_bpf(context, fd), "seccomp_export_bpf");
    size_t start = program->length;
    size_t room = sizeof(program->code) - start * sizeof(program->code[0]);
    int size = errno_of(pread(fd, program->code + start, room, 0));
    check((size_t)size == room ? -E2BIG : size, "the filter");
    program->length += (size_t)size / sizeof(program->code[0]);

    for (size_t i = start; i < program->length; i++) {
        struct sock_filter *step = &program->code[i];
        if (step->code == (BPF_RET | BPF_K) && step->k == NO_VERDICT)
            *step =
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(program->length - i - 1));
        else if (step->code == (BPF_RET | BPF_K) && step->k == SCMP_ACT_TRAP)
            step->k |= FILTER_SIGNAL_MARK; /* libseccomp takes no data for this action */
    }
}

static void compile_layer(struct bpf_program *program, const struct row *rows, size_t count,
                          unsigned modes, int layer)
{
    uint32_t otherwise = layer == LAST_LAYER ? SCMP_ACT_ERRNO(ENOSYS) : NO_VERDICT;
    scmp_filter_ctx context = must(seccomp_init(otherwise));
    /* Other architectures include the 32-bit and x32 entry points of this one. */
    check(seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "attribute");
    if (layer == LAST_LAYER)
        check(seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, SORTED_AS_TREE), "attribute");

    size_t added = 0;
    for (size_t i = 0; i < count; i++) {
        if (row_applies(&rows[i], modes) && layer_of(rows, i, modes) == layer &&
            action_of(&rows[i], modes) != otherwise) {
            add_rule(context, &rows[i], modes);
            added++;
        }
    }
    if (added)
        append_layer(program, context);
    seccomp_release(context);
}

/* Returns the number of instructions. */
static size_t print_program(const char *name, const struct row *rows, size_t count, unsigned modes)
{
    AUTO_FREE struct bpf_program *program = NEW(struct bpf_program);
    for (int layer = 0; layer <= LAST_LAYER; layer++)
        compile_layer(program, rows, count, modes, layer);
    generator_compact(program);

    printf("static const struct sock_filter %s_%u[] = {\n", name, modes);
    for (size_t i = 0; i < program->length; i++) {
        const struct sock_filter *step = &program->code[i];
        printf("    {%#x, %u, %u, %#x},\n", step->code, step->jt, step->jf, step->k);
    }
    printf("};\n\n");
    return program->length;
}

static void print_programs(void)
{
    /* The kernel that builds the filter need not be one that could run it. */
    check(seccomp_api_set(6), "seccomp_api_set");

    printf("#include \"supervisor/filter/programs.h\"\n");
    printf("#include \"supervisor/relay/confine.h\"\n\n");
    size_t lengths[MODE_COMBINATIONS];
    for (unsigned modes = 0; modes < MODE_COMBINATIONS; modes++)
        lengths[modes] = print_program("program", table_rows, COUNT_OF(table_rows), modes);
    printf("const struct filter_program filter_programs[] = {\n");
    for (unsigned modes = 0; modes < MODE_COMBINATIONS; modes++)
        printf("    {program_%u, %zu},\n", modes, lengths[modes]);
    printf("};\n\n");

    size_t length = print_program("relay", relay_rows, COUNT_OF(relay_rows), 0);
    printf("const struct sock_fprog confine_filter = {%zu, (void *)relay_0};\n", length);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--page") == 0)
        generator_print_page(table_rows, COUNT_OF(table_rows));
    else
        print_programs();
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
