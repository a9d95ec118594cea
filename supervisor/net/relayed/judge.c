#include "supervisor/net/relayed/judge.h"

#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/verdict/requests.h"
#include "supervisor/hosts/hosts.h"
#include "supervisor/net/dns/lookup.h"
#include "supervisor/net/dns/names.h"
#include "supervisor/net/sockets/shared.h"

#include <strings.h>

struct event judge_event(const struct link_target *target, char text[static INET6_ADDRSTRLEN],
                         const char *detail)
{
    return (struct event){.op = OP_CONNECT,
                          .verdict = {false, BUILTIN(ENDED_BY_RELAY)},
                          .host = target->host[0] ? target->host : NULL,
                          .address = ip_format(&target->endpoint.address, text),
                          .port = target->endpoint.port,
                          .detail = detail};
}

bool judge_is_server(struct session *session, const struct endpoint *endpoint, const char *name)
{
    AUTO_BUFFER struct buffer names = {0};
    names_of(session->net->names, &endpoint->address, &names);
    for (size_t at = 0; at < names.length; at += strlen(names.data + at) + 1)
        if (strcasecmp(names.data + at, name) == 0)
            return hosts_check_name(session, name, endpoint->port).allow;
    return false;
}

/* A client that was told to reach `wiki` sends that name, though its resolver found wiki.SUFFIX. */
static bool is_short_for_server(struct session *session, const struct link_target *target,
                                const char *name)
{
    AUTO_BUFFER struct buffer suffixes = {0};
    if (!strpbrk(name, ".:"))
        lookups_read_suffixes(&suffixes);
    for (size_t at = 0; at < suffixes.length; at += strlen(suffixes.data + at) + 1) {
        AUTO_FREE char *whole = text_format("%s.%s", name, suffixes.data + at);
        if (strcmp(whole, target->host) == 0 || judge_is_server(session, &target->endpoint, whole))
            return true;
    }
    return false;
}

int judge_name(struct session *session, const struct link_target *target, const char *given)
{
    bool has_brackets = given[0] == '[' && text_ends_with(given, "]");
    AUTO_FREE char *name =
        has_brackets ? must(strndup(given + 1, strlen(given) - 2)) : copy_string(given);
    struct endpoint literal = {.port = target->endpoint.port};
    bool is_literal = ip_parse(name, &literal.address);
    if (is_literal && endpoint_equal(&literal, &target->endpoint))
        return 0;
    struct verdict verdict =
        hosts_check(session, &(struct question){name, literal.port, is_literal ? &literal : NULL});
    if (verdict.allow ||
        (policy_is_unlisted(verdict) && is_short_for_server(session, target, name)))
        return 0;

    char text[INET6_ADDRSTRLEN];
    struct event event = judge_event(target, text, NULL);
    AUTO_FREE char *detail =
        text_format("it was named inside a connection to %s", event.host ?: event.address);
    event.verdict = verdict;
    event.host = name[0] ? name : NULL;
    event.detail = detail;
    report_event_by(session, &(struct actor){target->pid, target->exe}, &event);
    return -EACCES;
}

static const char *or_null(const char *text)
{
    return text[0] ? text : NULL;
}

/* The verdict on a request, or, if that is NULL, on bytes that cannot be read. */
static struct verdict judge_place(const struct session *session, const struct request *request,
                                  struct request_place place)
{
    if (!request)
        return verdict_unseen(session->policy, &place);
    struct request placed = *request;
    placed.place = place;
    return verdict_request(session->policy, &placed);
}

/*
 * Judges what a client addresses to `host`, which may be NULL. A server may ignore a name that is
 * not its own. So unless the client has given one of those, the rules of them all apply, or else
 * those of the bare address. The name that led there counts even if it is no longer allowed.
 */
static struct verdict judge_host(struct session *session, const struct link_message *message,
                                 const struct request *request, const char *host, uint16_t port)
{
    const struct link_target *target = &message->target;
    const struct endpoint *to = &target->endpoint;
    char address[INET6_ADDRSTRLEN];
    struct request_place place = {host, port, or_null(message->server_name),
                                  ip_format(&target->reached, address)};
    struct verdict verdict = {true};
    if (host || place.server)
        verdict = judge_place(session, request, place);
    if (!verdict.allow || !target->has_request_rules ||
        (host && judge_is_server(session, to, host)) ||
        (place.server && judge_is_server(session, to, place.server)))
        return verdict.rule ? verdict : judge_place(session, request, place);

    AUTO_BUFFER struct buffer names = {0};
    bool has_name = target->host[0] && !target->is_listed;
    buffer_append(&names, target->host, target->host[0] ? strlen(target->host) + 1 : 0);
    names_of(session->net->names, &to->address, &names);
    for (size_t at = 0; verdict.allow && at < names.length; at += strlen(names.data + at) + 1) {
        struct request_place named = {host, port, names.data + at, place.address};
        if ((has_name && at == 0) || hosts_check_name(session, named.server, to->port).allow) {
            verdict = judge_place(session, request, named);
            has_name = true;
        }
    }
    if (has_name)
        return verdict;
    struct verdict bare =
        judge_place(session, request, (struct request_place){NULL, port, NULL, place.address});
    return bare.allow && verdict.rule ? verdict : bare;
}

static const char *explain_unread(const struct session *session, const struct link_message *message)
{
    if (message->kind == LINK_UNREAD_OTHER)
        return "only HTTP requests can be judged, and this is another protocol: use an https:// "
               "URL";
    if (!policy_relay(session->policy)->terminates_tls)
        return "requests cannot be judged inside TLS: set network.tlsTerminate to {}";
    return "requests cannot be judged in TLS that is not terminated: take the host out of "
           "tlsTerminate.excludeDomains";
}

