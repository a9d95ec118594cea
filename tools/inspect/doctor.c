/* `stile doctor`: what this host has, whether a run works on it, and what to do about each gap. */
#include "arch/abi.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/text.h"
#include "tools/cli/commands.h"
#include "tools/inspect/inspection.h"
#include "tools/inspect/self_test.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/utsname.h>

enum {
    FORMAT = 1,
    FEATURE_COUNT = 11,
    STATUS_NOT_OK = 1,
    MAX_COMPLAINTS_SIZE = 64 << 10,
};

static const char synopsis[] =
    "Usage: stile doctor [OPTIONS]\n"
    "\n"
    "Shows which kernel features stile finds and which backend it would use, tests a\n"
    "real run on files and sockets of its own, and checks the settings that apply here.\n";

static const char examples[] =
    "Examples:\n"
    "  stile doctor\n"
    "  stile doctor --claude\n"
    "  stile doctor --json | jq .ok\n"
    "\n"
    "The exit status is 0 if runs work here, 1 if they do not, and 125 if stile failed.\n";

struct host_feature {
    const char *name;
    bool is_present;
    const char *advice; /* for when it is not */
};

struct diagnosis {
    struct utsname system;
    struct host host;
    const char *backend;                         /* NULL if no run can start */
    struct host_feature features[FEATURE_COUNT]; /* only with a backend */
    struct self_test_result tests[SELF_TEST_COUNT];
    struct buffer *problems; /* each ended by a NUL */
    bool is_ok;
};

static void list_features(struct diagnosis *diagnosis, bool has_listener)
{
    const struct host *has = &diagnosis->host;
    int abi = has->landlock_abi;
    bool scopes_are_claimed = has->landlock_reported >= ARCH_LANDLOCK_SCOPES;
    const struct host_feature features[FEATURE_COUNT] = {
        {"seccomp listener", has_listener,
         "the host holds it, as WSL2 does with mirrored networking; under ptrace, debuggers and "
         "LeakSanitizer cannot run, and calls cost more"},
        {"killable wait for the listener", has->killable_wait,
         "stile uses ptrace instead, under which debuggers and LeakSanitizer cannot run, and calls "
         "cost more; Linux 5.19 and RHEL 10 have it"},
        {"Landlock for truncation", abi >= ARCH_LANDLOCK_TRUNCATE,
         "the supervisor alone checks it; Linux 6.2 adds the second layer"},
        {"Landlock for TCP", abi >= ARCH_LANDLOCK_TCP,
         "the supervisor alone checks it; Linux 6.7 adds the second layer"},
        {"Landlock for device ioctls", abi >= ARCH_LANDLOCK_IOCTL,
         "the supervisor alone checks them; Linux 6.10 adds the second layer"},
        {"Landlock for signals and abstract sockets", abi >= ARCH_LANDLOCK_SCOPES,
         scopes_are_claimed
             ? "the kernel claims this, but it failed a trial, so the supervisor alone checks them"
             : "the supervisor alone checks them; Linux 6.12 adds the second layer"},
        {"Landlock for Unix sockets by path", abi >= ARCH_LANDLOCK_UNIX_PATHS,
         "the supervisor alone checks them; Linux 7.1 adds the second layer"},
        {"Landlock for UDP", abi >= ARCH_LANDLOCK_UDP,
         "the supervisor alone checks it; Linux 7.2 adds the second layer"},
        {"pidfd_getfd", has->can_take_fds,
         "the supervisor makes the run's sockets itself; in Docker, --cap-add SYS_PTRACE lifts "
         "the limits of that"},
        {"pidfds for threads", has->thread_pidfds,
         "socket calls take a longer way; Linux 6.9 has them"},
        {"restart before receive", has->restart_before_receive,
         "a signal handler without SA_RESTART can, rarely, make a file call fail with EINTR; no "
         "action is needed, and a later kernel removes that"},
    };
    memcpy(diagnosis->features, features, sizeof(features));
}

static void examine_host(struct diagnosis *diagnosis)
{
    if (host_probe(0, &diagnosis->host) < 0)
        return;
    bool has_listener = !host_listener_is_taken();
    diagnosis->backend = has_listener && diagnosis->host.killable_wait ? "notify" : "ptrace";
    list_features(diagnosis, has_listener);
    self_test_run(diagnosis->tests);
    diagnosis->is_ok = true;
    for (size_t i = 0; i < SELF_TEST_COUNT; i++)
        diagnosis->is_ok &= diagnosis->tests[i].passed || diagnosis->tests[i].skipped;
}

static void keep_problems(struct diagnosis *diagnosis, int complaints)
{
    AUTO_BUFFER struct buffer text = {0};
    if (lseek(complaints, 0, SEEK_SET) == 0)
        (void)buffer_read_fd(&text, complaints, MAX_COMPLAINTS_SIZE);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        line += text_starts_with(line, "stile: ") ? strlen("stile: ") : 0;
        if (*line && !text_starts_with(line, "warning: "))
            buffer_append(diagnosis->problems, line, strlen(line) + 1);
    }
}

