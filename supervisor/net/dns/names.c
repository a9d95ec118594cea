#include "supervisor/net/dns/names.h"

#include "policy/base/arena.h"
#include "policy/base/clock.h"
#include "policy/base/map.h"
#include "policy/net/address.h"
#include "supervisor/net/dns/file_stamp.h"

#include <fcntl.h>

enum {
    MAX_HOSTS_SIZE = 32 << 20,
    SYNTHETIC_FIRST_BYTE = 240,
};

static const char hosts_path[] = "/etc/hosts";

struct known_names {
    char *names[NAMES_PER_ADDRESS];
};

struct synthetic_name {
    char *name;
    int64_t used_ms;
};

/* When `recent` is full it replaces `older`. An address that is used moves back to `recent`. */
struct names {
    pthread_mutex_t lock;
    struct map recent;
    struct map older;
    bool has_forgotten; /* an address was dropped at the cap */
    struct file_stamp hosts_stamp;
    struct map hosts;   /* address to struct buffer of names */
    struct map numbers; /* name to the last two bytes of its synthetic address */
    ARRAY(struct synthetic_name) synthetic; /* from number 1 */
    size_t next_to_reuse;
    bool is_lasting;
    int64_t reuse_after_ms;
};

struct names *names_new(void)
{
    struct names *names = NEW(struct names);
    pthread_mutex_init(&names->lock, NULL);
    return names;
}

void names_make_lasting(struct names *names, int64_t reuse_after_ms)
{
    names->is_lasting = true;
    names->reuse_after_ms = reuse_after_ms;
}

static void clear_hosts(struct names *names)
{
    MAP_FOREACH(pair, &names->hosts)
        buffer_free(pair.value);
    map_clear(&names->hosts);
}

static void clear_known(struct map *map)
{
    MAP_FOREACH(pair, map) {
        for (size_t i = 0; i < NAMES_PER_ADDRESS; i++)
            free(((struct known_names *)pair.value)->names[i]);
    }
    map_clear(map);
}

void names_free(struct names *names)
{
    clear_known(&names->recent);
    clear_known(&names->older);
    clear_hosts(names);
    map_clear(&names->numbers);
    for (size_t i = 0; i < names->synthetic.count; i++)
        free(names->synthetic.items[i].name);
    free(names->synthetic.items);
    free(names);
}

static struct known_names *find(struct names *names, const struct in6_addr *ip, bool create)
{
    struct known_names *known = map_find(&names->recent, ip, sizeof(*ip));
    if (known)
        return known;

    struct known_names carried = {0};
    if ((known = map_find(&names->older, ip, sizeof(*ip)))) {
        carried = *known;
        map_remove(&names->older, ip, sizeof(*ip));
    } else if (!create) {
        return NULL;
    }

    if (names->recent.count >= NAMES_MAX_ADDRESSES) {
        names->has_forgotten |= names->older.count > 0;
        clear_known(&names->older);
        names->older = names->recent;
        names->recent = (struct map){0};
    }
    known = map_insert(&names->recent, ip, sizeof(*ip), sizeof(*known));
    *known = carried;
    return known;
}

void names_remember(struct names *names, const char *name, const struct in6_addr *ip)
{
    LOCKED(&names->lock);
    struct known_names *known = find(names, ip, true);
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
    const struct known_names *known = find(names, ip, false);
    return known ? known->names[NAMES_PER_ADDRESS - 1] != NULL : names->has_forgotten;
}

/* A number that is new, or else has long been unused. 0 if there is none. */
static size_t take_number(struct names *names)
{
    if (names->synthetic.count < NAMES_MAX_SYNTHETIC) {
        (void)ARRAY_ADD(names->synthetic);
        return names->synthetic.count;
    }
    int64_t now = clock_ms();
    for (size_t tried = 0; names->is_lasting && tried < NAMES_MAX_SYNTHETIC; tried++) {
        size_t index = names->next_to_reuse++ % NAMES_MAX_SYNTHETIC;
        struct synthetic_name *old = &names->synthetic.items[index];
        if (now - old->used_ms >= names->reuse_after_ms) {
            map_remove(&names->numbers, old->name, strlen(old->name));
            free(old->name);
            return index + 1;
        }
    }
    return 0;
}

int names_synthesize(struct names *names, const char *name, struct in6_addr *ip)
{
    LOCKED(&names->lock);
    size_t *number = map_find(&names->numbers, name, strlen(name));
    if (!number) {
        size_t taken = take_number(names);
        if (!taken)
            return -ENOSPC;
        names->synthetic.items[taken - 1].name = copy_string(name);
        number = map_insert(&names->numbers, name, strlen(name), sizeof(*number));
        *number = taken;
    }
    names->synthetic.items[*number - 1].used_ms = clock_ms();
    *ip =
        ip_from_v4((uint8_t[]){SYNTHETIC_FIRST_BYTE, 0, (uint8_t)(*number >> 8), (uint8_t)*number});
    return 0;
}

static const char *find_synthetic(struct names *names, const struct in6_addr *ip)
{
    const uint8_t *bytes = &ip->s6_addr[12];
    size_t number = (size_t)bytes[2] << 8 | bytes[3];
    bool is_ours = ip_is_v4(ip) && bytes[0] == SYNTHETIC_FIRST_BYTE && bytes[1] == 0;
    if (!is_ours || !number || number > names->synthetic.count)
        return NULL;
    names->synthetic.items[number - 1].used_ms = clock_ms();
    return names->synthetic.items[number - 1].name;
}

bool names_is_synthetic(struct names *names, const struct in6_addr *ip)
{
    LOCKED(&names->lock);
    return find_synthetic(names, ip) != NULL;
}

void names_parse_hosts(const char *text, names_visitor *visit, void *context)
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

void names_read_hosts(names_visitor *visit, void *context)
{
    AUTO_BUFFER struct buffer text = {0};
    if (buffer_read_file(&text, AT_FDCWD, hosts_path, MAX_HOSTS_SIZE) >= 0)
        names_parse_hosts(buffer_text(&text), visit, context);
}

void names_of(struct names *names, const struct in6_addr *ip, struct buffer *list)
{
    LOCKED(&names->lock);
    const char *synthetic = find_synthetic(names, ip);
    if (synthetic) {
        buffer_append(list, synthetic, strlen(synthetic) + 1);
        return;
    }
    const struct known_names *known = find(names, ip, false);
    for (size_t i = 0; known && i < NAMES_PER_ADDRESS && known->names[i]; i++)
        buffer_append(list, known->names[i], strlen(known->names[i]) + 1);

    if ((names->is_lasting || !names->hosts_stamp.is_taken) &&
        file_stamp_renew(&names->hosts_stamp, hosts_path)) {
        clear_hosts(names);
        names_read_hosts(index_host, &names->hosts);
    }
    const struct buffer *listed = map_find(&names->hosts, ip, sizeof(*ip));
    if (listed)
        buffer_append(list, listed->data, listed->length);
}
