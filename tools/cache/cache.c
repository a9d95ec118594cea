/* `stile cache`: lists and removes the caches that presets have made. */
#include "policy/base/arena.h"
#include "policy/base/complain.h"
#include "policy/base/json_writer.h"
#include "policy/base/quantity.h"
#include "policy/base/quote.h"
#include "policy/base/text.h"
#include "policy/presets/caches.h"
#include "policy/presets/internal.h"
#include "supervisor/core/options.h"
#include "tools/cache/tree.h"
#include "tools/cli/commands.h"
#include "tools/cli/folders.h"
#include "tools/cli/options.h"
#include "tools/cli/project.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* A cache gets this ending first. No run may change it then, and no tool sees half of it. */
#define DOOMED ".removed"

struct request {
    bool json, all, here, dry_run;
    bool prunes;
    int64_t unused_seconds; /* or -1 */
    const char *caches;
    const char *cwd, *top; /* the second is the project under --project */
    struct buffer out;
    int64_t bytes;
    size_t count;
    bool has_failed;
};

struct cache {
    const char *group;
    const char *name;
    const char *path;
    const char *project; /* or NULL */
    time_t used;
    bool is_orphan;
    int64_t bytes;
};

static int take_age(void *target, const struct option_spec *spec, const char *value)
{
    int64_t microseconds;
    if (quantity_parse_duration(value, &microseconds) < 0) {
        complain("%s takes a time such as 30d or 12h, not \"%s\"", spec->name, value);
        return -EINVAL;
    }
    ((struct request *)target)->unused_seconds = microseconds / 1000000;
    return 0;
}

static const struct option_spec specs[] = {
    {0, "--here", NULL, "choose the caches of the working directory",
     OPTION_FLAG(struct request, here)},
    {0, "--older-than", "TIME", "choose those not used for TIME, such as 30d", take_age},
    {0, "--all", NULL, "choose all, with the logins that agents keep there",
     OPTION_FLAG(struct request, all)},
    {'n', "--dry-run", NULL, "only show what prune would remove",
     OPTION_FLAG(struct request, dry_run)},
    {0, "--json", NULL, "print one JSON object", OPTION_FLAG(struct request, json)},
    {0},
};

static const char synopsis[] =
    "Usage: stile cache [list | prune] [OPTIONS]\n"
    "\n"
    "Lists the caches that presets have made, or removes some. Unless options choose,\n"
    "list shows all, and prune removes those whose project is gone.\n";

static const char examples[] = "Examples:\n"
                               "  stile cache list\n"
                               "  stile cache prune --older-than 30d\n"
                               "  stile cache prune --here\n";

static bool is_chosen(const struct request *request, const struct cache *cache)
{
    if (request->prunes && text_ends_with(cache->name, DOOMED))
        return true;
    if (!request->here && request->unused_seconds < 0)
        return request->all || !request->prunes || cache->is_orphan;
    AUTO_FREE char *own = request->here ? caches_name(request->cwd) : NULL;
    AUTO_FREE char *shared = request->here ? caches_name(request->top) : NULL;
    return (!own || strcmp(own, cache->name) == 0 || strcmp(shared, cache->name) == 0) &&
           (request->unused_seconds < 0 || time(NULL) - cache->used >= request->unused_seconds);
}

static void show(struct request *request, const struct cache *cache)
{
    struct buffer *out = &request->out;
    request->bytes += cache->bytes;
    if (request->json) {
        json_open(out, NULL, '{');
        json_put_string(out, "preset", cache->group);
        json_put_string(out, "path", cache->path);
        json_put_string(out, "project", cache->project);
        json_put_flag(out, "projectIsGone", cache->is_orphan);
        json_put_number(out, "bytes", cache->bytes);
        json_put_number(out, "lastUsed", cache->used);
        json_close(out, '}');
        return;
    }
    char size[TEXT_SIZE_ROOM], day[32] = "";
    struct tm parts;
    if (localtime_r(&cache->used, &parts))
        (void)strftime(day, sizeof(day), "%F", &parts);
    if (request->count++ == 0)
        buffer_format(out, "%-12s %10s  %-10s  %s\n", "PRESET", "SIZE", "LAST USED", "PROJECT");
    buffer_format(out, "%-12s %10s  %-10s  ", cache->group, text_size(cache->bytes, size), day);
    const char *remark = !cache->project    ? " (path unknown)\n"
                         : cache->is_orphan ? " (gone)\n"
                                            : "\n";
    quote_between(out, "", cache->project ?: cache->name, remark);
}

static int remove_cache(int group, const char *name)
{
    if (text_ends_with(name, DOOMED))
        return cache_tree_remove(group, name);
    AUTO_FREE char *doomed = text_format("%s" DOOMED, name);
    return cache_tree_remove(group, doomed)
               ?: errno_of(renameat(group, name, group, doomed)) ?: cache_tree_remove(group, doomed);
}

