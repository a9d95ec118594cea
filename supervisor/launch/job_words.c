#include "supervisor/launch/job_words.h"

#include "policy/base/map.h"
#include "supervisor/credentials/load.h"
#include "supervisor/launch/server.h"
#include "supervisor/process/environment.h"

static const char proxy_suffix[] = "_proxy";

struct job_words {
    const struct session *session;
    struct map reserved;    /* names that a command gets as the session has them, or not at all */
    ARRAY(char *) settings; /* those that it has */
};

static bool is_reserved(const struct job_words *own, const char *entry)
{
    size_t length = strcspn(entry, "=");
    size_t suffix = strlen(proxy_suffix);
    return (length >= suffix && strncasecmp(entry + length - suffix, proxy_suffix, suffix) == 0) ||
           map_find(&own->reserved, entry, length);
}

static void reserve(struct job_words *own, const char *entry)
{
    map_insert(&own->reserved, entry, strcspn(entry, "="), 0);
}

struct job_words *job_words_new(const struct session *session)
{
    struct job_words *own = NEW(struct job_words);
    own->session = session;
    const struct policy_relay *relay = policy_relay(session->policy);
    for (size_t i = 0; i < relay->mask_count; i++)
        if (relay->masks[i].variable)
            reserve(own, relay->masks[i].variable);
    for (char **entry = environ; *entry; entry++) {
        if (environment_is_own(*entry))
            reserve(own, *entry);
        if (is_reserved(own, *entry))
            *ARRAY_ADD(own->settings) = *entry;
    }
    return own;
}

char **job_words_make(const struct job_words *own, char **words, size_t argument_count)
{
    ARRAY(char *) list = {0};
    for (size_t i = 0; words[i]; i++)
        if (i < argument_count || !is_reserved(own, words[i]))
            *ARRAY_ADD(list) = words[i];
    for (size_t i = 0; i < own->settings.count; i++)
        *ARRAY_ADD(list) = own->settings.items[i];
    *ARRAY_ADD(list) = NULL;
    AUTO_FREE char **merged = list.items;
    return environment_make(own->session, merged, argument_count);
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
