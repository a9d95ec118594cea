/* Explains connections. No name server is asked: names come only from /etc/hosts. */
#include "policy/builtin/rules.h"
#include "supervisor/core/live_policy.h"
#include "supervisor/explain/explain.h"
#include "supervisor/hosts/hosts.h"
#include "supervisor/net/decide/proxy.h"
#include "supervisor/net/decide/route.h"
#include "supervisor/net/dns/names.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/own_ports.h"
#include "supervisor/net/sockets/shared.h"

enum {
    USUAL_PORT = 443,
};

/* The verdict once the way to an allowed destination is considered, too. */
static struct verdict judge_transport(struct net *net, const struct endpoint *to,
                                      struct net_destination found)
{
    struct network_facts facts = route_facts(net, NULL, USE_STREAM, to);
    if (found.verdict.allow)
        verdict_transport(&facts, proxy_facts(net, to, found.host), to, &found);
    return found.verdict;
}

static void explain_address(struct net *net, struct endpoint to, struct explanation *explanation)
{
    struct network_facts facts = route_facts(net, NULL, USE_STREAM, &to);
    struct net_destination found = verdict_destination(&facts, &to);
    explanation->verdict = judge_transport(net, &to, found);
    free(found.host);
    bool is_local = local_is_own_address(net->local, &to.address);
    if (is_local && to.port != DNS_PORT && own_ports_apply(net->session)) {
        explanation_note(explanation, "an isolated run reaches its own server on that port; %s",
                         found.verdict.allow ? "if it has none, the host's"
                                             : "if it has none, the port looks closed");
        return;
    }
    if (found.verdict.allow || found.verdict.rule == BUILTIN(OWN_RESOLVER))
        return;
    struct verdict reserved = verdict_resolved(&facts, &to.address);
    if (policy_is_unlisted(explanation->verdict) && reserved.allow)
        explanation_note(explanation,
                         "it is reachable once an allowed name has led to it in the run");
    else if (policy_is_unlisted(explanation->verdict))
        explanation_note(explanation, "no name may lead there: %s", reserved.rule->text);
    if (is_local)
        explanation_note(explanation,
                         "a server that the run itself starts there is always reachable");
}

struct hosts_file_search {
    const char *name;
    struct in6_addr *ip;
    bool is_found;
};

static void match_name(const struct in6_addr *ip, const char *name, size_t length, void *context)
{
    struct hosts_file_search *search = context;
    if (!search->is_found && strncasecmp(name, search->name, length) == 0 &&
        !search->name[length]) {
        *search->ip = *ip;
        search->is_found = true;
    }
}

bool explain_find_in_hosts(const char *name, struct in6_addr *ip)
{
    if (strcmp(name, "localhost") == 0)
        return ip_parse("127.0.0.1", ip);
    struct hosts_file_search search = {name, ip};
    names_read_hosts(match_name, &search);
    return search.is_found;
}

/* A live run that may not read /etc/hosts learns nothing of it here. */
static bool locate(const struct session *session, const char *name, struct in6_addr *ip)
{
    AUTO_FREE char *file = session->is_dry_run ? NULL : realpath("/etc/hosts", NULL);
    bool is_hidden = file && !policy_check_path(session_policy(session), ACCESS_READ, file).allow;
    return (!is_hidden || strcmp(name, "localhost") == 0) && explain_find_in_hosts(name, ip);
}

static void explain_name(struct net *net, const struct domain *host,
                         struct explanation *explanation)
{
    struct verdict named =
        hosts_check_name(net->session, host->name, host->port ?: POLICY_ANY_PORT);
    struct endpoint to = {.port = host->port ?: USUAL_PORT};
    if (!locate(net->session, host->name, &to.address)) {
        to.address = ip_from_v4(&(uint32_t){INADDR_NONE}); /* which no proxy has */
        AUTO_FREE char *name = copy_string(host->name);
        explanation->verdict = judge_transport(net, &to, (struct net_destination){named, name});
        if (explanation->verdict.allow && !host->port && strchr(named.rule->text, ':'))
            explanation_note(explanation, "only on the port that the rule names");
        if (explanation->verdict.allow)
            explanation_note(explanation,
                             "the name was not looked up; a reserved address would be refused");
        return;
    }
    char text[INET6_ADDRSTRLEN];
    ip_format(&to.address, text);
    explanation_note(explanation, "this machine knows the name as %s", text);
    explain_address(net, to, explanation);
    if (explanation->verdict.allow || (policy_is_unlisted(named) && !ip_is_loopback(&to.address)))
        return;
    if (strcmp(host->name, "localhost") != 0)
        buffer_format(&explanation->subject, strchr(text, ':') ? "[%s]:%d" : "%s:%d", text,
                      to.port);
}

void explain_host(struct net *net, const struct domain *host, struct explanation *explanation)
{
    char text[INET6_ADDRSTRLEN];
    bool is_name = host->form == DOMAIN_NAME;
    const char *place = is_name ? host->name : ip_format(&host->block.address, text);
    buffer_format(&explanation->target, strchr(place, ':') ? "[%s]" : "%s", place);
    if (host->port)
        buffer_format(&explanation->target, ":%d", host->port);

    if (is_name && host->port != DNS_PORT)
        explain_name(net, host, explanation);
    else
        explain_address(net, (struct endpoint){host->block.address, host->port ?: USUAL_PORT},
                        explanation);
}

int explain_socket(struct call *call, const char *path, struct explanation *explanation)
{
    int error = 0;
    if (path[0] == '@')
        buffer_add(&explanation->target, path);
    else if ((error = explain_resolve(call, path, &explanation->target)) < 0)
        return error;
    const char *judged = verdict_is_resolver_socket(path) ? path : explanation->target.data;
    explanation->verdict = verdict_unix_socket(call->session->policy, judged);
    if (!explanation->verdict.allow)
        explanation_note(explanation, "a socket that the run itself opens is always reachable");
    return 0;
}