static void visit_cache(struct request *request, int folder, const char *group, const char *name)
{
    AUTO_FREE char *path = text_format("%s/%s/%s", request->caches, group, name);
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    struct cache cache = {group, name, path, .used = status.st_mtime};
    AUTO_FREE char *project = caches_find_project(request->caches, name, &cache.used);
    cache.project = project;
    cache.is_orphan =
        project && stat(project, &status) < 0 && (errno == ENOENT || errno == ENOTDIR);
    if (!is_chosen(request, &cache))
        return;
    cache.bytes = cache_tree_size(path);
    int error = request->prunes && !request->dry_run ? remove_cache(folder, name) : 0;
    if (error < 0)
        complain("cannot remove all of %s: %s", path, strerror(-error));
    else
        show(request, &cache);
    request->has_failed |= error < 0;
}

/* Anything else in the folder is not stile's to remove. */
static int is_cache_name(const struct dirent *item)
{
    const char *hash = strrchr(item->d_name, '-');
    return hash && strspn(hash + 1, "0123456789abcdef") == 16 &&
           (!hash[17] || strcmp(hash + 17, DOOMED) == 0);
}

static void visit_group(struct request *request, const char *group,
                        void (*visit)(struct request *, int, const char *, const char *))
{
    AUTO_FREE char *path = text_format("%s/%s", request->caches, group);
    AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_FREE struct dirent **items = NULL;
    int count = folder < 0 ? -1 : scandirat(folder, ".", &items, is_cache_name, alphasort);
    if (count < 0 && errno != ENOENT) {
        complain("cannot read %s: %s", path, strerror(errno));
        request->has_failed = true;
    }
    for (int i = 0; i < count; i++) {
        visit(request, folder, group, items[i]->d_name);
        free(items[i]);
    }
}

/* The group of a row, or NULL if an earlier row had it or it has no cache. */
static const char *new_group(const struct preset *preset)
{
    return preset->json && (preset == presets || preset->json != preset[-1].json) ? preset->group
                                                                                  : NULL;
}

static bool has_cache(const struct request *request, const char *group, const char *name)
{
    AUTO_FREE char *path = group ? text_format("%s/%s/%s", request->caches, group, name) : NULL;
    return path && faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void drop_unused_record(struct request *request, int folder, const char *group,
                               const char *name)
{
    (void)group;
    bool is_used = has_cache(request, preset_cache_home.group, name);
    for (const struct preset *preset = presets; !is_used && preset->name; preset++)
        is_used = has_cache(request, new_group(preset), name);
    if (!is_used)
        (void)unlinkat(folder, name, 0);
}

static void visit_all(struct request *request)
{
    struct buffer *out = &request->out;
    if (request->json) {
        json_open(out, NULL, '{');
        json_open(out, "caches", '[');
    }
    for (const struct preset *preset = presets; preset->name; preset++) {
        if (new_group(preset))
            visit_group(request, preset->group, visit_cache);
    }
    visit_group(request, preset_cache_home.group, visit_cache);
    bool removes = request->prunes && !request->dry_run;
    if (removes)
        visit_group(request, CACHES_PROJECTS, drop_unused_record);
    char size[TEXT_SIZE_ROOM];
    if (request->json) {
        json_close(out, ']');
        json_put_number(out, "bytes", request->bytes);
        json_put_flag(out, "removed", removes);
        json_close(out, '}');
        buffer_add_char(out, '\n');
    } else if (request->count) {
        const char *verb = removes ? "Removed" : request->prunes ? "Would remove" : "In all:";
        buffer_format(out, "%s %s\n", verb, text_size(request->bytes, size));
    } else if (!request->has_failed) {
        buffer_add(out, request->prunes ? "Nothing to remove. See 'stile cache --help' for more.\n"
                                        : "There are no such caches.\n");
    }
}

int command_cache(char **words)
{
    struct request request = {.unused_seconds = -1};
    const struct option_group groups[] = {{"Options", specs, &request}, {0}};
    const struct usage usage = {"cache", synopsis, examples, groups};
    int result = options_parse(&usage, &words);
    if (result == 0 && *words && (!strcmp(*words, "list") || !strcmp(*words, "prune"))) {
        request.prunes = strcmp(*words++, "prune") == 0;
        result = options_parse(&usage, &words);
    }
    if (result != 0)
        return result == OPTIONS_HELP_SHOWN ? 0 : RUN_STATUS_FAILED;
    AUTO_FREE char *caches = folders_cache();
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (*words)
        complain("cache takes list or prune, and options; not \"%s\"", *words);
    else if (!caches)
        complain("cannot find the caches; set HOME");
    else if (request.here && !cwd)
        complain("cannot find the working directory: %s", strerror(errno));
    if (*words || !caches || (request.here && !cwd))
        return RUN_STATUS_FAILED;
    request.caches = caches;
    AUTO_FREE char *top = request.here ? project_find(cwd, false) : NULL;
    request.cwd = cwd;
    request.top = top;
    visit_all(&request);
    result = options_print(&request.out);
    buffer_free(&request.out);
    return result < 0 || request.has_failed ? RUN_STATUS_FAILED : 0;
}
