#include "tools/dry_run/dry_run.h"

#include "arch/abi.h"
#include "policy/base/complain.h"
#include "policy/rules/renewal.h"
#include "policy/verdict/files.h"
#include "supervisor/core/caller.h"
#include "supervisor/credentials/load.h"
#include "supervisor/credentials/masks.h"
#include "supervisor/fs/files.h"
#include "supervisor/fs/masked.h"
#include "supervisor/fs/spares.h"
#include "supervisor/fs/tmpdir.h"
#include "supervisor/guard/guard.h"
#include "supervisor/launch/domains.h"
#include "supervisor/net/decide/proxy.h"
#include "supervisor/net/dns/names.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/shared.h"
#include "supervisor/relay/relay.h"

#include <fcntl.h>
#include <sys/wait.h>

static char *no_words[] = {NULL};

static int start_caller(struct dry_run *dry_run)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return last_error();
    AUTO_FD int idle = ends[0];
    AUTO_FD int lifeline = ends[1];
    pid_t caller = fork();
    if (caller < 0)
        return last_error();
    if (caller == 0) {
        close(lifeline);
        _exit(read(idle, &(char){0}, 1) != 0);
    }
    dry_run->caller = caller;
    dry_run->lifeline = take_fd(&lifeline);
    return 0;
}

static int open_files(struct dry_run *dry_run)
{
    struct session *session = &dry_run->session;
    command_list_inherited(&dry_run->command);
    dry_run->host.proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    session->own_fds_fd = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return session->own_fds_fd < 0 ? last_error() : files_new(&session->files);
}

static int compile(struct policy_builder *builder, struct session *session)
{
    char *tmpdir;
    int error = tmpdir_make(&tmpdir);
    if (error < 0)
        return error;
    session->tmpdir = tmpdir;
    session->state_folder = policy_builder_state_folder(builder);
    struct policy *policy = NULL;
    error = policy_add_literal(builder, RULE_PRIVATE, tmpdir, "built-in")
                ?: policy_compile(builder, &policy);
    /* Nothing will use it, and a closed pipe may end this process at any time. */
    tmpdir_remove(tmpdir);
    if (error < 0)
        complain("%s", policy_builder_error(builder));
    else if ((error = masks_load(session, no_words, builder, &policy)) == 0)
        session->policy = policy;
    return error;
}

int dry_run_start(struct policy_builder *builder, struct dry_run *dry_run)
{
    struct session *session = &dry_run->session;
    dry_run->host.proc_fd = -1;
    *session = (struct session){&dry_run->host, &dry_run->options.session, .is_dry_run = true,
                                .own_fds_fd = -1};
    dry_run->command = (struct command){session, &dry_run->options.command};
    session->supervisor = getpid();
    int error = open_files(dry_run) ?: start_caller(dry_run);
    if (error < 0) {
        complain("cannot stand in for a run: %s", strerror(-error));
        return error;
    }
    if ((error = report_new(session, no_words, &session->report)) < 0 ||
        (error = compile(builder, session)) < 0)
        return error;
    session->guard = guard_new(session);
    return 0;
}

void dry_run_end(struct dry_run *dry_run)
{
    /* The supervisor never frees this. Keep it reachable, or it would be reported as a leak. */
    static struct files *volatile kept __attribute__((unused));
    struct session *session = &dry_run->session;
    if (!session->options)
        return;
    if (dry_run->caller) {
        close(dry_run->lifeline);
        waitpid(dry_run->caller, NULL, 0);
    }
    kept = session->files;
    guard_free(session);
    masks_free(session->masks);
    masked_free(session->masked_files);
    if (session->report)
        report_free(session->report);
    policy_free((struct policy *)session->policy);
    free((char *)session->tmpdir);
    scope_close(&dry_run->host.proc_fd);
    free(dry_run->command.inherited.fds);
    scope_close(&session->own_fds_fd);
}

static struct call idle_call(struct dry_run *dry_run, struct caller *caller)
{
    return (struct call){&dry_run->session, &dry_run->command, dry_run->caller, .caller = caller};
}

