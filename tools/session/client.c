#include "tools/session/client.h"

#include "policy/base/clock.h"
#include "policy/base/complain.h"
#include "policy/base/text.h"
#include "policy/rules/renewal.h"
#include "tools/session/attend.h"
#include "tools/session/start.h"

#include <fcntl.h>

enum {
    PATIENCE_SECONDS = 30, /* for a session that is just starting or ending */
    RETRY_MICROSECONDS = 1000,
};

struct joining {
    struct session_plan *plan;
    const struct run_options *options;
    struct place place;
    struct connection connection;
    struct connection former; /* to the session that is being replaced, whose terms carry over */
    char *audit_path, *stats_path; /* absolute, or empty */
    int folder;                    /* the command's working directory */
};

static void joining_free(struct joining *it)
{
    place_free(&it->place);
    connection_close(&it->connection);
    connection_close(&it->former);
    scope_close(&it->folder);
    free(it->audit_path);
    free(it->stats_path);
}

static bool are_same_words(char **one, char **other)
{
    while (*one && *other && strcmp(*one, *other) == 0)
        one++, other++;
    return !*one && !*other;
}

/* Names an option that this command gives and that the session does not have; or NULL. */
static const char *find_conflict(const struct joining *it)
{
    const struct session_options *given = &it->options->session;
    const struct terms *terms = &it->connection.terms;
    char **words = it->connection.words;
    char **policy_words = it->plan->policy_words;
    if (policy_words && *policy_words && !are_same_words(policy_words, words + TERMS_POLICY_WORDS))
        return "other policy options";
    if (*it->audit_path && strcmp(it->audit_path, words[TERMS_AUDIT_PATH]) != 0)
        return "no such --audit";
    if (*it->stats_path && strcmp(it->stats_path, words[TERMS_STATS_PATH]) != 0)
        return "no such --stats";
    if (given->owner && given->owner != terms->owner)
        return "another --owner";
    if (given->backend != RUN_BACKEND_AUTO && given->backend != terms->backend)
        return "another --backend";
    if (given->assumed_kernel && given->assumed_kernel != terms->assumed_kernel)
        return "another --assume-kernel";
    for (enum limit_kind kind = 0; kind < LIMIT_COUNT; kind++) {
        const struct limit *limit = &it->options->command.limits[kind];
        if (kind != LIMIT_TIME && limit->is_set &&
            (!terms->limits[kind].is_set || limit->value != terms->limits[kind].value))
            return "other limits";
    }
    return NULL;
}

/* Loads the policy, unless the plan has it, and notes in `terms` which it is. */
static int load(struct joining *it, const char *project, char **policy_words, struct terms *terms)
{
    struct session_plan *plan = it->plan;
    if (plan->source) {
        if (project && chdir(project) < 0) {
            complain("cannot enter the session's project %s: %s", project, strerror(errno));
            return -EINVAL;
        }
        terms->stamp = plan->source->stamp(".", policy_words);
        if (plan->source->load(plan->source->context, policy_words, plan) < 0)
            return -EINVAL;
    }
    terms->has_policy_words = plan->source != NULL;
    terms->rules = renewal_digest(plan->builder);
    return 0;
}

/* Whether the session has taken new lists. That uses up the connection's one request. */
static bool renew(const struct joining *it, const struct terms *terms)
{
    AUTO_BUFFER struct buffer body = {0};
    AUTO_PACKET struct packet reply = {0};
    buffer_append(&body, terms, sizeof(*terms));
    renewal_export(it->plan->builder, &body);
    int socket = it->connection.socket;
    return packet_send(socket, &(struct packet){REQUEST_RENEW, body.data, body.length}) == 0 &&
           packet_receive(socket, &reply) == 0 && connection_take_status(&reply) == 0;
}

/* If the settings have changed, gives them to the session or else ends it, and returns -EAGAIN. */
static int check_settings(struct joining *it)
{
    const struct policy_source *source = it->plan->source;
    struct terms terms = it->connection.terms;
    char **words = it->connection.words;
    if (source && (!terms.has_policy_words ||
                   (terms.stamp &&
                    terms.stamp == source->stamp(words[TERMS_START], words + TERMS_POLICY_WORDS))))
        return 0;
    int error = load(it, words[TERMS_START], words + TERMS_POLICY_WORDS, &terms);
    struct settings_digest before = it->connection.terms.rules;
    if (error < 0 || (terms.rules.rest == before.rest && terms.rules.lists == before.lists))
        return error;
    if (terms.rules.rest == before.rest && renew(it, &terms))
        return -EAGAIN;

    complain("the settings have changed in a way that needs a new session, so %s starts anew; its "
             "processes, temporary files and grants are gone",
             it->place.name);
    connection_close(&it->former);
    it->former = it->connection;
    it->connection = (struct connection)CONNECTION_NONE;
    /* Another client may have been quicker. */
    if (connection_open(&it->place, &it->connection) == 0 &&
        it->connection.greeting.supervisor == it->former.greeting.supervisor)
        connection_end_session(&it->connection);
    return -EAGAIN;
}

