#include "supervisor/net/dns/async_lookup.h"

#include "policy/base/clock.h"
#include "policy/base/map.h"
#include "policy/net/address.h"
#include "supervisor/net/dns/client.h"
#include "supervisor/net/dns/wire.h"

#include <arpa/nameser.h>
#include <netdb.h>
#include <semaphore.h>

enum {
    MAX_THREADS = 256, /* beyond this, the caller's own handler makes the lookup */
    FRESH_MS = 5000,   /* for a result whose caller has not come back for it */
};

/* Shared by the map, the callers that wait and the thread, which can outlast the run. */
struct async_lookup {
    atomic_uint users;
    enum lookup_source source;
    char *name;
    sem_t done;
    _Atomic int64_t stale_ms;
    int error;
    struct endpoints found;
};

struct async_lookups {
    pthread_mutex_t lock;
    struct map by_name[2]; /* for each source, name to struct async_lookup * */
};

struct lookup_wait {
    struct async_lookup *lookup;
    bool is_new;
    bool may_restart;
};

static atomic_uint thread_count;

static void release(struct async_lookup *lookup)
{
    if (lookup && --lookup->users == 0) {
        free(lookup->name);
        free(lookup);
    }
}

struct async_lookups *async_lookups_new(void)
{
    struct async_lookups *async_lookups = NEW(struct async_lookups);
    pthread_mutex_init(&async_lookups->lock, NULL);
    return async_lookups;
}

void async_lookups_free(struct async_lookups *async_lookups)
{
    for (size_t i = 0; i < COUNT_OF(async_lookups->by_name); i++) {
        MAP_FOREACH(pair, &async_lookups->by_name[i])
            release(*(struct async_lookup **)pair.value);
        map_clear(&async_lookups->by_name[i]);
    }
    free(async_lookups);
}

static void add_address(const struct in6_addr *ip, void *context)
{
    struct endpoints *found = context;
    if (found->count < ASYNC_LOOKUP_MAX_ADDRESSES)
        found->at[found->count++].address = *ip;
}

static int ask_libc(const char *name, struct endpoints *found)
{
    struct addrinfo *list;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list) != 0)
        return 0;
    for (struct addrinfo *at = list; at; at = at->ai_next) {
        struct address address = {at->ai_addrlen};
        struct endpoint endpoint;
        memcpy(&address.storage, at->ai_addr, at->ai_addrlen);
        if (address_parse(&address, at->ai_family, USE_BIND, &endpoint) > 0)
            add_address(&endpoint.address, found);
    }
    freeaddrinfo(list);
    return 0;
}

static void add_addresses(void *found, const uint8_t *reply, size_t size)
{
    dns_each_address(reply, size, add_address, found);
}

/* The IPv4 addresses come first. */
static int ask_name_servers(const char *name, struct endpoints *found)
{
    static const int types[] = {ns_t_a, ns_t_aaaa};
    struct dns_client *client = NULL;
    int error = dns_client_new(&client);
    if (error < 0)
        return error;
    for (size_t i = 0; i < COUNT_OF(types) && found->count < ASYNC_LOOKUP_MAX_ADDRESSES; i++) {
        dns_client_ask(client, name, types[i], add_addresses, found);
        dns_client_wait(client);
    }
    dns_client_free(client);
    return 0;
}

static void look_up(struct async_lookup *lookup)
{
    lookup->error = (lookup->source == LOOKUP_BY_LIBC ? ask_libc : ask_name_servers)(
        lookup->name, &lookup->found);
    lookup->stale_ms = clock_ms() + FRESH_MS;
    sem_post(&lookup->done);
}

static void *look_up_on_thread(void *lookup)
{
    look_up(lookup);
    release(lookup);
    thread_count--;
    return NULL;
}

static void start(struct async_lookup *lookup)
{
    lookup->users++;
    if (++thread_count > MAX_THREADS || thread_start(look_up_on_thread, lookup) < 0) {
        thread_count--;
        lookup->users--;
        look_up(lookup);
    }
}

static long await_lookup(void *argument)
{
    struct lookup_wait *wait = argument;
    if (wait->is_new)
        start(wait->lookup);
    wait->is_new = false;
    while (sem_wait(&wait->lookup->done) < 0) {
        if (wait->may_restart)
            return -EINTR;
    }
    sem_post(&wait->lookup->done); /* for the next caller */
    return wait->lookup->error;
}

static struct lookup_wait join(struct async_lookups *async_lookups, enum lookup_source source,
                               const char *name)
{
    LOCKED(&async_lookups->lock);
    struct async_lookup **slot =
        map_insert(&async_lookups->by_name[source], name, strlen(name), sizeof(void *));
    bool is_new = !*slot || clock_ms() >= (*slot)->stale_ms;
    if (is_new) {
        release(*slot);
        *slot = NEW(struct async_lookup);
        **slot = (struct async_lookup){1, source, copy_string(name), .stale_ms = INT64_MAX};
        sem_init(&(*slot)->done, 0, 0);
    }
    (*slot)->users++;
    return (struct lookup_wait){*slot, is_new};
}

static void forget(struct async_lookups *async_lookups, struct async_lookup *lookup)
{
    LOCKED(&async_lookups->lock);
    struct map *by_name = &async_lookups->by_name[lookup->source];
    struct async_lookup **slot = map_find(by_name, lookup->name, strlen(lookup->name));
    if (slot && *slot == lookup) {
        map_remove(by_name, lookup->name, strlen(lookup->name));
        lookup->users--;
    }
}

int async_lookup_wait(struct async_lookups *async_lookups, struct call *call,
                      enum lookup_source source, const char *name, uint16_t port, bool may_restart,
                      struct endpoints *found)
{
    struct lookup_wait wait = join(async_lookups, source, name);
    wait.may_restart = may_restart;
    long result = call_block(call, await_lookup, &wait);
    if (wait.is_new) /* call_block had no room for it, but others may be waiting already */
        start(wait.lookup);
    *found = result == 0 ? wait.lookup->found : (struct endpoints){0};
    for (size_t i = 0; i < found->count; i++)
        found->at[i].port = port;
    if (result != CALL_INTERRUPTED)
        forget(async_lookups, wait.lookup);
    release(wait.lookup);
    /* After EINTR a program would assume that the connection is under way, and wait for it. */
    return result == CALL_INTERRUPTED ? CALL_REPEAT : (int)result;
}
