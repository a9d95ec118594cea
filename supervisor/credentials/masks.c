#include "supervisor/credentials/masks.h"

#include "policy/base/map.h"

#include <ctype.h>

struct secret {
    struct buffer real, stand_in;
    bool has_hosts;
    ARRAY(const char *) hosts;
};

struct masks {
    ARRAY(struct secret) secrets;
    struct arena arena; /* of the hosts */
    struct swap hiding;
    pthread_mutex_t given_lock;
    struct map given; /* names of servers */
};

struct masks *masks_new(void)
{
    struct masks *masks = NEW(struct masks);
    pthread_mutex_init(&masks->given_lock, NULL);
    return masks;
}

void masks_free(struct masks *masks)
{
    if (!masks)
        return;
    for (size_t i = 0; i < masks->secrets.count; i++) {
        spelling_wipe(&masks->secrets.items[i].real);
        buffer_free(&masks->secrets.items[i].stand_in);
        free(masks->secrets.items[i].hosts.items);
    }
    free(masks->secrets.items);
    arena_free(&masks->arena);
    swap_free(&masks->hiding);
    map_clear(&masks->given);
    free(masks);
}

/* Letters and digits never need escaping. A letter comes first, so it is not read as a number. */
static int make_stand_in(struct buffer *out, size_t length)
{
    while (out->length < length) {
        unsigned char bytes[256];
        if (getentropy(bytes, sizeof(bytes)) < 0)
            return last_error();
        for (size_t i = 0; i < sizeof(bytes) && out->length < length; i++) {
            char digit = spelling_base64_digit(bytes[i]);
            if (out->length ? isalnum((unsigned char)digit) : isalpha((unsigned char)digit))
                buffer_add_char(out, digit);
        }
    }
    return 0;
}

static void add_hiding(struct swap *swap, const struct secret *secret)
{
    for (enum spelling spelling = 0; spelling < SPELLINGS; spelling++) {
        AUTO_WIPED struct buffer real = {0}, stand_in = {0};
        spelling_add(&real, spelling, &secret->real);
        spelling_add_stretched(&stand_in, spelling, &secret->stand_in, real.length);
        swap_add(swap, &real, &stand_in);
    }
    swap_add_base64(swap, &secret->real, &secret->stand_in);
}

static void add_hosts(struct masks *masks, struct secret *secret, const struct policy_words *more)
{
    secret->has_hosts = secret->has_hosts && more;
    if (!secret->has_hosts)
        return;
    for (size_t i = 0; i < more->count; i++) {
        size_t known = 0;
        while (known < secret->hosts.count &&
               strcmp(secret->hosts.items[known], more->items[i]) != 0)
            known++;
        if (known == secret->hosts.count)
            *ARRAY_ADD(secret->hosts) = arena_string(&masks->arena, more->items[i]);
    }
}

int masks_add(struct masks *masks, const char *value, size_t length,
              const struct policy_words *hosts)
{
    if (length < MASKS_MIN_LENGTH || length > MASKS_MAX_LENGTH)
        return -ERANGE;
    for (size_t i = 0; i < masks->secrets.count; i++) {
        struct secret *known = &masks->secrets.items[i];
        if (known->real.length == length && !memcmp(known->real.data, value, length)) {
            add_hosts(masks, known, hosts);
            return 0;
        }
    }
    if (masks->secrets.count == MASKS_MAX_VALUES)
        return -E2BIG;

    struct secret secret = {.has_hosts = true};
    int error = make_stand_in(&secret.stand_in, length);
    if (error < 0) {
        buffer_free(&secret.stand_in);
        return error;
    }
    buffer_append(&secret.real, value, length);
    add_hosts(masks, &secret, hosts);
    add_hiding(&masks->hiding, &secret);
    *ARRAY_ADD(masks->secrets) = secret;
    return 0;
}

size_t masks_count(const struct masks *masks)
{
    return masks->secrets.count;
}

const struct swap *masks_hiding(const struct masks *masks)
{
    return &masks->hiding;
}

void masks_add_revealing(const struct masks *masks, const char *server, int port, bool is_unlisted,
                         enum spelling spelling, struct swap *swap)
{
    for (size_t i = 0; i < masks->secrets.count; i++) {
        const struct secret *secret = &masks->secrets.items[i];
        struct policy_words hosts = {secret->hosts.items, secret->hosts.count};
        if (secret->has_hosts ? !policy_words_cover(&hosts, server, port) : is_unlisted)
            continue;
        AUTO_WIPED struct buffer real = {0};
        spelling_add(&real, spelling, &secret->real);
        swap_add(swap, &secret->stand_in, &real);
    }
}

void masks_note_given(struct masks *masks, const char *server)
{
    LOCKED(&masks->given_lock);
    if (masks->given.count < MASKS_MAX_SERVERS)
        map_insert(&masks->given, server, strlen(server), 1);
}

bool masks_were_given(struct masks *masks, const char *server)
{
    LOCKED(&masks->given_lock);
    return masks->given.count == MASKS_MAX_SERVERS ||
           map_find(&masks->given, server, strlen(server));
}
