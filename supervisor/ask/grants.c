#include "supervisor/ask/grants.h"

#include "policy/base/quote.h"
#include "policy/rules/grants.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/hosts/questions.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
    STATUS_NOT_GRANTED = 1,
};

/* Makes a file that leaves no trace. A file system without O_TMPFILE shows it for a moment. */
static int try_folder(const char *folder)
{
    AUTO_FD int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd < 0 ? last_error() : 0;
    AUTO_FREE char *name = text_format("%s/.stile-XXXXXX", folder);
    fd = mkostemp(name, O_CLOEXEC);
    return errno_of(fd < 0 ? fd : unlink(name));
}

/* Whether the supervisor itself can write at a path. Landlock has no call that would tell. */
static int check_writable(const char *path, struct buffer *why)
{
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, path);
    struct stat status;
    bool is_file = lstat(path, &status) == 0 && !S_ISDIR(status.st_mode);
    if (is_file)
        path_pop(&folder);
    while (folder.length > 1 && access(folder.data, F_OK) < 0)
        path_pop(&folder);

    int error = errno_of(faccessat(AT_FDCWD, folder.data, W_OK | X_OK, AT_EACCESS));
    if (error == 0 && (error = try_folder(folder.data)) == -EACCES)
        buffer_add(why, "the session's supervisor has confined itself to the home folder, the "
                        "temporary folders and the first grants; end the session, and start it "
                        "with --allow-write");
    else if (error < 0)
        buffer_format(why, "%s cannot be written, even outside the sandbox: %s", folder.data,
                      strerror(-error));
    return error;
}

static int check_enforceable(const struct rule *rule, struct buffer *why)
{
    return rule->kind == RULE_ALLOW_WRITE ? check_writable(rule->path, why) : 0;
}

/*
 * Landlock let the commands execute only those entries of a split folder that it had at the start.
 */
static bool will_bar_programs(const struct session *session, const char *path)
{
    AUTO_BUFFER struct buffer folder = {0};
    buffer_add(&folder, path);
    while (folder.length > 1 && access(folder.data, F_OK) < 0)
        path_pop(&folder);
    enum coverage coverage = policy_read_coverage(session->policy, folder.data);
    return coverage == COVERS_PART && strcmp(folder.data, path) != 0 &&
           !policy_may_create_in(session->policy, folder.data);
}

static int answer_request(struct session *session, char **words, struct buffer *line)
{
    static const struct {
        const char *word;
        enum rule_kind kind;
        const char *action;
    } kinds[] = {{"read", RULE_ALLOW_READ, "reading"},
                 {"write", RULE_ALLOW_WRITE, "writing to"},
                 {"connect", RULE_ALLOW_DOMAIN, "connections to"}};
    for (size_t i = 0; words[0] && words[1] && !words[2] && i < COUNT_OF(kinds); i++) {
        if (strcmp(words[0], kinds[i].word) != 0)
            continue;
        AUTO_BUFFER struct buffer text = {0};
        struct grant grant = {kinds[i].kind, words[1], "stile allow"};
        if (live_policy_grant(session, &grant, check_enforceable, &text) < 0) {
            buffer_format(line, "cannot allow %s %s: %s", kinds[i].action, words[1], text.data);
            return STATUS_NOT_GRANTED;
        }
        buffer_format(line, "allowed %s %s until the session ends", kinds[i].action, text.data);
        if (grant.kind != RULE_ALLOW_DOMAIN && policy_switches(session->policy)->isolate)
            buffer_add(line,
                       "; under --isolate, programs in it can be started only in a new session");
        else if (grant.kind == RULE_ALLOW_WRITE && will_bar_programs(session, text.data))
            buffer_add(line, "; it is new, so programs in it can be started only in a new session");
        LOCKED(&session->hosts->lock);
        hosts_close_decided(session->hosts);
        return 0;
    }
    buffer_add(line, "a grant is \"read PATH\", \"write PATH\" or \"connect HOST\"");
    return RUN_STATUS_FAILED;
}

int grants_request(struct session *session, char **words, struct buffer *reply)
{
    AUTO_BUFFER struct buffer line = {0};
    int status = answer_request(session, words, &line);
    quote_between(reply, "stile: ", line.data, "\n");
    return status;
}

static struct grant grant_of_answer(const char *path)
{
    return (struct grant){RULE_ALLOW_WRITE, path, "answer", .is_answer = true};
}

static int check_nothing_granted(const struct rule *rule, struct buffer *why)
{
    (void)rule, (void)why;
    return -ECANCELED;
}

bool grants_are_possible_at(struct session *session, const char *path)
{
    AUTO_BUFFER struct buffer unused = {0};
    struct grant grant = grant_of_answer(path);
    return live_policy_grant(session, &grant, check_nothing_granted, &unused) == -ECANCELED &&
           check_writable(path, &unused) == 0;
}

int grants_add_answer(struct session *session, const char *path, struct buffer *why)
{
    struct grant grant = grant_of_answer(path);
    return live_policy_grant(session, &grant, check_enforceable, why);
}
