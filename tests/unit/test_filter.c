/* Holds the compiled BPF of every mode to the table, by running it in an interpreter. */
#include "supervisor/filter/programs.h"

#define HANDLER(name) NULL
#include "supervisor/filter/relay_rows.h"

#include "supervisor/relay/confine.h"

#include <linux/audit.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ARGUMENTS = 6,
    RANDOM_CALLS = 100, /* for each row with conditions, in each mode */
    NUMBERS = 2048,
    X32_BIT = 0x40000000,
    ABSENT = SECCOMP_RET_ERRNO | ENOSYS,
};

static const uint32_t architectures[] = {AUDIT_ARCH_X86_64, AUDIT_ARCH_AARCH64, AUDIT_ARCH_I386,
                                         AUDIT_ARCH_ARM, 0};
static uint32_t native;

static bool jumps(const struct sock_filter *step, uint32_t value)
{
    switch (step->code) {
    case BPF_JMP | BPF_JEQ | BPF_K:
        return value == step->k;
    case BPF_JMP | BPF_JGT | BPF_K:
        return value > step->k;
    case BPF_JMP | BPF_JGE | BPF_K:
        return value >= step->k;
    case BPF_JMP | BPF_JSET | BPF_K:
        return value & step->k;
    default:
        fail_msg("unknown instruction %#x", step->code);
        return false;
    }
}

static uint32_t interpret(const struct filter_program *program, const struct seccomp_data *call)
{
    uint32_t value = 0;
    for (size_t at = 0; at < program->length; at++) {
        const struct sock_filter *step = &program->code[at];
        if (step->code == (BPF_RET | BPF_K))
            return step->k;
        if (step->code == (BPF_LD | BPF_W | BPF_ABS))
            memcpy(&value, (const char *)call + step->k, sizeof(value));
        else if (step->code == (BPF_ALU | BPF_AND | BPF_K))
            value &= step->k;
        else if (step->code == (BPF_JMP | BPF_JA))
            at += step->k;
        else
            at += jumps(step, value) ? step->jt : step->jf;
    }
    fail_msg("the program runs off its end for call %d", call->nr);
    return 0;
}

static uint32_t answer_of(const struct row *row, unsigned modes)
{
    if (!row)
        return ABSENT;
    if (row->action == ACTION_REFUSE)
        return SECCOMP_RET_ERRNO | (uint32_t)row->error;
    if (row->action == ACTION_TRAP && (modes & MODE_TRACED))
        return row->number == __NR_bind ? SECCOMP_RET_TRAP | FILTER_SIGNAL_MARK : SECCOMP_RET_TRACE;
    return row->action == ACTION_TRAP ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW;
}

static void check(unsigned modes, int number, const uint64_t args[static ARGUMENTS])
{
    struct seccomp_data call = {.nr = number, .arch = native};
    memcpy(call.args, args, sizeof(call.args));
    uint32_t wanted = answer_of(table_find(modes, number, args), modes);
    uint32_t given = interpret(&filter_programs[modes], &call);
    if (given != wanted)
        fail_msg("mode %u, call %d (%#lx, %#lx, %#lx, %#lx, %#lx): %#x in place of %#x", modes,
                 number, args[0], args[1], args[2], args[3], args[4], given, wanted);
}

