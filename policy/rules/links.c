/*
 * Follows the symlinks in a rule's path, even dangling ones. To keep start-up quick, each entry is
 * examined once, and never the working directory, its parents or anything below a missing folder.
 */
#include "policy/rules/builder.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    MAX_LINKS = 40,    /* as in the kernel */
    MAX_LISTED = 1024, /* in a larger folder, it is quicker to look at the names one by one */
};

struct link_info {
    bool known;
    bool exists;
    bool is_folder;
    bool is_listed;     /* all of its entries are in the cache */
    const char *target; /* of a link */
};

static bool is_in_listed_folder(const struct policy_builder *builder, const struct buffer *path)
{
    size_t length = (size_t)(path_last_name(path->data) - path->data) - 1;
    const struct link_info *folder = map_find(&builder->link_cache, path->data, length ?: 1);
    return folder && folder->is_listed;
}

static struct link_info *note(struct policy_builder *builder, const char *path)
{
    return map_insert(&builder->link_cache, path, strlen(path), sizeof(struct link_info));
}

static struct link_info look_at(struct policy_builder *builder, const struct buffer *path)
{
    if (path_is_within(builder->cwd, path->data))
        return (struct link_info){.exists = true, .is_folder = true};
    struct link_info *info = map_find(&builder->link_cache, path->data, path->length);
    if (!info && is_in_listed_folder(builder, path))
        return (struct link_info){0};
    info = info ?: note(builder, path->data);
    struct stat status;
    if (!info->known && lstat(path->data, &status) == 0) {
        char target[PATH_MAX];
        ssize_t length = S_ISLNK(status.st_mode) ? readlink(path->data, target, sizeof(target)) : 0;
        if (length > 0)
            info->target = arena_bytes(&builder->arena, target, (size_t)length);
        info->exists = true;
        info->is_folder = S_ISDIR(status.st_mode);
    }
    info->known = true;
    return *info;
}

static void report(const struct buffer *link, const char *rest, links_visitor *visit, void *context)
{
    AUTO_FREE char *joined = text_format("%s/%s", link->data, rest);
    AUTO_FREE char *whole = paths_normalize(joined);
    visit(whole, strcmp(whole, link->data) == 0, context);
}

struct link_end links_follow(struct policy_builder *builder, const char *path, links_visitor *visit,
                             void *context)
{
    return links_follow_from(builder, &(struct link_end){"/", .exists = true}, path, visit,
                             context);
}

struct link_end links_follow_from(struct policy_builder *builder, const struct link_end *start,
                                  const char *path, links_visitor *visit, void *context)
{
    AUTO_BUFFER struct buffer done = {0};
    AUTO_FREE char *rewritten = NULL;
    buffer_add(&done, start->path);
    uint32_t depth = paths_depth(start->path);
    uint32_t existing = start->existing;
    unsigned links = 0;
    bool is_untrusted = false;
    bool exists = start->exists;
    for (struct span name; glob_next_component(&path, &name);) {
        if (glob_is_run(name, '.', 1))
            continue;
        if (glob_is_run(name, '.', 2)) {
            path_pop(&done);
            depth -= depth > 0;
            existing = existing < depth ? existing : depth;
            exists = existing == depth;
            continue;
        }
        path_push(&done, name.data, name.length);
        struct link_info info = existing == depth ? look_at(builder, &done) : (struct link_info){0};
        if (!info.target || ++links > MAX_LINKS) {
            exists = info.exists;
            depth++;
            existing += info.is_folder;
            continue;
        }
        is_untrusted |=
            builder->untrusted_root && path_is_within(done.data, builder->untrusted_root);
        if (visit)
            report(&done, path, visit, context);
        char *next = text_format("%s/%s", info.target, path);
        free(rewritten);
        path = rewritten = next;
        path_pop(&done);
        if (path[0] == '/') {
            buffer_truncate(&done, 1);
            depth = existing = 0;
        }
    }
    return (struct link_end){arena_string(&builder->arena, done.data), existing, is_untrusted,
                             exists};
}

void links_list(struct policy_builder *builder, const char *folder)
{
    struct link_end end = links_follow(builder, folder, NULL, NULL);
    if (!end.exists || note(builder, end.path)->is_listed)
        return;
    AUTO_DIR DIR *listing = opendir(end.path);
    AUTO_BUFFER struct buffer path = {0};
    buffer_add(&path, end.path);
    for (size_t count = 0; listing && count < MAX_LISTED; count++) {
        errno = 0;
        const struct dirent *item = readdir(listing);
        if (!item) {
            bool is_whole = errno == 0;
            note(builder, end.path)->is_listed = is_whole;
            return;
        }
        path_push(&path, item->d_name, strlen(item->d_name));
        struct link_info *info = note(builder, path.data);
        if (!info->known && (item->d_type == DT_DIR || item->d_type == DT_REG))
            *info = (struct link_info){true, .exists = true, .is_folder = item->d_type == DT_DIR};
        path_pop(&path);
    }
}
