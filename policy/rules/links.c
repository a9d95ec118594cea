#include "policy/rules/links.h"

#include "policy/base/path.h"
#include "policy/base/text.h"

#include <limits.h>
#include <sys/stat.h>

enum {
    MAX_LINKS = 40,    /* as in the kernel */
    MAX_LISTED = 1024, /* in a larger folder, it is quicker to look at the names one by one */
};

struct finding {
    bool known;
    bool exists;
    bool is_folder;
    bool is_listed;     /* each of its entries has a finding */
    const char *target; /* of a link */
};

static bool is_in_listed_folder(const struct policy_builder *builder, const struct buffer *path)
{
    size_t length = (size_t)(path_last_name(path->data) - path->data) - 1;
    const struct finding *folder = map_find(&builder->seen, path->data, length ?: 1);
    return folder && folder->is_listed;
}

static struct finding *note(struct policy_builder *builder, const char *path)
{
    return map_insert(&builder->seen, path, strlen(path), sizeof(struct finding));
}

static struct finding look_at(struct policy_builder *builder, const struct buffer *path)
{
    if (path_is_within(builder->cwd, path->data))
        return (struct finding){.exists = true, .is_folder = true};
    struct finding *finding = map_find(&builder->seen, path->data, path->length);
    if (!finding && is_in_listed_folder(builder, path))
        return (struct finding){0};
    finding = finding ?: note(builder, path->data);
    struct stat status;
    if (!finding->known && lstat(path->data, &status) == 0) {
        char target[PATH_MAX];
        ssize_t length = S_ISLNK(status.st_mode) ? readlink(path->data, target, sizeof(target)) : 0;
        if (length > 0)
            finding->target = arena_bytes(&builder->arena, target, (size_t)length);
        finding->exists = true;
        finding->is_folder = S_ISDIR(status.st_mode);
    }
    finding->known = true;
    return *finding;
}

static void report(const struct buffer *link, const char *rest, links_visitor *visit, void *context)
{
    AUTO_BUFFER struct buffer whole = {0};
    buffer_add(&whole, link->data);
    paths_append(&whole, rest);
    visit(whole.data, strcmp(whole.data, link->data) == 0, context);
}

struct destination links_follow(struct policy_builder *builder, const char *path,
                                links_visitor *visit, void *context)
{
    return links_follow_from(builder, &(struct destination){"/", .exists = true}, path, visit,
                             context);
}

struct destination links_follow_from(struct policy_builder *builder,
                                     const struct destination *start, const char *path,
                                     links_visitor *visit, void *context)
{
    AUTO_BUFFER struct buffer done = {0};
    AUTO_FREE char *rewritten = NULL;
    buffer_add(&done, start->path);
    uint32_t depth = paths_depth(start->path);
    uint32_t settled = start->settled;
    unsigned links = 0;
    bool fenced = false;
    bool exists = start->exists;
    for (struct slice name; glob_next_component(&path, &name);) {
        if (glob_is_run(name, '.', 1))
            continue;
        if (glob_is_run(name, '.', 2)) {
            path_pop(&done);
            depth -= depth > 0;
            settled = settled < depth ? settled : depth;
            exists = settled == depth;
            continue;
        }
        path_push(&done, name.data, name.length);
        struct finding finding = settled == depth ? look_at(builder, &done) : (struct finding){0};
        if (!finding.target || ++links > MAX_LINKS) {
            exists = finding.exists;
            depth++;
            settled += finding.is_folder;
            continue;
        }
        fenced |= builder->fence && path_is_within(done.data, builder->fence);
        if (visit)
            report(&done, path, visit, context);
        char *next = text_format("%s/%s", finding.target, path);
        free(rewritten);
        path = rewritten = next;
        path_pop(&done);
        if (path[0] == '/') {
            buffer_truncate(&done, 1);
            depth = settled = 0;
        }
    }
    return (struct destination){arena_string(&builder->arena, done.data), settled, fenced, exists};
}

void links_list(struct policy_builder *builder, const char *folder)
{
    struct destination end = links_follow(builder, folder, NULL, NULL);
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
        struct finding *finding = note(builder, path.data);
        if (!finding->known && (item->d_type == DT_DIR || item->d_type == DT_REG))
            *finding = (struct finding){true, .exists = true, .is_folder = item->d_type == DT_DIR};
        path_pop(&path);
    }
}

void links_forget(struct policy_builder *builder)
{
    map_clear(&builder->seen);
}
