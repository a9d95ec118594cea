#include "supervisor/core/kept_files.h"

#include "policy/rules/builder.h"

static struct kept_file *find(struct kept_files *files, const char *path)
{
    for (size_t i = 0; i < files->list.count; i++) {
        if (strcmp(files->list.items[i].path, path) == 0)
            return &files->list.items[i];
    }
    return NULL;
}

static void drop(struct kept_files *files, struct kept_file *file)
{
    free(file->path);
    policy_builder_free(file->rules);
    size_t later = (size_t)(files->list.items + --files->list.count - file);
    memmove(file, file + 1, later * sizeof(*file));
}

static struct kept_file *oldest_unused(struct kept_files *files)
{
    for (size_t i = 0; i < files->list.count; i++) {
        if (!files->list.items[i].commands)
            return &files->list.items[i];
    }
    return NULL;
}

void kept_files_add(struct kept_files *files, const char *path, struct policy_builder *rules)
{
    struct kept_file *old = find(files, path);
    if (!old && files->list.count >= KEPT_FILES_MAX)
        old = oldest_unused(files);
    struct kept_file fresh = {copy_string(path), rules, old ? old->commands + 1 : 1};
    if (old)
        drop(files, old);
    *ARRAY_ADD(files->list) = fresh;
}

void kept_files_release(struct kept_files *files, const char *path)
{
    struct kept_file *file = find(files, path);
    if (file)
        file->commands--;
}

void kept_files_lend(const struct kept_files *files, struct policy_builder *settings)
{
    for (size_t i = 0; i < files->list.count; i++) {
        const struct policy_builder *rules = files->list.items[i].rules;
        for (size_t j = 0; j < rules->clauses.count; j++)
            *ARRAY_ADD(settings->clauses) = rules->clauses.items[j];
    }
}
