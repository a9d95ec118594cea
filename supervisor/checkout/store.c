#include "supervisor/checkout/store.h"

#include "policy/base/sha256.h"
#include "policy/base/text.h"
#include "supervisor/guard/publish.h"

#include <fcntl.h>
#include <limits.h>

/* Then come the project and a NUL, and for each version "KH SIZE PATH", a NUL and the bytes. */
#define WANTED_FIRST_LINE "stile wanted versions, format 1\n"

int store_open(const char *state_folder)
{
    if (!state_folder)
        return -ENOENT;
    AUTO_FREE char *path = text_format("%s/" STORE_NAME, state_folder);
    int store = errno_of(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (store != -ENOENT)
        return store;
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
    }
    (void)mkdir(path, S_IRWXU);
    return errno_of(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

static char *name_of(const char *kind, const char *key, size_t length)
{
    char digest[SHA256_HEX_SIZE];
    sha256_hex(key, length, digest);
    return text_format("%s-%s", kind, digest);
}

static void add_version(struct buffer *out, const char *path, const struct version *version)
{
    buffer_format(out, "%c%c %zu %s", version->kind, version->is_hook ? 'h' : '-',
                  version->bytes.length, path);
    buffer_add_char(out, '\0');
    buffer_append(out, buffer_text(&version->bytes), version->bytes.length);
}

static char *version_name(const char *kind, const char *path, const struct version *version)
{
    AUTO_BUFFER struct buffer key = {0};
    add_version(&key, path, version);
    return name_of(kind, key.data, key.length);
}

static int make_empty(int store, const char *name)
{
    AUTO_FD int fd = openat(store, name, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return fd < 0 ? last_error() : 0;
}

bool store_knows(int store, const char *path, const struct version *version)
{
    AUTO_FREE char *name = version_name("known", path, version);
    return faccessat(store, name, F_OK, 0) == 0;
}

int store_admit(int store, const char *path, const struct version *version)
{
    AUTO_FREE char *name = version_name("known", path, version);
    return make_empty(store, name);
}

bool store_has_seen(int store, const char *project, struct timespec time)
{
    AUTO_FREE char *name = name_of("seen", project, strlen(project));
    struct stat status;
    return fstatat(store, name, &status, 0) == 0 &&
           memcmp(&status.st_mtim, &time, sizeof(time)) == 0;
}

void store_set_seen(int store, const char *project, struct timespec time)
{
    AUTO_FREE char *name = name_of("seen", project, strlen(project));
    if (make_empty(store, name) == 0)
        (void)utimensat(store, name, (struct timespec[]){time, time}, 0);
}

void store_run_writes(int store, const char *path)
{
    AUTO_FREE char *busy = name_of("busy", path, strlen(path));
    (void)make_empty(store, busy);
}

void store_run_wrote(int store, const struct policy *policy, const char *path)
{
    AUTO_VERSION struct version left = {0};
    if (version_read(&left, policy, path) < 0)
        return;
    AUTO_FREE char *busy = name_of("busy", path, strlen(path));
    AUTO_FREE char *made = version_name("made", path, &left);
    if (make_empty(store, made) == 0)
        (void)unlinkat(store, busy, 0);
}

void store_admit_present(int store, const struct policy *policy, const char *path, bool is_hook)
{
    AUTO_VERSION struct version present = {.is_hook = is_hook};
    if (version_read(&present, policy, path) < 0)
        return;
    /* A run's marks are looked for after the read, and in the order in which it makes them. */
    AUTO_FREE char *busy = name_of("busy", path, strlen(path));
    AUTO_FREE char *made = version_name("made", path, &present);
    if (faccessat(store, busy, F_OK, 0) < 0 && faccessat(store, made, F_OK, 0) < 0)
        (void)store_admit(store, path, &present);
}

void wanted_free(struct wanted *wanted)
{
    for (size_t i = 0; i < wanted->list.count; i++) {
        free(wanted->list.items[i].path);
        version_free(&wanted->list.items[i].version);
    }
    free(wanted->list.items);
    *wanted = (struct wanted){0};
}

int wanted_add(struct wanted *wanted, const char *path, struct version *version)
{
    size_t bytes = wanted->bytes + strlen(path) + version->bytes.length;
    if (wanted->list.count == STORE_MAX_WANTED || bytes > STORE_MAX_WANTED_BYTES)
        return -EFBIG;
    wanted->bytes = bytes;
    *ARRAY_ADD(wanted->list) = (struct wanted_version){copy_string(path), *version};
    version->bytes = (struct buffer){0};
    return 0;
}

int store_write_wanted(int store, const char *project, const struct wanted *wanted)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_add(&out, WANTED_FIRST_LINE);
    buffer_append(&out, project, strlen(project) + 1);
    for (size_t i = 0; i < wanted->list.count; i++)
        add_version(&out, wanted->list.items[i].path, &wanted->list.items[i].version);
    AUTO_FREE char *name = name_of("wanted", project, strlen(project));
    struct stat like = {.st_mode = S_IRUSR | S_IWUSR, .st_uid = getuid(), .st_gid = getgid()};
    like.st_atim.tv_nsec = like.st_mtim.tv_nsec = UTIME_NOW;
    return store < 0 ? store : publish_file(store, name, &out, &like, 0);
}

/* Reads one version and moves past it. The text ends in a NUL at `end`. */
static int read_version(const char **at, const char *end, struct wanted *wanted)
{
    const char *head = *at, *bytes = head + strlen(head) + 1;
    if (bytes > end || strlen(head) < strlen("f- 0 /") || !strchr("-fxl", head[0]))
        return -EBADMSG;
    char *path;
    size_t size = strtoul(head + 3, &path, 10);
    if (!text_starts_with(path, " /") || size > (size_t)(end - bytes))
        return -EBADMSG;
    AUTO_VERSION struct version version = {(enum version_kind)head[0], head[1] == 'h'};
    buffer_append(&version.bytes, bytes, size);
    *at = bytes + size;
    return wanted_add(wanted, path + 1, &version);
}

int store_read_wanted(int store, const char *name, char **project, struct wanted *wanted)
{
    AUTO_BUFFER struct buffer file = {0};
    int error = buffer_read_file(&file, store, name, (size_t)2 * STORE_MAX_WANTED_BYTES);
    if (error < 0)
        return error;
    if (!text_starts_with(buffer_text(&file), WANTED_FIRST_LINE "/"))
        return -EBADMSG;
    const char *at = file.data + strlen(WANTED_FIRST_LINE), *end = file.data + file.length;
    *project = copy_string(at);
    for (at += strlen(at) + 1; error == 0 && at < end;)
        error = read_version(&at, end, wanted);
    return error;
}
