#include "supervisor/net/sockets/names.h"

#include "policy/base/arena.h"
#include "policy/base/map.h"
#include "policy/net/address.h"

#include <fcntl.h>

enum {
    MAX_HOSTS_SIZE = 32 << 20,
    MADE_UP_FIRST_BYTE = 240,
};

struct known {
    char *names[NAMES_PER_ADDRESS];
};

/* When `young` is full it replaces `old`. An address that is used moves back to `young`. */
struct names {
    pthread_mutex_t lock;
    struct map young;
    struct map old;
    bool has_forgotten; /* some address */
    bool has_read_hosts;
    struct map hosts;      /* address to struct buffer of names */
    struct map numbers;    /* a name, to the last two bytes of its made-up address */
    ARRAY(char *) made_up; /* the names, from number 1 */
};

typedef void hosts_visitor(const struct in6_addr *ip, const char *name, size_t length,
                           void *context);

struct names *names_new(void)
{
    struct names *names = NEW(struct names);
    pthread_mutex_init(&names->lock, NULL);
    return names;
}

static void free_known(const void *key, size_t key_size, void *value, void *context)
{
    (void)key, (void)key_size, (void)context;
    struct known *known = value;
    for (size_t i = 0; i < NAMES_PER_ADDRESS; i++)
        free(known->names[i]);
}

static void free_list(const void *key, size_t key_size, void *value, void *context)
{
    (void)key, (void)key_size, (void)context;
    buffer_free(value);
}

static void forget(struct map *map, map_visitor *release)
{
    map_each(map, release, NULL);
    map_clear(map);
}

void names_free(struct names *names)
{
    forget(&names->young, free_known);
    forget(&names->old, free_known);
    forget(&names->hosts, free_list);
    map_clear(&names->numbers);
    for (size_t i = 0; i < names->made_up.count; i++)
        free(names->made_up.items[i]);
    free(names->made_up.items);
    free(names);
}

static struct known *find(struct names *names, const struct in6_addr *ip, bool create)
{
    struct known *known = map_find(&names->young, ip, sizeof(*ip));
    if (known)
        return known;

    struct known carried = {0};
    if ((known = map_find(&names->old, ip, sizeof(*ip)))) {
        carried = *known;
        map_remove(&names->old, ip, sizeof(*ip));
    } else if (!create) {
        return NULL;
    }

    if (names->young.count >= NAMES_MAX_ADDRESSES) {
        names->has_forgotten |= names->old.count > 0;
        forget(&names->old, free_known);
        names->old = names->young;
        names->young = (struct map){0};
    }
    known = map_insert(&names->young, ip, sizeof(*ip), sizeof(*known));
    *known = carried;
    return known;
}

void names_remember(struct names *names, const char *name, const struct in6_addr *ip)
{
    LOCKED(&names->lock);
    struct known *known = find(names, ip, true);
    size_t at = 0;
    while (at < NAMES_PER_ADDRESS - 1 && known->names[at] && strcmp(known->names[at], name) != 0)
        at++;
    free(known->names[at]);
    memmove(&known->names[1], &known->names[0], at * sizeof(char *));
    known->names[0] = copy_string(name);
}

bool names_may_have_forgotten(struct names *names, const struct in6_addr *ip)
{
    LOCKED(&names->lock);
    const struct known *known = find(names, ip, false);
    return known ? known->names[NAMES_PER_ADDRESS - 1] != NULL : names->has_forgotten;
}

int names_make_up(struct names *names, const char *name, struct in6_addr *ip)
{
    LOCKED(&names->lock);
    size_t *number = map_find(&names->numbers, name, strlen(name));
    if (!number && names->made_up.count == NAMES_MAX_MADE_UP)
        return -ENOSPC;
    if (!number) {
        *ARRAY_ADD(names->made_up) = copy_string(name);
        number = map_insert(&names->numbers, name, strlen(name), sizeof(*number));
        *number = names->made_up.count;
    }
    *ip = ip_from_v4((uint8_t[]){MADE_UP_FIRST_BYTE, 0, (uint8_t)(*number >> 8), (uint8_t)*number});
    return 0;
}

static const char *find_made_up(const struct names *names, const struct in6_addr *ip)
{
    const uint8_t *bytes = &ip->s6_addr[12];
    size_t number = (size_t)bytes[2] << 8 | bytes[3];
    bool is_ours = ip_is_v4(ip) && bytes[0] == MADE_UP_FIRST_BYTE && bytes[1] == 0;
    return is_ours && number && number <= names->made_up.count ? names->made_up.items[number - 1]
                                                               : NULL;
}

bool names_is_made_up(struct names *names, const struct in6_addr *ip)
{
    LOCKED(&names->lock);
    return find_made_up(names, ip) != NULL;
}

static void parse_hosts(const char *text, hosts_visitor *visit, void *context)
{
    while (*text) {
        struct in6_addr ip;
        bool has_address = false;
        for (size_t length;; text += length) {
            text += strspn(text, " \t\r");
            if (!(length = strcspn(text, " \t\r\n#")))
                break;
            if (has_address) {
                visit(&ip, text, length, context);
                continue;
            }
            AUTO_FREE char *word = must(strndup(text, length));
            if (!(has_address = ip_parse(word, &ip)))
                break;
        }
        text += strcspn(text, "\n");
        text += *text == '\n';
    }
}

/* Block lists give thousands of names to one address, so only the first ones count. */
static void index_host(const struct in6_addr *ip, const char *name, size_t length, void *hosts)
{
    struct buffer *list = map_insert(hosts, ip, sizeof(*ip), sizeof(*list));
    if (list->length < (size_t)NAMES_PER_ADDRESS * 256) {
        buffer_append(list, name, length);
        buffer_add_char(list, '\0');
    }
}

static void add_listed(const struct map *hosts, const struct in6_addr *ip, struct buffer *list)
{
    const struct buffer *listed = map_find(hosts, ip, sizeof(*ip));
    if (listed)
        buffer_append(list, listed->data, listed->length);
}

void names_in_hosts(const char *text, const struct in6_addr *ip, struct buffer *list)
{
    struct map hosts = {0};
    parse_hosts(text, index_host, &hosts);
    add_listed(&hosts, ip, list);
    forget(&hosts, free_list);
}

void names_of(struct names *names, const struct in6_addr *ip, struct buffer *list)
{
    LOCKED(&names->lock);
    const char *made_up = find_made_up(names, ip);
    if (made_up) {
        buffer_append(list, made_up, strlen(made_up) + 1);
        return;
    }
    const struct known *known = find(names, ip, false);
    for (size_t i = 0; known && i < NAMES_PER_ADDRESS && known->names[i]; i++)
        buffer_append(list, known->names[i], strlen(known->names[i]) + 1);

    if (!names->has_read_hosts) {
        AUTO_BUFFER struct buffer text = {0};
        if (buffer_read_file(&text, AT_FDCWD, "/etc/hosts", MAX_HOSTS_SIZE) >= 0)
            parse_hosts(buffer_text(&text), index_host, &names->hosts);
        names->has_read_hosts = true;
    }
    add_listed(&names->hosts, ip, list);
}