static uint64_t draw(void)
{
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

/* Changes no more of `args` than it must. */
static void satisfy(const struct row *row, uint64_t args[static ARGUMENTS])
{
    for (size_t i = 0; i < ROW_MAX_CONDITIONS; i++) {
        const struct condition *when = &row->when[i];
        uint64_t *argument = &args[when->argument];
        *argument = (*argument & ~when->mask) | when->value;
        if (when->nonzero && !*argument)
            *argument = 1;
    }
}

static void every_number_has_its_row_or_is_absent(void **state)
{
    (void)state;
    for (unsigned modes = 0; modes < MODE_COMBINATIONS; modes++) {
        for (int number = -NUMBERS; number < NUMBERS; number++) {
            check(modes, number, (uint64_t[ARGUMENTS]){0});
            check(modes, number, (uint64_t[]){draw(), draw(), draw(), draw(), draw(), draw()});
        }
    }
}

static void check_around(unsigned modes, const struct row *row)
{
    uint64_t args[ARGUMENTS] = {0};
    satisfy(row, args);
    check(modes, row->number, args);
    for (unsigned bit = 0; bit < ARGUMENTS * 64; bit++) {
        args[bit / 64] ^= 1ULL << bit % 64;
        check(modes, row->number, args);
        args[bit / 64] ^= 1ULL << bit % 64;
    }
    for (int i = 0; i < RANDOM_CALLS; i++) {
        for (size_t j = 0; j < ARGUMENTS; j++)
            args[j] = draw() >> draw() % 64;
        satisfy(row, args);
        check(modes, row->number, args);
    }
}

static void each_condition_holds_to_the_bit(void **state)
{
    (void)state;
    for (unsigned modes = 0; modes < MODE_COMBINATIONS; modes++)
        for (const struct row *row = table_rows; row < table_rows + COUNT_OF(table_rows); row++)
            if (row->number >= 0 && condition_is_set(row->when))
                check_around(modes, row);
}

static void other_entry_points_are_absent(void **state)
{
    (void)state;
    for (unsigned modes = 0; modes < MODE_COMBINATIONS; modes++) {
        for (int number = 0; number < NUMBERS; number++) {
            for (size_t i = 0; i < COUNT_OF(architectures); i++) {
                int given = architectures[i] == native ? number | X32_BIT : number;
                struct seccomp_data call = {.nr = given, .arch = architectures[i]};
                assert_int_equal(interpret(&filter_programs[modes], &call), ABSENT);
            }
        }
    }
}

/* A row that is parted from its call's others, or shadowed by one, would silently do nothing. */
static void every_row_decides_some_call(void **state)
{
    (void)state;
    for (const struct row *row = table_rows; row < table_rows + COUNT_OF(table_rows); row++) {
        bool decides = row->number < 0;
        for (unsigned turn = 0; !decides && turn < RANDOM_CALLS * MODE_COMBINATIONS; turn++) {
            uint64_t args[ARGUMENTS];
            for (size_t j = 0; j < ARGUMENTS; j++)
                args[j] = draw() % 2 ? draw() : 0;
            satisfy(row, args);
            const struct row *found = table_find(turn % MODE_COMBINATIONS, row->number, args);
            decides = found && found->action == row->action && !strcmp(found->text, row->text);
        }
        if (!decides)
            fail_msg("no call reaches %s %s", row->name, row->text);
    }
}

static void check_relay(struct seccomp_data call)
{
    uint32_t wanted = ABSENT;
    for (const struct row *row = relay_rows; row < relay_rows + COUNT_OF(relay_rows); row++) {
        bool matches = call.arch == native && row->number == call.nr;
        for (const struct condition *when = row->when; when < row->when + ROW_MAX_CONDITIONS;
             when++)
            matches &= (call.args[when->argument] & when->mask) == when->value;
        if (matches)
            wanted = SECCOMP_RET_ALLOW;
    }
    struct filter_program program = {confine_filter.filter, confine_filter.len};
    assert_int_equal(interpret(&program, &call), wanted);
}

static void the_relay_has_its_rows_and_nothing_else(void **state)
{
    (void)state;
    for (int number = 0; number < NUMBERS; number++) {
        check_relay((struct seccomp_data){number | X32_BIT, native});
        for (size_t i = 0; i < COUNT_OF(architectures); i++)
            check_relay((struct seccomp_data){number, architectures[i]});
    }
    for (const struct row *row = relay_rows; row < relay_rows + COUNT_OF(relay_rows); row++) {
        for (unsigned bit = 0; row->number >= 0 && bit < ARGUMENTS * 64; bit++) {
            uint64_t args[ARGUMENTS] = {0};
            satisfy(row, args);
            args[bit / 64] ^= 1ULL << bit % 64;
            struct seccomp_data call = {row->number, native};
            memcpy(call.args, args, sizeof(call.args));
            check_relay(call);
        }
    }
}

static int find_native_architecture(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (interpret(filter_programs, &(struct seccomp_data){__NR_getpid, architectures[i]}) !=
            ABSENT)
            native = architectures[i];
    return native & __AUDIT_ARCH_64BIT ? 0 : -1;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_number_has_its_row_or_is_absent),
        cmocka_unit_test(each_condition_holds_to_the_bit),
        cmocka_unit_test(other_entry_points_are_absent),
        cmocka_unit_test(every_row_decides_some_call),
        cmocka_unit_test(the_relay_has_its_rows_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, find_native_architecture, NULL);
}