static struct start_options options_of_first_command(const struct joining *it)
{
    const struct session_options *given = &it->options->session;
    struct start_options chosen = {
        .terms = {.owner = given->owner ?: it->plan->owner,
                  .advises_keys = given->advises_keys,
                  .backend = given->backend,
                  .assumed_kernel = given->assumed_kernel},
        .audit_path = it->audit_path,
        .stats_path = it->stats_path,
        .policy_words = it->plan->policy_words,
    };
    memcpy(chosen.terms.limits, it->options->command.limits, sizeof(chosen.terms.limits));
    chosen.terms.limits[LIMIT_TIME] = (struct limit){0};
    return chosen;
}

/* -EAGAIN while another session of this name is starting or ending. */
static int start(struct joining *it)
{
    AUTO_FD int lock = place_lock(&it->place);
    if (lock < 0) {
        if (lock != -EWOULDBLOCK)
            complain("cannot start the session %s: %s", it->place.name,
                     getenv("STILE_RUN") ? "this is inside a run" : strerror(-lock));
        return lock;
    }
    char **former = it->former.words;
    struct start_options chosen =
        former ? (struct start_options){it->former.terms, former[TERMS_AUDIT_PATH],
                                        former[TERMS_STATS_PATH], former + TERMS_POLICY_WORDS}
               : options_of_first_command(it);
    int error = load(it, former ? former[TERMS_START] : NULL, chosen.policy_words, &chosen.terms)
                    ?: session_start(&it->place, &lock, it->plan, &chosen, &it->connection);
    if (error < 0) {
        scope_close(&lock);
        place_sweep(&it->place);
    }
    return error;
}

static int say_missing(const char *name)
{
    complain("there is no session %s; 'stile session list' shows those that there are", name);
    return -ENOENT;
}

static int find_place(struct joining *it)
{
    const struct session_options *given = &it->options->session;
    if (!given->join_folder)
        return place_open(given->name, true, &it->place);
    int error = place_open_in(given->join_folder, given->name, &it->place);
    return error == -ENOENT ? say_missing(given->name) : error;
}

static int join(struct joining *it)
{
    bool only_joins = it->options->session.join_folder;
    int error = connection_open(&it->place, &it->connection);
    if (error == -ECONNREFUSED && only_joins)
        return say_missing(it->place.name);
    if (error < 0)
        return error == -ECONNREFUSED ? start(it) : error;
    const char *conflict = find_conflict(it);
    if (!conflict)
        return only_joins ? 0 : check_settings(it);
    complain("the session %s was started with %s; give the same or none, or end it with "
             "'stile session end %s'",
             it->place.name, conflict, it->place.name);
    return -EINVAL;
}

static char *make_absolute(const char *path)
{
    AUTO_FREE char *here = path && path[0] != '/' ? getcwd(NULL, 0) : NULL;
    return here ? text_format("%s/%s", here, path) : copy_string(path ?: "");
}

static int check_options(const struct run_options *options)
{
    if (options->session.scratch) {
        complain("--scratch cannot be used in a session; use --undoable, and then 'stile undo'");
        return -EINVAL;
    }
    return attend_check(options);
}

int session_run(struct session_plan *plan, struct run_options *options)
{
    if (launch_reserve_standard_descriptors() < 0 || check_options(options) < 0)
        return RUN_STATUS_FAILED;
    CLEANUP(joining_free)
    struct joining it = {plan,
                         options,
                         PLACE_NONE,
                         CONNECTION_NONE,
                         CONNECTION_NONE,
                         .audit_path = make_absolute(options->session.audit_path),
                         .stats_path = make_absolute(options->session.stats_path),
                         .folder = open(".", O_PATH | O_CLOEXEC)};
    if (it.folder < 0) {
        complain("cannot open the working directory: %s", strerror(errno));
        return RUN_STATUS_FAILED;
    }
    int64_t deadline = clock_ms() + PATIENCE_SECONDS * 1000LL;
    int result = find_place(&it) ?: -EAGAIN;
    while (result == -EAGAIN && clock_ms() < deadline) {
        result = join(&it) ?: attend(&it.connection, options, it.folder);
        if (result == -EAGAIN)
            usleep(RETRY_MICROSECONDS);
    }
    if (result == -EAGAIN)
        complain("the session %s has been starting or ending for %d seconds", it.place.name,
                 PATIENCE_SECONDS);
    plan->has_failed_to_join = result < 0;
    return result < 0 ? RUN_STATUS_FAILED : result;
}

int session_request(const char *name, enum packet_kind kind, char **words)
{
    AUTO_PLACE struct place place = PLACE_NONE;
    AUTO_CONNECTION struct connection connection = CONNECTION_NONE;
    AUTO_PACKET struct packet reply = {0};
    int result = place_open(name, false, &place) ?: connection_open(&place, &connection);
    if (result == 0)
        result = packet_send(connection.socket, &(struct packet){kind, .words = words})
                     ?: packet_receive(connection.socket, &reply) ?: connection_take_status(&reply);
    if (result == -ENOENT || result == -ECONNREFUSED || result == -EPIPE)
        say_missing(name);
    return result < 0 ? RUN_STATUS_FAILED : result;
}