int dry_run_file(struct dry_run *dry_run, enum access access, const char *path,
                 struct explanation *explanation)
{
    struct caller caller = {0};
    struct call call = idle_call(dry_run, &caller);
    return explain_file(&call, access, path, explanation);
}

int dry_run_socket(struct dry_run *dry_run, const char *path, struct explanation *explanation)
{
    struct caller caller = {0};
    struct call call = idle_call(dry_run, &caller);
    return explain_socket(&call, path, explanation);
}

static void locate_in_hosts(struct proxy *proxy)
{
    struct in6_addr ip;
    if (proxy->host[0] && explain_find_in_hosts(proxy->host, &ip))
        ip_format(&ip, proxy->host);
}

void dry_run_host(struct dry_run *dry_run, const struct domain *host,
                  struct explanation *explanation)
{
    struct relay relay = {0};
    (void)proxies_load(dry_run->session.policy, &relay.proxies); /* it says what is wrong */
    locate_in_hosts(&relay.proxies.http);
    locate_in_hosts(&relay.proxies.https);
    dry_run->session.relay = &relay;
    struct net net = {.session = &dry_run->session,
                      .local = local_new(),
                      .names = names_new(),
                      .proxy_cache = proxy_cache_new()};
    explain_host(&net, host, explanation);
    names_free(net.names);
    local_free(net.local);
    free(net.proxy_cache);
    dry_run->session.relay = NULL;
    proxies_free(&relay.proxies);
}

/* Why Landlock cannot enforce this rule on reads, given the files that are there; or NULL. */
static const char *why_not_landlock(const struct policy *policy, const struct rule *rule)
{
    struct stat status;
    if (rule->kind == RULE_DENY_READ || rule->kind == RULE_SECRET)
        return lstat(rule->path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1
                   ? "denies a file that has several names"
                   : NULL;
    bool names_devices = (rule->kind == RULE_ALLOW_WRITE || rule->kind == RULE_ALLOW_READ) &&
                         verdict_is_device_path(policy, rule->path);
    return names_devices && (rule->is_glob || !strcmp(rule->path, "/dev"))
               ? "covers devices that cannot be named at the start"
               : NULL;
}

static void add_cause(const struct session *session, struct buffer *why)
{
    if (policy_switches(session->policy)->isolate) {
        buffer_add(why, "--isolate has to tell the run's files in /proc and /tmp from others'");
        return;
    }
    if (session->masked_files) {
        buffer_add(why, "a masked file has to be answered with a copy");
        return;
    }
    const struct rule *rule = policy_dynamic_read_rule(session->policy);
    const char *cause = !rule                           ? NULL
                        : rule->kind == RULE_BLANK_READ ? "has to be answered with an empty file"
                        : rule->is_glob                 ? "is a glob"
                                        : "lies in or beside a place that the run can write";
    for (size_t i = 0; !cause && i < policy_rule_count(session->policy); i++) {
        rule = policy_rule(session->policy, i);
        cause = why_not_landlock(session->policy, rule);
    }
    if (cause)
        buffer_format(why, "%s (%s) %s", rule->text, rule->source, cause);
    else
        buffer_add(why, "the run can add entries to / or to a folder above a read deny, or such a "
                        "folder cannot be listed or is too large");
}

bool dry_run_reads(struct dry_run *dry_run, struct buffer *why)
{
    struct session *session = &dry_run->session;
    dry_run->host.landlock_abi = ARCH_LANDLOCK_REFER; /* the choice is the same on every version */
    domain_plan_spares(session);
    AUTO_FD int ruleset = domain_build_inner(&dry_run->command);
    spares_end(session);
    if (session->supervised_reads)
        add_cause(session, why);
    else if (ruleset < 0)
        buffer_add(why, "as far as the rules tell; Landlock cannot be tried here");
    else
        buffer_add(why, "no read deny is a glob, or lies where the run can write");
    return session->supervised_reads;
}
