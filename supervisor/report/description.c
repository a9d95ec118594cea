#include "supervisor/report/description.h"

#include "policy/base/json_writer.h"
#include "policy/base/version.h"
#include "supervisor/report/audit.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/utsname.h>

/* getpwuid could load modules and ask servers, which would slow every start. */
static void add_user(struct buffer *record)
{
    json_put_number(record, "uid", getuid());
    FILE *accounts = fopen("/etc/passwd", "re");
    if (!accounts)
        return;
    struct passwd room, *account = NULL;
    char line[4096];
    while (fgetpwent_r(accounts, &room, line, sizeof(line), &account) == 0 &&
           account->pw_uid != getuid())
        continue;
    json_put_string_if_set(record, "user", account ? account->pw_name : NULL);
    (void)fclose(accounts);
}

static void add_host(struct buffer *record)
{
    struct utsname host;
    if (uname(&host) < 0)
        return;
    json_put_string(record, "host", host.nodename);
    json_put_string(record, "kernel", host.release);
    json_put_string(record, "machine", host.machine);
}

static void add_limits(struct buffer *record, const struct limit *limits)
{
    static const char *const names[LIMIT_COUNT] = {
        [LIMIT_TIME] = "timeout_microseconds", [LIMIT_PROCESSES] = "processes",
        [LIMIT_MEMORY] = "memory_bytes",       [LIMIT_FILE_SIZE] = "file_size_bytes",
        [LIMIT_CPU] = "cpu_microseconds",      [LIMIT_DISK] = "disk_bytes",
    };
    json_open(record, "limits", '{');
    for (enum limit_kind kind = 0; kind < LIMIT_COUNT; kind++) {
        if (limits[kind].is_set)
            json_put_number(record, names[kind], limits[kind].value);
    }
    json_close(record, '}');
}

static void add_words(struct buffer *record, const char *key, const char *const *words)
{
    json_open(record, key, '[');
    for (; *words; words++)
        json_put_string(record, NULL, *words);
    json_close(record, ']');
}

void description_add(struct buffer *record, const struct session *session,
                     const struct command_options *command)
{
    static const char *const optional_records[] = {"exec", "content", "request", "transfer", NULL};
    const struct policy *policy = session->policy;
    add_words(record, "argv", (const char *const *)command->argv);
    json_put_string_if_set(record, "cwd", policy_cwd(policy));
    json_put_string_if_set(record, "home", policy_home(policy));
    json_put_string_if_set(record, "tmpdir", session->tmpdir);
    json_put_string(record, "reads",
                    session->supervised_reads ? "supervisor"
                    : session->reports_reads  ? "reported"
                                              : "kernel");
    json_put_flag_if_set(record, "profile", audit_uses_default_profile(policy));
    json_put_string(record, "version", STILE_VERSION);
    add_host(record);
    add_user(record);
    json_put_string_if_set(record, "session", session->options->name);
    json_put_flag_if_set(record, "scratch", session->options->scratch);
    add_limits(record, command->limits);
    add_words(record, "records", optional_records);
}
