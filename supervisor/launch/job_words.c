#include "supervisor/launch/job_words.h"

#include "supervisor/core/live_policy.h"
#include "supervisor/credentials/load.h"
#include "supervisor/launch/server.h"

static const char proxy_suffix[] = "_proxy";

static bool has_name(const char *entry, const char *name, size_t length)
{
    return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

static bool is_denied_or_masked(const struct policy *policy, const char *entry)
{
    for (size_t i = 0; i < policy_rule_count(policy); i++) {
        const struct rule *rule = policy_rule(policy, i);
        if (rule->kind == RULE_DENY_VARIABLE && has_name(entry, rule->text, strlen(rule->text)))
            return true;
    }
    const struct policy_relay *relay = policy_relay(policy);
    for (size_t i = 0; i < relay->mask_count; i++) {
        const char *name = relay->masks[i].variable;
        if (name && has_name(entry, name, strlen(name)))
            return true;
    }
    return false;
}

/* Whether a command gets this variable as the session has it, which may be not at all. */
static bool is_reserved(const struct session *session, const char *entry)
{
    size_t length = strcspn(entry, "=");
    size_t suffix = strlen(proxy_suffix);
    return (length >= suffix && strncasecmp(entry + length - suffix, proxy_suffix, suffix) == 0) ||
           is_denied_or_masked(session_policy(session), entry);
}

/* setenv makes a new string, even for the value that a variable had. */
static bool was_set_by_stile(const struct session *session, const char *entry)
{
    for (char **first = session->options->setup->first_environment; *first; first++)
        if (*first == entry)
            return false;
    return true;
}

char **job_words(const struct session *session, char **words, size_t argument_count)
{
    ARRAY(char *) list = {0};
    for (size_t i = 0; i < argument_count; i++)
        *ARRAY_ADD(list) = words[i];
    for (char **entry = environ; *entry; entry++)
        if (was_set_by_stile(session, *entry) || is_reserved(session, *entry))
            *ARRAY_ADD(list) = *entry;

    size_t own_end = list.count;
    for (char **entry = words + argument_count; *entry; entry++) {
        bool is_replaced = is_reserved(session, *entry);
        for (size_t i = argument_count; !is_replaced && i < own_end; i++)
            is_replaced = has_name(*entry, list.items[i], strcspn(list.items[i], "="));
        if (!is_replaced)
            *ARRAY_ADD(list) = *entry;
    }
    *ARRAY_ADD(list) = NULL;
    return list.items;
}

int job_words_mask(const struct launch *launch, struct packet *request)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (!policy_relay(launch->session->policy)->mask_count)
        return 0;
    LOCKED(&lock);
    AUTO_PACKET struct packet masked = {0};
    int error = packet_send(launch->masking, &(struct packet){.words = request->words})
                    ?: packet_receive(launch->masking, &masked);
    /* A stand-in is as long as its value. */
    for (size_t i = 0; error == 0 && i < masked.word_count; i++)
        memcpy(request->words[i], masked.words[i], strlen(request->words[i]));
    return error;
}

int job_words_serve(const struct session *session, int socket)
{
    AUTO_PACKET struct packet packet = {0};
    int error = packet_receive(socket, &packet);
    if (error == 0 && session->masks)
        masks_hide_in_words(session->masks, packet.words, false);
    return error ?: packet_send(socket, &packet);
}
