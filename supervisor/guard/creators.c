#include "supervisor/guard/creators.h"

#include "policy/base/path.h"

#include <fcntl.h>
#include <stdio.h>

struct program_key {
    struct identity file;
    off_t size;
    struct timespec modified;
};

/* An executable. It is remembered for as long as any folder that it created. */
struct creator {
    struct program_key key;
    struct program_key last_match; /* the last other file found to have the same contents */
    size_t users;
    char path[];
};

static struct program_key key_of(const struct stat *status)
{
    return (struct program_key){identity_of(status), status->st_size, status->st_mtim};
}

static bool is_same_key(const struct program_key *a, const struct program_key *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

static int caller_key(struct call *call, struct program_key *key)
{
    char name[32];
    (void)snprintf(name, sizeof(name), "%d/exe", call->tid);
    struct stat status;
    if (fstatat(call->session->host->proc_fd, name, &status, 0) < 0)
        return last_error();
    *key = key_of(&status);
    return 0;
}

static struct creator *find_program(const struct creators *creators, const struct program_key *key)
{
    return map_find(&creators->programs, key, sizeof(*key));
}

static struct creator *add_program(struct creators *creators, const struct program_key *key,
                                   const char *path)
{
    size_t size = strlen(path) + 1;
    struct creator *program =
        map_insert(&creators->programs, key, sizeof(*key), sizeof(*program) + size);
    program->key = program->last_match = *key;
    memcpy(program->path, path, size);
    return program;
}

static struct creator *hold_caller(struct creators *creators, struct call *call)
{
    struct program_key key;
    if (caller_key(call, &key) < 0)
        return NULL;
    struct creator *program =
        find_program(creators, &key) ?: add_program(creators, &key, call_exe(call));
    program->users++;
    return program;
}

static void release(struct creators *creators, struct creator *program)
{
    if (!program || --program->users)
        return;
    struct program_key key = program->key;
    map_remove(&creators->programs, &key, sizeof(key));
}

static int open_program(const char *path, const struct program_key *expected)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return last_error();
    struct program_key key = key_of(&status);
    return is_same_key(&key, expected) ? take_fd(&fd) : -ESTALE;
}

static bool have_same_contents(int first, int second)
{
    enum {
        CHUNK = 64 << 10,
    };
    AUTO_FREE char *bytes = must(malloc((size_t)2 * CHUNK));
    while (first >= 0 && second >= 0) {
        ssize_t count = read(first, bytes, CHUNK);
        if (count < 0 || read(second, bytes + CHUNK, CHUNK) != count ||
            memcmp(bytes, bytes + CHUNK, (size_t)count) != 0)
            break;
        if (count == 0)
            return true;
    }
    return false;
}

static bool caller_runs(struct call *call, struct creator *program)
{
    struct program_key key;
    if (!program || caller_key(call, &key) < 0 || key.size != program->key.size)
        return false;
    if (is_same_key(&key, &program->key) || is_same_key(&key, &program->last_match))
        return true;
    AUTO_FD int callers = open_program(call_exe(call), &key);
    AUTO_FD int known = open_program(program->path, &program->key);
    if (!have_same_contents(callers, known))
        return false;
    program->last_match = key;
    return true;
}

void creators_free(struct creators *creators)
{
    map_clear(&creators->folders);
    map_clear(&creators->programs);
}

static void forget(struct creators *creators, struct made_folder *folder)
{
    if (!folder)
        return;
    struct identity key = folder->key;
    *(folder->earlier ? &folder->earlier->later : &creators->oldest) = folder->later;
    *(folder->later ? &folder->later->earlier : &creators->newest) = folder->earlier;
    release(creators, folder->creator);
    map_remove(&creators->folders, &key, sizeof(key));
}

void creators_note(const struct guard_context *ctx, const char *path, const struct stat *status)
{
    struct creators *creators = &ctx->guard->creators;
    creators_forget(creators, status);
    if (creators->folders.count == CREATORS_MAX_FOLDERS) {
        creators->has_forgotten = true;
        forget(creators, creators->oldest);
    }
    struct identity key = identity_of(status);
    struct made_folder *folder = map_insert(&creators->folders, &key, sizeof(key), sizeof(*folder));
    *folder = (struct made_folder){hold_caller(creators, ctx->call),
                                   false,
                                   key,
                                   guard_birth(ctx, path),
                                   ctx->guard->round,
                                   creators->newest};
    *(creators->newest ? &creators->newest->later : &creators->oldest) = folder;
    creators->newest = folder;
}

void creators_forget(struct creators *creators, const struct stat *status)
{
    struct identity key = identity_of(status);
    forget(creators, map_find(&creators->folders, &key, sizeof(key)));
}

bool creators_have_forgotten(const struct creators *creators)
{
    return creators->has_forgotten;
}

struct made_folder *creators_find(const struct guard_context *ctx, const char *path,
                                  const struct stat *status)
{
    struct identity key = identity_of(status);
    struct made_folder *made = map_find(&ctx->guard->creators.folders, &key, sizeof(key));
    return made && guard_is_same_folder(ctx, path, made->birth) ? made : NULL;
}

bool creators_made_by_caller(struct call *call, const struct made_folder *folder)
{
    return caller_runs(call, folder->creator);
}

bool creators_caller_is_git(struct guard *guard, struct call *call)
{
    static const char *const installed[] = {"/usr/bin/git", "/usr/local/bin/git"};
    const char *exe = call_exe(call);
    if (strcmp(path_last_name(exe), "git") == 0 && !guard_may_write(guard, exe))
        return true;
    for (size_t i = 0; i < COUNT_OF(installed); i++) {
        struct stat status;
        if (stat(installed[i], &status) < 0)
            continue;
        struct program_key key = key_of(&status);
        struct creator *git = find_program(&guard->creators, &key);
        if (caller_runs(call, git ?: add_program(&guard->creators, &key, installed[i])))
            return true;
    }
    return false;
}