/* Runs the checks, and captures the errors that they print, which become the list of problems. */
static int examine(struct diagnosis *diagnosis, struct inspection *inspection)
{
    AUTO_FD int complaints = memfd_create("complaints", MFD_CLOEXEC);
    AUTO_FD int original = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (complaints < 0 || uname(&diagnosis->system) < 0 || dup2(complaints, STDERR_FILENO) < 0) {
        int error = last_error();
        complain("cannot examine this host: %s", strerror(-error));
        return error;
    }
    examine_host(diagnosis);
    diagnosis->is_ok &= inspection_load(inspection) == 0;
    dup2(original, STDERR_FILENO);
    keep_problems(diagnosis, complaints);
    return 0;
}

static const char *result_name(const struct self_test_result *test)
{
    return test->skipped ? "skipped" : test->passed ? "passed" : "failed";
}

static void add_json(const struct diagnosis *diagnosis, struct inspection *inspection)
{
    struct buffer *out = &inspection->out;
    json_open(out, NULL, '{');
    json_put_number(out, "format", FORMAT);
    json_put_flag(out, "ok", diagnosis->is_ok);
    json_put_string(out, "kernel", diagnosis->system.release);
    json_put_string(out, "machine", diagnosis->system.machine);
    json_put_number(out, "landlock", MAX(diagnosis->host.landlock_reported, 0));
    json_put_number(out, "landlockUsed", MAX(diagnosis->host.landlock_abi, 0));
    json_put_string(out, "backend", diagnosis->backend);
    json_open(out, "features", '[');
    for (size_t i = 0; diagnosis->backend && i < FEATURE_COUNT; i++) {
        const struct host_feature *feature = &diagnosis->features[i];
        json_open(out, NULL, '{');
        json_put_string(out, "name", feature->name);
        json_put_flag(out, "present", feature->is_present);
        json_put_string(out, "advice", feature->is_present ? NULL : feature->advice);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_open(out, "selfTest", '[');
    for (size_t i = 0; diagnosis->backend && i < SELF_TEST_COUNT; i++) {
        json_open(out, NULL, '{');
        json_put_string(out, "name", diagnosis->tests[i].name);
        json_put_string(out, "result", result_name(&diagnosis->tests[i]));
        json_close(out, '}');
    }
    json_close(out, ']');
    inspection_put_strings(out, "problems", diagnosis->problems);
    inspection_put_strings(out, "warnings", &inspection->warnings);
    json_close(out, '}');
    buffer_add_char(out, '\n');
}

static void add_text(const struct diagnosis *diagnosis, struct inspection *inspection)
{
    struct buffer *out = &inspection->out;
    buffer_format(out, "Linux %s on %s", diagnosis->system.release, diagnosis->system.machine);
    if (diagnosis->backend) {
        const struct host *host = &diagnosis->host;
        buffer_format(out, ", Landlock version %d", host->landlock_reported);
        if (host->landlock_abi < host->landlock_reported)
            buffer_format(out, " (works as %d)", host->landlock_abi);
        buffer_format(out, ", backend %s", diagnosis->backend);
    }
    buffer_add_char(out, '\n');
    for (size_t i = 0; diagnosis->backend && i < FEATURE_COUNT; i++) {
        const struct host_feature *feature = &diagnosis->features[i];
        AUTO_FREE char *gap = text_format("%s: %s", feature->name, feature->advice);
        if (feature->is_present)
            inspection_add_line(inspection, COLOUR_GREEN, "found", feature->name);
        else
            inspection_add_line(inspection, COLOUR_YELLOW, "missing", gap);
    }
    buffer_add(out, diagnosis->backend ? "Self-test\n" : "");
    for (size_t i = 0; diagnosis->backend && i < SELF_TEST_COUNT; i++) {
        const struct self_test_result *test = &diagnosis->tests[i];
        enum colour colour = test->passed ? COLOUR_GREEN : COLOUR_RED;
        inspection_add_line(inspection, test->skipped ? COLOUR_YELLOW : colour, result_name(test),
                            test->name);
    }
    buffer_add(out, diagnosis->problems->length || inspection->warnings.length ? "To do\n" : "");
    for (const char *text = NULL; (text = inspection_next(diagnosis->problems, text));)
        inspection_add_line(inspection, COLOUR_RED, "problem", text);
    for (const char *text = NULL; (text = inspection_next(&inspection->warnings, text));)
        inspection_add_line(inspection, COLOUR_YELLOW, "warning", text);
    buffer_add(out, diagnosis->is_ok ? "stile works here.\n" : "stile does not work here.\n");
}

int command_doctor(char **words)
{
    if (*words && strcmp(*words, SELF_TEST_WORD) == 0)
        self_test_inside(words + 1);
    AUTO_INSPECTION struct inspection inspection = {.label_width = sizeof("warning ")};
    int result = inspection_parse(&inspection, (struct usage){"doctor", synopsis, examples}, words,
                                  "see 'stile doctor --help'");
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    AUTO_BUFFER struct buffer problems = {0};
    struct diagnosis diagnosis = {.problems = &problems};
    if (examine(&diagnosis, &inspection) < 0)
        return RUN_STATUS_FAILED;
    (inspection.wants_json ? add_json : add_text)(&diagnosis, &inspection);
    if (options_print(&inspection.out) < 0)
        return RUN_STATUS_FAILED;
    return diagnosis.is_ok ? 0 : STATUS_NOT_OK;
}
