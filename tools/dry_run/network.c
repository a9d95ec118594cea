/* Rehearses connections. Of the places that a name can come from, only /etc/hosts is read. */
#include "policy/base/buffer.h"
#include "supervisor/net/decide/route.h"
#include "supervisor/net/decide/unix.h"
#include "supervisor/net/dns/redirect.h"
#include "supervisor/net/sockets/local.h"
#include "supervisor/net/sockets/names.h"
#include "supervisor/net/sockets/state.h"
#include "supervisor/relay/relay.h"
#include "tools/dry_run/dry_run.h"

#include <fcntl.h>

enum {
    USUAL_PORT = 443,
    MAX_HOSTS_FILE_SIZE = 16 << 20,
};

static const struct rule own_resolver = {
    .text = "name lookups go to stile's own resolver",
    .source = "built-in",
    .advice = "it answers in that server's place, and only for allowed names",
};

static void refuse_proxy(struct net *net, const struct endpoint *to, const char *name,
                         struct explanation *explanation)
{
    const struct rule *refusal = explanation->verdict.allow ? proxy_refusal(net, to, name) : NULL;
    if (refusal)
        explanation->verdict = (struct verdict){false, refusal};
}

static void rule_on_address(struct net *net, struct endpoint to, struct explanation *explanation)
{
    if (ip_is_wildcard(&to.address))
        to.address = ip_loopback_like(&to.address);
    AUTO_FREE char *name = NULL;
    explanation->verdict = route_judge_endpoint(net, &to, &name, &(bool){false});
    if (explanation->verdict.allow) {
        refuse_proxy(net, &to, name, explanation);
        return;
    }
    struct verdict reserved = local_check_resolved(net->local, net->session->policy, &to.address);
    if (policy_is_unlisted(explanation->verdict) && reserved.allow)
        explanation_note(explanation,
                         "it is reachable once an allowed name has led to it in the run");
    else if (policy_is_unlisted(explanation->verdict))
        explanation_note(explanation, "no name may lead there: %s", reserved.rule->text);
    if (local_is_own_address(net->local, &to.address))
        explanation_note(explanation,
                         "a server that the run itself starts there is always reachable");
}

/* The first address that /etc/hosts gives a name. */
static bool find_in_hosts(const char *name, struct in6_addr *ip)
{
    if (strcmp(name, "localhost") == 0)
        return ip_parse("127.0.0.1", ip);
    AUTO_BUFFER struct buffer text = {0};
    (void)buffer_read_file(&text, AT_FDCWD, "/etc/hosts", MAX_HOSTS_FILE_SIZE);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        *strchrnul(line, '#') = '\0';
        char *state;
        const char *address = strtok_r(line, " \t\r", &state);
        for (const char *word; address && (word = strtok_r(NULL, " \t\r", &state));) {
            if (strcasecmp(word, name) == 0 && ip_parse(address, ip))
                return true;
        }
    }
    return false;
}

static void rule_on_name(struct net *net, const struct domain *host,
                         struct explanation *explanation)
{
    const struct policy *policy = net->session->policy;
    struct verdict named = policy_check_name(policy, host->name, host->port ?: POLICY_ANY_PORT);
    struct endpoint to = {.port = host->port ?: USUAL_PORT};
    if (!find_in_hosts(host->name, &to.address)) {
        explanation->verdict = named;
        to.address = ip_from_v4(&(uint32_t){INADDR_NONE}); /* no machine's, and so no proxy's */
        refuse_proxy(net, &to, host->name, explanation);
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
    rule_on_address(net, to, explanation);
    if (explanation->verdict.allow || (policy_is_unlisted(named) && !ip_is_loopback(&to.address)))
        return;
    if (strcmp(host->name, "localhost") != 0)
        buffer_format(&explanation->subject, strchr(text, ':') ? "[%s]:%d" : "%s:%d", text,
                      to.port);
}

static void locate_in_hosts(struct proxy *proxy)
{
    struct in6_addr ip;
    if (proxy->host[0] && find_in_hosts(proxy->host, &ip))
        ip_format(&ip, proxy->host);
}

void dry_run_host(struct dry_run *dry_run, const struct domain *host,
                  struct explanation *explanation)
{
    char text[INET6_ADDRSTRLEN];
    bool is_name = host->form == DOMAIN_NAME;
    const char *place = is_name ? host->name : ip_format(&host->block.address, text);
    buffer_format(&explanation->target, strchr(place, ':') ? "[%s]" : "%s", place);
    if (host->port)
        buffer_format(&explanation->target, ":%d", host->port);

    struct relay relay = {0};
    (void)proxies_load(dry_run->session.policy, &relay.proxies); /* it says what is wrong */
    locate_in_hosts(&relay.proxies.http);
    locate_in_hosts(&relay.proxies.https);
    dry_run->session.relay = &relay;
    struct net net = {.session = &dry_run->session,
                      .local = local_new(),
                      .names = names_new(),
                      .detours = detours_new()};
    if (host->port == DNS_PORT)
        explanation->verdict = (struct verdict){false, &own_resolver};
    else if (is_name)
        rule_on_name(&net, host, explanation);
    else
        rule_on_address(&net, (struct endpoint){host->block.address, host->port ?: USUAL_PORT},
                        explanation);
    names_free(net.names);
    local_free(net.local);
    detours_free(net.detours);
    dry_run->session.relay = NULL;
    proxies_free(&relay.proxies);
}

int dry_run_socket(struct dry_run *dry_run, const char *path, struct explanation *explanation)
{
    int error = 0;
    if (path[0] == '@')
        buffer_add(&explanation->target, path);
    else if ((error = dry_run_resolve(dry_run, path, &explanation->target)) < 0)
        return error;
    explanation->verdict =
        unix_is_resolver(path) || unix_is_resolver(explanation->target.data)
            ? (struct verdict){false, &own_resolver}
            : policy_check_socket(dry_run->session.policy, explanation->target.data);
    if (!explanation->verdict.allow)
        explanation_note(explanation, "a socket that the run itself opens is always reachable");
    return 0;
}
