#include "supervisor/filter/refused.h"

#include "arch/abi.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "supervisor/filter/table.h"
#include "supervisor/report/report.h"

#define RULE(what, why)                                  \
    {                                                    \
        RULE_IMPLICIT, what, "built-in", .advice = (why) \
    }

static const struct rule namespaces = RULE(
    "a run cannot make or join a namespace",
    "no flag allows it; turn the program's own sandbox off, as with Chromium's --no-sandbox or "
    "Codex's -s danger-full-access, or run it outside");
static const struct rule mounts =
    RULE("a run cannot mount or change its root", "no flag allows it; do that outside the run");
static const struct rule privileged = RULE("a call that administers or watches the machine",
                                           "no flag allows it; do that outside the run");
static const struct rule absent = RULE("io_uring, Landlock and keyrings are absent in a run",
                                       "no flag allows it; most programs can do without");
static const struct rule tracing =
    RULE("the ptrace backend already traces every process", "a debugger needs --backend notify");
static const struct rule ioctls = RULE("an ioctl that stile does not know to be harmless",
                                       "no flag allows it; do that outside the run");
static const struct rule terminals =
    RULE("a run cannot type into a terminal or take it over", "no flag allows it");
static const struct rule sockets =
    RULE("only Unix, TCP, UDP and routing sockets exist in a run",
         "no flag allows another kind, such as ping's; do that outside the run");
static const struct rule options =
    RULE("a socket option that would redirect packets",
         "no flag allows multicast, source routes or a chosen device");
static const struct rule unsupported = RULE("a feature that stile cannot supervise",
                                            "no flag allows it; most programs can do without");

static long refuse(struct call *call, const struct rule *rule, const char *detail, bool is_routine)
{
    const struct row *row = table_find(call->command->filter_modes, call->number, call->args);
    report_event(call, &(struct event){
                           .op = OP_CALL,
                           .verdict = {false, rule},
                           .call = row->name,
                           .detail = detail,
                           .routine = is_routine,
                           .is_probe = rule != &terminals,
                       });
    return -row->error;
}

long refused_namespace(struct call *call)
{
    return refuse(call, &namespaces, NULL, false);
}

long refused_mount(struct call *call)
{
    return refuse(call, &mounts, NULL, false);
}

long refused_privileged(struct call *call)
{
    return refuse(call, &privileged, NULL, false);
}

/* Node asks for io_uring whenever it starts, so that never explains a failure. */
long refused_absent(struct call *call)
{
    return refuse(
        call, &absent, NULL,
        call->number == __NR_io_uring_setup &&
            text_starts_with(path_last_name(*call_exe(call) ? call_exe(call) : "/"), "node"));
}

long refused_tracing(struct call *call)
{
    return refuse(call, &tracing, NULL, false);
}

static long refuse_request(struct call *call, const struct rule *rule)
{
    AUTO_FREE char *detail = text_format("request %#x", (unsigned)call->args[1]);
    return refuse(call, rule, detail, false);
}

long refused_ioctl(struct call *call)
{
    return refuse_request(call, &ioctls);
}

long refused_terminal(struct call *call)
{
    return refuse_request(call, &terminals);
}

long refused_socket(struct call *call)
{
    AUTO_FREE char *detail = text_format("family %d, type %d, protocol %d", (int)call->args[0],
                                         (int)call->args[1] & 0xf, (int)call->args[2]);
    return refuse(call, &sockets, detail, false);
}

long refused_option(struct call *call)
{
    AUTO_FREE char *detail =
        text_format("level %d, option %d", (int)call->args[1], (int)call->args[2]);
    return refuse(call, &options, detail, false);
}

long refused_quietly(struct call *call)
{
    return refuse(call, &unsupported, NULL, true);
}