int judge_unread(struct session *session, const struct link_message *message)
{
    const struct link_target *target = &message->target;
    const char *name = or_null(message->text);
    char text[INET6_ADDRSTRLEN];
    struct event event = judge_event(target, text, explain_unread(session, message));
    event.verdict = judge_host(session, message, NULL, name, target->endpoint.port);
    if (event.verdict.allow)
        return 0;
    event.host = name ?: event.host;
    report_event_by(session, &(struct actor){target->pid, target->exe}, &event);
    return -EACCES;
}

static bool is_name(const char *host)
{
    return host[0] && !ip_parse(host, &(struct in6_addr){0});
}

/* The host and port in a target count too, since the server may be a proxy. */
static struct verdict judge_hosts(struct session *session, const struct link_message *message,
                                  const struct link_request *seen, const struct request *request)
{
    uint16_t port = message->target.endpoint.port;
    const char *host = or_null(seen->host) ?: or_null(seen->target_host);
    struct verdict verdict = judge_host(session, message, request, host, port);
    if (verdict.allow && seen->target_host[0])
        verdict = judge_host(session, message, request, seen->target_host, port);
    if (verdict.allow && seen->target_host[0] && seen->target_port != port)
        verdict = judge_place(session, request,
                              (struct request_place){seen->target_host, seen->target_port});
    return verdict;
}

/* Why the rules cannot be applied to a request, if they cannot. */
static const char *find_obstacle(const struct link_message *message,
                                 const struct link_request *seen)
{
    const struct link_target *target = &message->target;
    if (strcmp(seen->method, "CONNECT") == 0)
        return "requests cannot be judged inside a tunnel: connect directly, or set "
               "network.parentProxy";
    if (seen->is_cut)
        return "its target is over 16 KiB, or its method or host is too long to be judged";
    if (target->checks_names && target->host[0] && !message->server_name[0] &&
        !is_name(seen->host) && !is_name(seen->target_host))
        return "it names no host, so the server could take it for any: use the name in the URL";
    return NULL;
}

/* Why a GET or HEAD counts as a write, if it does. */
static const char *explain_write(const struct link_request *seen)
{
    if (strcmp(seen->method, "GET") != 0 && strcmp(seen->method, "HEAD") != 0)
        return NULL;
    if (seen->has_override)
        return "a header that overrides the method makes it a write";
    if (seen->is_upgrade)
        return "a WebSocket counts as a write";
    return seen->has_body ? "its body makes it a write" : NULL;
}

/* judge_name has already told of the refusal. */
static void note_refused_host(struct session *session, const struct link_request *seen,
                              struct event *event)
{
    const char *hosts[] = {seen->host, seen->target_host};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        struct verdict named = hosts_check_name(session, hosts[i], event->port);
        if (hosts[i][0] && !named.allow) {
            event->verdict = named;
            event->host = hosts[i];
        }
    }
    event->routine = true;
}

static void decide(struct session *session, const struct link_message *message,
                   const struct link_request *seen, const char *target, struct event *event)
{
    const char *obstacle = find_obstacle(message, seen);
    if (obstacle && !(event->verdict = judge_hosts(session, message, seen, NULL)).allow) {
        event->detail = obstacle;
        return;
    }
    struct request request = {.method = seen->method,
                              .target = target,
                              .has_body = seen->has_body,
                              .has_override = seen->has_override,
                              .is_upgrade = seen->is_upgrade};
    event->verdict = judge_hosts(session, message, seen, &request);
    event->detail = seen->is_cut ? "it is cut short here" : explain_write(seen);
}

void judge_request(struct session *session, const struct link_message *message,
                   const struct link_request *seen, int pipe)
{
    const struct link_target *to = &message->target;
    bool is_tunnel = strcmp(seen->method, "CONNECT") == 0;
    bool lacks_slash = !seen->target[0] || seen->target[0] == '?';
    AUTO_FREE char *target = text_format("%s%s", lacks_slash ? "/" : "", seen->target);
    AUTO_FREE char *path = must(strndup(target, strcspn(target, "?")));

    char text[INET6_ADDRSTRLEN];
    struct event event = judge_event(to, text, NULL);
    event.op = OP_REQUEST;
    event.method = seen->method;
    event.url_path = is_tunnel ? NULL : path;
    event.host = or_null(seen->target_host)
                     ?: or_null(seen->host)
                     ?: or_null(message->server_name) ?: event.host ?: event.address;
    event.address = NULL;
    if (seen->target_port && (to->is_own_proxy || is_tunnel))
        event.port = seen->target_port;
    if (seen->is_host_refused)
        note_refused_host(session, seen, &event);
    else
        decide(session, message, seen, target, &event);

    int error = report_event_by(session, &(struct actor){to->pid, to->exe}, &event);
    if (event.verdict.allow) {
        link_answer(pipe, error < 0 ? -EIO : 0);
        return;
    }
    const struct rule *rule = event.verdict.rule;
    AUTO_BUFFER struct buffer reason = {0};
    buffer_format(&reason, "%s to %s, by the rule: %s", event.method, event.host, rule->text);
    if (rule->source)
        buffer_format(&reason, " (%s)", rule->source);
    if (event.detail)
        buffer_format(&reason, "; %s", event.detail);
    link_refuse(pipe, reason.data);
}
