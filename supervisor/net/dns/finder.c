#include "supervisor/net/dns/finder.h"

#include "policy/base/map.h"
#include "policy/net/address.h"
#include "supervisor/net/dns/resolve.h"
#include "supervisor/net/sockets/watch.h"

#include <netdb.h>
#include <semaphore.h>

enum {
    MAX_THREADS = 256, /* beyond this, the caller's own handler makes the lookup */
    FRESH_MS = 5000,   /* for a result whose caller has not come back for it */
};

/* Shared by the map, the callers that wait and the thread, which can outlast the run. */
struct search {
    atomic_uint users;
    enum finder_source source;
    char *name;
    sem_t done;
    _Atomic int64_t stale_ms;
    int error;
    struct findings findings;
};

struct finder {
    pthread_mutex_t lock;
    struct map searches[2]; /* by source: a name, to a pointer */
};

struct wait {
    struct search *search;
    bool is_new;
    bool may_restart;
};

static atomic_uint thread_count;

static void release(struct search *search)
{
    if (search && --search->users == 0) {
        free(search->name);
        free(search);
    }
}

static void release_entry(const void *key, size_t key_size, void *value, void *context)
{
    (void)key, (void)key_size, (void)context;
    release(*(struct search **)value);
}

struct finder *finder_new(void)
{
    struct finder *finder = NEW(struct finder);
    pthread_mutex_init(&finder->lock, NULL);
    return finder;
}

void finder_free(struct finder *finder)
{
    for (size_t i = 0; i < COUNT_OF(finder->searches); i++) {
        map_each(&finder->searches[i], release_entry, NULL);
        map_clear(&finder->searches[i]);
    }
    free(finder);
}

static int ask_libc(const char *name, struct in6_addr *addresses, size_t capacity)
{
    struct addrinfo *list;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list) != 0)
        return 0;
    size_t count = 0;
    for (struct addrinfo *at = list; at && count < capacity; at = at->ai_next) {
        struct address address = {at->ai_addrlen};
        struct endpoint endpoint;
        memcpy(&address.storage, at->ai_addr, at->ai_addrlen);
        if (address_parse(&address, at->ai_family, USE_BIND, &endpoint) > 0)
            addresses[count++] = endpoint.address;
    }
    freeaddrinfo(list);
    return (int)count;
}

static void look_up(struct search *search)
{
    int count = (search->source == FINDER_LIBC ? ask_libc : resolve_name)(
        search->name, search->findings.addresses, FINDER_MAX_ADDRESSES);
    search->error = count < 0 ? count : 0;
    search->findings.count = count < 0 ? 0 : (size_t)count;
    search->stale_ms = watch_now_ms() + FRESH_MS;
    sem_post(&search->done);
}

static void *look_up_on_thread(void *search)
{
    look_up(search);
    release(search);
    thread_count--;
    return NULL;
}

static void start(struct search *search)
{
    search->users++;
    if (++thread_count > MAX_THREADS || thread_start(look_up_on_thread, search) < 0) {
        thread_count--;
        search->users--;
        look_up(search);
    }
}

static long await_search(void *argument)
{
    struct wait *wait = argument;
    if (wait->is_new)
        start(wait->search);
    wait->is_new = false;
    while (sem_wait(&wait->search->done) < 0) {
        if (wait->may_restart)
            return -EINTR;
    }
    sem_post(&wait->search->done); /* for the next caller */
    return wait->search->error;
}

static struct wait join(struct finder *finder, enum finder_source source, const char *name)
{
    LOCKED(&finder->lock);
    struct search **slot =
        map_insert(&finder->searches[source], name, strlen(name), sizeof(void *));
    bool is_new = !*slot || watch_now_ms() >= (*slot)->stale_ms;
    if (is_new) {
        release(*slot);
        *slot = NEW(struct search);
        **slot = (struct search){1, source, copy_string(name), .stale_ms = INT64_MAX};
        sem_init(&(*slot)->done, 0, 0);
    }
    (*slot)->users++;
    return (struct wait){*slot, is_new};
}

static void forget(struct finder *finder, struct search *search)
{
    LOCKED(&finder->lock);
    struct map *searches = &finder->searches[search->source];
    struct search **slot = map_find(searches, search->name, strlen(search->name));
    if (slot && *slot == search) {
        map_remove(searches, search->name, strlen(search->name));
        search->users--;
    }
}

int finder_find(struct finder *finder, struct call *call, enum finder_source source,
                const char *name, bool may_restart, struct findings *findings)
{
    struct wait wait = join(finder, source, name);
    wait.may_restart = may_restart;
    long result = call_block(call, await_search, &wait);
    if (wait.is_new) /* call_block had no room for it, but others may be waiting already */
        start(wait.search);
    if (result == 0)
        *findings = wait.search->findings;
    if (result != CALL_INTERRUPTED)
        forget(finder, wait.search);
    release(wait.search);
    /* After EINTR a program would take the connection for begun, and wait for it. */
    return result == CALL_INTERRUPTED ? CALL_REPEAT : (int)result;
}
