#include "supervisor/explain/requests.h"

#include "policy/base/text.h"
#include "policy/builtin/rules.h"
#include "policy/net/address.h"
#include "policy/net/url_rule.h"
#include "policy/verdict/requests.h"

enum {
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
};

static int refuse(struct buffer *why, const char *reason)
{
    buffer_add(why, reason);
    return -EINVAL;
}

int explain_parse_request(const char *question, struct asked_request *asked, struct buffer *why)
{
    size_t length = strspn(question, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-");
    if (!length || length >= sizeof(asked->method) || question[length] != ' ')
        return refuse(why, "start with a method in capitals, such as GET or POST");
    const char *url = question + length + 1;
    *asked = (struct asked_request){.is_tls = strncasecmp(url, "http://", strlen("http://")) != 0};
    memcpy(asked->method, question, length);

    const char *host = url;
    if (!asked->is_tls || strncasecmp(url, "https://", strlen("https://")) == 0)
        host = strchr(url, ':') + strlen("://");
    asked->target = host + strcspn(host, "/?#");
    if (asked->target > host && text_starts_with(asked->target - 1, "://"))
        return refuse(why, "the URL must start with http:// or https://");
    AUTO_FREE char *authority = must(strndup(host, (size_t)(asked->target - host)));
    if (domain_parse(authority, &asked->host, why) < 0)
        return -EINVAL;
    if (!explain_is_one_host(&asked->host))
        return refuse(why, "it stands for many hosts; ask about one");
    asked->host.port = asked->host.port ?: asked->is_tls ? HTTPS_PORT : HTTP_PORT;
    return 0;
}

static struct verdict judge(const struct policy *policy, const struct request *request, bool is_tls,
                            struct explanation *explanation)
{
    const struct policy_relay *relay = policy_relay(policy);
    const struct request_place *place = &request->place;
    if (!is_tls || (relay->terminates_tls &&
                    !policy_words_cover(&relay->excluded_domains, place->host, place->port)))
        return verdict_request(policy, request);
    struct verdict verdict = verdict_unseen(policy, place);
    if (!verdict.allow)
        explanation_note(explanation, "that rule needs to see the request: %s",
                         relay->terminates_tls ? "take the host out of tlsTerminate.excludeDomains"
                                               : "set network.tlsTerminate to {}");
    return verdict;
}

void explain_request(const struct policy *policy, const struct asked_request *asked,
                     struct explanation *explanation)
{
    char address[INET6_ADDRSTRLEN], name_address[INET6_ADDRSTRLEN];
    struct in6_addr ip;
    bool is_name = asked->host.form == DOMAIN_NAME;
    /* A client sends no fragment, and always a path. */
    AUTO_FREE char *target = text_format("%s%.*s", *asked->target == '/' ? "" : "/",
                                         (int)strcspn(asked->target, "#"), asked->target);
    struct request request = {
        .place = {is_name ? asked->host.name : ip_format(&asked->host.block.address, address),
                  asked->host.port},
        .method = asked->method,
        .target = target,
    };
    if (is_name && explain_find_in_hosts(asked->host.name, &ip))
        request.place.address = ip_format(&ip, name_address);

    if (explanation->verdict.allow) {
        struct verdict verdict = judge(policy, &request, asked->is_tls, explanation);
        if (verdict.rule != BUILTIN(NO_REQUEST_RULE))
            explanation->verdict = verdict;
        (void)url_rule_spell(&explanation->subject, request.place.host, asked->host.port, target);
    } else if (!explanation->subject.length) {
        buffer_add(&explanation->subject, buffer_text(&explanation->target));
    }
    AUTO_FREE char *place = buffer_take(&explanation->target);
    buffer_format(&explanation->target, "%s %s%s", asked->method, place, target);
}
